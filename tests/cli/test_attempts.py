"""Which of a partner's tries gives its state, where the ledger and Airflow differ."""

from datetime import UTC, datetime

from detl.operations.attempts import DagRun, attempts
from detl.state.failures import Failure
from detl.state.history import ListedRun


def at(hour):
    return datetime(2024, 1, 1, hour, tzinfo=UTC)


def published(started, ended):
    return ListedRun(1, "a", "p", "bulk", "published", at(started), at(ended), *[None] * 5, False, {}, at(ended))


def outcomes(*arguments):
    return [each.outcome for each in attempts(*arguments)]


def test_a_task_that_will_be_retried_has_not_failed():
    for runs, step, meanwhile in (([], "begin", "running"), ([published(1, 2)], "quality", "published")):
        failures = [Failure("a", step, "The server is down.", at(3))]
        assert outcomes(runs, failures, {"a": DagRun("running", at(1), None)}) == [meanwhile]
        assert outcomes(runs, failures, {"a": DagRun("running", at(1), None, [step])}) == ["failed"]


def test_a_run_that_goes_on_and_publishes_outdates_a_refusal_in_between():
    assert outcomes([published(2, 6)], [Failure("cli__b", "begin", "No.", at(4))], {}) == ["published", "failed"]
