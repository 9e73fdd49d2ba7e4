"""Cohorts that follow each load, and their lists."""
