"""The commands that help with rules: `check`, `preview` and `trace`."""

COMMANDS = ()
