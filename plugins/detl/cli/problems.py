"""The command `problems`."""

COMMANDS = ()
