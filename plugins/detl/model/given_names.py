"""Common given names, and the full names that they stand for."""

from functools import cache
from importlib.resources import files


@cache
def full_names() -> dict[str, list[str]]:
    """By each common name. One without nicknames has none."""
    found: dict[str, list[str]] = {}
    for line in files("detl.model").joinpath("given_names.txt").read_text("utf-8").splitlines():
        full, _, short = line.rpartition(":")
        for name in () if line.startswith("#") else f"{full} {short}".split():
            found.setdefault(name, []).extend(full.split())
    return found
