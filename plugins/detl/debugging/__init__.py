"""What helps the author of rules: check, preview and trace. Each returns values, and prints nothing."""
