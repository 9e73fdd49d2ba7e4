"""detl.failure: why a step failed where no run has the error, as before a run begins and once it is published."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime

import psycopg

from detl.db.session import translated
from detl.errors import DetlError
from detl.state.owner import OfPartner

BEGIN = "begin"

_ADD = """
INSERT INTO detl.failure SELECT %(partner)s, %(name)s, %(step)s, %(error)s
WHERE NOT EXISTS (SELECT FROM detl.run WHERE (partner, name, error) = (%(partner)s, %(name)s, %(error)s))
ON CONFLICT DO NOTHING
"""


@dataclass(frozen=True)
class Failure:
    name: str  # of the run
    step: str
    error: str
    failed_at: datetime


class Failures(OfPartner):
    @contextmanager
    def noted(self, name: str, step: str) -> Iterator[None]:
        """Around one try of a step, outside any transaction."""
        self.db.run("DELETE FROM detl.failure WHERE (partner, name, step) = (%s, %s, %s)", [self.partner, name, step])
        try:
            yield
        except (DetlError, psycopg.Error) as error:
            reason = str(translated(error) if isinstance(error, psycopg.Error) else error)
            with suppress(psycopg.Error):
                self.db.run(_ADD, {"partner": self.partner, "name": name, "step": step, "error": reason})
            raise

    def latest(self, count: int) -> list[Failure]:
        query = "SELECT name, step, error, failed_at FROM detl.failure WHERE partner = %s ORDER BY 4 DESC LIMIT %s"
        return self.db.rows(Failure, query, [self.partner, count])
