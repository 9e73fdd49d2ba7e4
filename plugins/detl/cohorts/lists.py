"""A cohort's screening list: who is in it, who entered and left, who misses by one rule, and the funnel."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from datetime import date, datetime

from detl.db.session import Db
from detl.errors import DetlError, UsageError, suggestion
from detl.project.settings import Settings
from detl.state import cohorts
from detl.state.cohort_lists import CohortList, Member, Move
from detl.state.cohorts import StoredCohort

GENDERS = {8507: "male", 8532: "female"}


@dataclass(frozen=True)
class Step:
    criterion: str
    persons: int  # who meet it and all before it
    miss_by_it: int = 0  # who meet all but this one


@dataclass(frozen=True)
class Summary:
    """Counts alone. With an `error`, they are those of the last refresh that succeeded."""

    id: int
    name: str
    members: int
    funnel: Sequence[Step]
    extract_date: date | None
    refreshed_at: datetime | None
    error: str | None

    @property
    def near_misses(self) -> int:
        return sum(step.miss_by_it for step in self.funnel)


@dataclass(frozen=True)
class ScreeningList:
    summary: Summary
    members: Sequence[Member]
    moves: Sequence[Move]
    near_misses: Mapping[int, str]  # by person, the rule


def summaries(db: Db, settings: Settings) -> list[Summary]:
    return [_summary(CohortList(db, settings, each.id), each) for each in cohorts.stored(db).values()]


def screening_list(db: Db, settings: Settings, name: str, limit: int | None = None) -> ScreeningList:
    """Each part has at most `limit` persons."""
    with db.transaction():
        db.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        stored = find(db, name)
        rows, rules = CohortList(db, settings, stored.id), stored.compiled.rules if stored.compiled else ()
        misses = {person: rules[number - 1] for person, number in rows.near_misses(limit)}
        return ScreeningList(_summary(rows, stored), rows.members(limit), rows.moves(limit), misses)


def find(db: Db, name: str) -> StoredCohort:
    if name not in (known := cohorts.stored(db)):
        raise UsageError(f'No cohort "{name}" has been computed.{suggestion(name, known)}')
    return known[name]


def require_current(cohort: Summary | StoredCohort) -> None:
    """A file cannot show that it is outdated, as the page does."""
    if cohort.error or not cohort.refreshed_at:
        raise DetlError(f"The cohort {cohort.name} is not up to date. {cohort.error or 'Run `detl cohorts`.'}")


def as_csv(found: ScreeningList) -> bytes:
    require_current(found.summary)
    rows = [[field.name for field in fields(Member)]]
    rows += ([*astuple(each)[:-1], each.entered_at.isoformat(timespec="seconds")] for each in found.members)
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def _summary(rows: CohortList, stored: StoredCohort) -> Summary:
    standings = rows.standings()
    members = sum(each.persons for each in standings if each.is_member)
    funnel = [Step("Entry criteria", sum(each.persons for each in standings))]
    for number, rule in enumerate(stored.compiled.rules if stored.compiled else (), 1):
        left = sum(each.persons for each in standings if not (each.fails and each.fails[0] <= number))
        funnel.append(Step(rule, left, sum(each.persons for each in standings if each.fails == [number])))
    if funnel[-1].persons != members:
        funnel.append(Step("Exit criteria", members))
    return Summary(stored.id, stored.name, members, funnel, stored.extract_date, stored.refreshed_at, stored.error)
