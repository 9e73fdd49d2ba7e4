"""The commands for partners as a whole: `links` and `partner remove`."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
