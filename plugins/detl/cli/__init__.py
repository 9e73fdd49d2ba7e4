"""The `detl` command. Each command imports what it needs when it runs, so that `detl --help` is quick."""

import gc
import sys

from detl.system.processes import collect_garbage_rarely


def main() -> None:
    collect_garbage_rarely()  # already while importing
    from detl.cli.commands import execute

    try:
        execute(sys.argv[1:])
    finally:
        gc.freeze()  # else Python's exit looks through all objects, several times
