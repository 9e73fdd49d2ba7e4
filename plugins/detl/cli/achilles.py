"""The command `achilles`."""

COMMANDS = ()
