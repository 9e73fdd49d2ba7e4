"""What the Common Data Model looks like."""
