"""The commands that describe: `profile`, `scaffold` and `docs`."""

COMMANDS = ()
