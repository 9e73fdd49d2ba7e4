"""Filling the page's template from one snapshot of the CDM and the ledger."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import jinja2

from detl.db.session import Db
from detl.project.settings import Settings
from detl.reports.page import figures
from detl.reports.page.figures import SmallCells
from detl.reports.quality.checks import Check
from detl.reports.quality.inspecting import inspect
from detl.reports.quality.kinds import CATEGORIES
from detl.reports.quality.results import failures
from detl.reports.reading import snapshot
from detl.state import all_runs, history, presence
from detl.state.all_runs import RecentRun
from detl.state.ledger import CHANGES, OUTCOMES

_RUNS = 5


@dataclass(frozen=True)
class History:
    """A partner's last runs. Errors and file names stay out, as the page is passed around."""

    partner: str
    runs: Sequence[RecentRun]
    published: RecentRun | None  # the latest such run
    tables: Sequence[Mapping[str, object]] = ()  # each `target` that it changed, with the counts
    rules: Mapping[str, history.Counts] | None = None  # each rule's outcomes after it


def _histories(db: Db, settings: Settings) -> list[History]:
    """Empty for a CDM that detl did not load, and for a user who may not read the ledger."""
    runs = all_runs.recent(db, _RUNS) if presence.can_read_ledger(db, settings.cdm_schema) else []
    return [_history(db, partner, list(own)) for partner, own in groupby(runs, lambda run: run.partner)]


def _history(db: Db, partner: str, runs: Sequence[RecentRun]) -> History:
    if not (published := next((run for run in runs if run.state == "published"), None)):
        return History(partner, runs, None)
    tables = [{"target": name, **counts} for name, counts in sorted(history.changed_tables(db, published.id).items())]
    rules = sorted(history.rule_outcomes(db, published.id).items())
    return History(partner, runs, published, tables, {name: r.counts for name, r in rules if any(r.counts.values())})


def render(db: Db, settings: Settings, checks: Sequence[Check]) -> str:
    small = SmallCells(settings.small_cell_count)
    with snapshot(db, settings) as cdm:
        found = inspect(db, cdm, checks)
        population, events = figures.population(db, cdm, small), figures.events(db, cdm, small)
        failed = failures(found.results)
        withheld = [each for each in failed if figures.is_telling(db, cdm, small, each)]
        partners = _histories(db, settings)
    template = environment().get_template("report.html")
    return template.render(
        settings=settings,
        small=small,
        population=population,
        events=events,
        inspection=found,
        failures=failed,
        withheld=withheld,
        statuses={
            category: Counter(each.status for each in found.results if each.check.kind.category == category)
            for category in CATEGORIES
        },
        codes={each.check.place: each for each in found.results if each.check.name == "sourceValueCompleteness"},
        partners=partners,
    )


def environment(*packages: str) -> jinja2.Environment:
    """For the templates of these packages. They can draw the report's charts."""
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (*packages, "detl.reports.page")])
    found = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    found.globals.update(changes=CHANGES, outcomes=OUTCOMES)
    found.filters.update(number="{:,}".format, percent=percent)
    return found


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"
