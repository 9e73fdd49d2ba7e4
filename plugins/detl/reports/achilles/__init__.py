"""Achilles results."""

from detl.connections import Connections
from detl.database import Db
from detl.project import Settings


def refresh(db: Db, settings: Settings, connections: Connections, *, full: bool = False) -> None: ...
