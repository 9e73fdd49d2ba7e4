"""The command `unmapped`."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
