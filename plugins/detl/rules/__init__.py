"""Rule sets: read, check and compile. No I/O beyond reading their files."""
