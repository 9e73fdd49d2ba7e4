"""The `detl` command. Each command imports what it needs when it runs, so that `detl --help` is quick."""

from detl.cli.commands import main

__all__ = ["main"]
