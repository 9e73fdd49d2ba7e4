"""The commands `quality` and `report`."""

COMMANDS = ()
