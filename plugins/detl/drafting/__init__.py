"""Describing a source and its rules, and drafting rules for files that have none."""
