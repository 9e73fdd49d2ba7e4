"""Quality checks."""

from detl.project import Partner, Project
from detl.warehouse.publish import Gate
from detl.warehouse.runs import Run


def gates(project: Project, partner: Partner) -> list[Gate]:
    return []


def record(project: Project, run: Run) -> None: ...
