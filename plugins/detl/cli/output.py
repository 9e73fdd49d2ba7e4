"""What a command that takes --json prints."""

import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from datetime import date
from typing import NoReturn

from detl.errors import DetlError, Problem, Refused


def show(as_json: bool, document: object, lines: Iterable[str]) -> None:
    print(json.dumps(document, indent=2, default=_in_iso) if as_json else "\n".join(lines))


def _in_iso(value: date) -> str:
    return value.isoformat()


def problem_as_json(problem: Problem) -> dict[str, object]:
    found = asdict(problem)
    return {"severity": "error", "place": found.pop("where"), **found}


def failure_as_json(error: DetlError) -> dict[str, object]:
    problems = error.problems if isinstance(error, Refused) else ()
    return {"state": "failed", "error": str(error), "problems": list(map(problem_as_json, problems))}


def fail_after_output(message: str) -> NoReturn:
    """To raise an error now would print a second JSON document."""
    print(message, file=sys.stderr)
    sys.exit(1)
