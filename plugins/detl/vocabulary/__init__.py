"""Athena downloads and the code lookup built from them."""
