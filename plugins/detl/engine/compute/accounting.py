"""Where each of a rule's records went, for the ledger."""

from collections import Counter
from collections.abc import Iterable, Sequence

from detl.engine.compute import left_out
from detl.engine.runs.run import Run
from detl.model.partner_tables import ERASED, SET_ASIDE
from detl.model.rules import OPTED_OUT, CompiledRule
from detl.state.ledger import OUTCOMES
from detl.state.parts import PARTS
from detl.state.published_scopes import SetAside

NO_ROW = "the view gives no row"
UNREAD = "set aside when it was read"

_OF_VALUES = ("withheld", "omitted")  # their rows are loaded


def rule_input(run: Run, rule: CompiledRule) -> Counter[str]:
    """The records that a rule reads, those that staging or the rule itself leaves out, and the rows that it yields."""
    return _Accounts(run).input(rule)


def record_outcomes(run: Run, rules: Sequence[CompiledRule]) -> None:
    """Once the rules are published."""
    set_aside = [each for scope in run.state.scopes.all().values() for each in scope.set_aside]
    accounts = _Accounts(run)
    run.ledger.record_rules(
        (rule, *accounts.outcomes(rule, [each for each in set_aside if each.rule == rule.name])) for rule in rules
    )
    has_rejected = any(each.outcome == "rejected" for each in set_aside)
    run.ledger.record_rejections(run.own(SET_ASIDE) if has_rejected else None)


class _Accounts:
    def __init__(self, run: Run) -> None:
        self.work, self.staged, self.dropped = run.state.work.of(), run.state.staged.of(), run.ledger.dropped()
        # Without a table's name, the record is only emptied.
        erased = f"SELECT name, count(*) FROM {run.own(ERASED)} JOIN {PARTS} ON part.id = _record >> 32 "
        erased += "WHERE name IS NOT NULL GROUP BY 1"
        self.erased = Counter[str | None](dict(run.db.all(erased)) if run.db.exists(run.own(ERASED)) else {})

    def input(self, rule: CompiledRule) -> Counter[str]:
        work = self.work[rule.name]
        if not rule.primary:
            return Counter(records=work.kept, rows=work.kept)
        staged = self.staged[rule.primary]
        beaten = Counter(staged.shadowed)
        beaten.update(self.dropped.get(rule.primary, {}))
        beaten["filtered"] += self.erased[rule.primary]
        counts = Counter({outcome: beaten[outcome] for outcome in OUTCOMES if beaten[outcome]})
        filtered = staged.records - work.records
        counts.update(records=staged.records + counts.total(), filtered=filtered, rows=work.kept)
        return counts

    def outcomes(self, rule: CompiledRule, set_aside: Iterable[SetAside]) -> tuple[dict[str, int], Counter[str]]:
        """The counts by outcome, and by reason."""
        counts = self.input(rule)
        reasons = +Counter({UNREAD: counts["rejected"]})
        by_rule = left_out.reasons(rule, self.work[rule.name].left_out)
        by_rule += Counter({OPTED_OUT: self.erased[rule.primary]})
        reasons += by_rule + Counter({NO_ROW: counts["filtered"] - by_rule.total()})
        counts["loaded"] = counts["rows"]
        for _, outcome, reason, count in set_aside:
            counts.update({outcome: count, "loaded": 0 if outcome in _OF_VALUES else -count})
            if reason:
                reasons[reason] += count
        listed = ("records", *OUTCOMES, *(each for each in _OF_VALUES if each in counts))
        return {name: counts[name] for name in listed}, reasons
