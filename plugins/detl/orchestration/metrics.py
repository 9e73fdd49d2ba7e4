"""A published run's counts, for Airflow's metrics. The partner is in each name, since plain StatsD has no tags."""

from airflow.sdk.observability import stats
from airflow.sdk.observability.metrics.stats_utils import get_stats_factory

from detl.state.history import Report
from detl.state.ledger import CHANGES, OUTCOMES


def emit(report: Report) -> None:
    prefix, inputs = f"detl.{report.partner}", report.inputs.values()
    stats.incr(f"{prefix}.runs")
    stats.incr(f"{prefix}.records.read", sum(each.get("records", 0) for each in inputs))
    stats.incr(f"{prefix}.records.set_aside", sum(each.get("set_aside", 0) for each in inputs))
    for change in CHANGES:
        stats.incr(f"{prefix}.rows.{change}", sum(each[change] for each in report.tables.values()))
    for outcome in OUTCOMES:
        stats.gauge(f"{prefix}.outcome.{outcome}", sum(each.counts.get(outcome, 0) for each in report.rules.values()))
    stats.gauge(f"{prefix}.unmapped", sum(report.unmapped.values()))


def emit_follower(partner: str, lag_seconds: float, is_alive: bool) -> None:
    stats.gauge(f"detl.{partner}.follower.lag_seconds", round(lag_seconds, 1))
    stats.gauge(f"detl.{partner}.follower.alive", int(is_alive))


def start() -> None:
    """In a process that is not one of Airflow's own."""
    stats.initialize(factory=get_stats_factory(), export_legacy_names=False)
