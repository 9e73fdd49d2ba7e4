"""What checks found, and keeping it with a run."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from detl.db.session import Db
from detl.errors import UsageError
from detl.reports.quality.checks import Check
from detl.reports.quality.kinds import SEVERITIES
from detl.state import presence, quality_results
from detl.state.quality_results import KeptInspection, KeptResult


@dataclass(frozen=True)
class Result:
    check: Check
    violated: int = 0
    among: int = 0
    not_applicable: str = ""  # why
    error: str = ""
    partners: Mapping[str, int] = field(default_factory=dict)  # the violations of each, where they are kept

    @property
    def share(self) -> float:
        return self.violated / self.among if self.among else 0

    @property
    def status(self) -> str:
        if self.error or self.not_applicable:
            return "error" if self.error else "not applicable"
        return "failed" if self.violated * 100 > self.check.threshold * self.among else "passed"

    @property
    def is_bad(self) -> bool:
        """A check that could not run vouches for nothing."""
        return self.status in ("failed", "error")

    def __str__(self) -> str:
        check = self.check
        numbers = f"{self.violated:,} of {self.among:,} ({self.share:.2%}; {check.threshold:f}% allowed)"
        outcome = check.description if check.is_of_schema else f"{check.description}: {numbers}"
        outcome = f"could not run: {self.error}" if self.error else outcome
        return f"{check.name} {check.place}: {outcome}"


@dataclass(frozen=True)
class Inspection:
    started: datetime
    ended: datetime
    source: Mapping[str, Any]  # the row of cdm_source
    results: Sequence[Result]


def failures(results: Iterable[Result]) -> list[Result]:
    """The gravest first."""
    return sorted((each for each in results if each.is_bad), key=lambda r: SEVERITIES.index(r.check.kind.severity))


def tally(results: Sequence[Result]) -> str:
    counts, bad = Counter(each.status for each in results), failures(results)
    fatal = sum(each.check.kind.severity == "fatal" for each in bad)
    return (
        f"{len(results):,} quality checks: {counts['passed']:,} passed, {len(bad):,} failed ({fatal:,} fatal), "
        f"{counts['not applicable']:,} not applicable."
    )


def save(db: Db, run: int, found: Inspection, *, replace: bool) -> None:
    failed, results = len(failures(found.results)), list(map(_kept, found.results))
    kept = KeptInspection(found.started, found.ended, failed, found.source, results)
    quality_results.save(db, run, kept, replace=replace)


def load(db: Db, run: int) -> Inspection:
    if not presence.can_read_quality(db):
        raise UsageError("No quality results are kept in this database, or this user may not read the schema detl.")
    if not (kept := quality_results.load(db, run)):
        raise UsageError(f"No quality results are kept for run {run}. `detl status PARTNER` lists the runs.")
    return Inspection(kept.started_at, kept.ended_at, kept.source, list(map(restored, kept.results)))


def _kept(result: Result) -> KeptResult:
    check = result.check
    outcome = (result.violated, result.among, result.status, result.error or result.not_applicable)
    named = (check.name, check.table, check.field, check.other, f"{check.threshold:f}")
    return KeptResult(*named, *outcome, check.concepts, result.partners)


def restored(kept: KeptResult) -> Result:
    check = Check(kept.name, kept.table, kept.field, kept.other, Decimal(kept.threshold), kept.concepts)
    reasons = ("", kept.reason) if kept.status == "error" else (kept.reason, "")
    return Result(check, kept.violated, kept.among, *reasons, kept.partners)
