"""Codes and their concepts: which have none, which they might get, and what moved when they got one."""
