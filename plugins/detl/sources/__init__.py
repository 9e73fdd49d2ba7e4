"""Sources: each reads a partner's records and deletes."""
