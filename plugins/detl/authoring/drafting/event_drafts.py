"""First rules for clinical events. No event is to be loaded twice."""

import re
from collections.abc import Iterator, Sequence

from detl.authoring.drafting import coding, event_values, matching
from detl.authoring.drafting.coding import Code
from detl.authoring.drafting.draft import ADMINISTERED, DISPENSED, Draft, type_concept
from detl.authoring.drafting.joining import Join, Reached, as_text, join, key_of, of
from detl.authoring.drafting.layout_draft import is_identifier, listed
from detl.authoring.drafting.rule_drafts import Drafter
from detl.authoring.drafting.survey import Column, Table
from detl.db.sql import literal
from detl.rules.sheets import wording
from detl.rules.sheets.wording import says

_NDC = (
    "CASE WHEN code ~ '^[0-9]{1,11}$' THEN nullif(lpad(code, 11, '0'), '00000000000') ELSE code END",
    "An NDC with the zeros that a spreadsheet took from it. NULL if it is all zeros.",
)
_RESULTS = ("Measurement", "Observation")

Event = Sequence[Code]  # the codes that each can say what a row's one event is, the best first


class EventDrafter:
    def __init__(self, drafter: Drafter) -> None:
        self.drafter, self.roles, self.sheets, self.notes = drafter, drafter.roles, drafter.sheets, drafter.notes
        self.passed_over: dict[Table, str] = {}

    def draft(self) -> None:
        roles = self.roles
        tables = [table for table in roles.clinical if table not in roles.moves and not says(table.name, wording.DEATH)]
        events = {table: list(self._events(table)) if roles.when(table) else [] for table in tables}
        for table, own in events.items():
            for event in own:
                if others := [other.name for other in tables if self._details(other, table, event, events[other])]:
                    self.passed_over[table] = f"{listed(others)} has the same events in more detail"
                    self.notes += [f"{table.name}.{event[0].name} is not loaded: {self.passed_over[table]}."] * (
                        table in roles.visits
                    )
                else:
                    self._event(table, event)
            if not own and roles.when(table) and (measures := event_values.measures(table)):
                self._measures(table, measures)

    def _details(self, other: Table, table: Table, event: Event, its_events: Sequence[Event]) -> bool:
        """As an order's results do, or a visit's list of diagnoses. A drug's order is not its administration."""
        is_alike = any(each[0].domain == event[0].domain for each in its_events)
        is_order = event[0].domain == "Drug" and says(other.name, ADMINISTERED, DISPENSED, "claim")
        return is_alike and other is not table and not is_order and bool(self.roles.link(other, [table]))

    def _dictionary(self, table: Table, column: Column) -> Join | None:
        if self.roles.parent(column) in self.roles.dictionaries:
            return join(self.roles.tables, table, column)
        return coding.paired_dictionary(table, column)

    def _events(self, table: Table) -> Iterator[Event]:
        """Codes of one domain are alternatives, unless they are a series or of the same vocabulary."""
        is_visits = table in self.roles.visits
        found = list(coding.codes(table, lambda column: self._dictionary(table, column), is_visits=is_visits))
        own = coding.domain_of(table.name) or ("Measurement" if any(matching.results(table)) else "")
        if any(each.domain == own for each in found):  # then the others are why it was done
            found = [each for each in found if each.domain == own or {each.domain, own} == {*_RESULTS}]
        for domain in dict.fromkeys(each.domain for each in found):
            alike = [each for each in found if each.domain == domain]
            alike.sort(key=lambda c: (not c.is_known, c.is_text, not c.dictionary, -c.columns[0].tally.filled))
            if domain in ("Condition", "Procedure"):
                first = alike[0]
                apart = [
                    c
                    for c in alike
                    if len(c.columns) > 1 or (c is not first and c.is_known and c.vocabulary == first.vocabulary)
                ]
                alike = [each for each in alike if each not in apart and not (each.is_text and apart)]
                yield from ([each] for each in apart)
            if alike:
                local = [each for each in alike if not each.is_known]
                known = [each for each in alike if each.is_known]
                has_gaps = all(each.columns[0].tally.filled < table.rows for each in known)
                yield known + local[: has_gaps or domain == "Drug"]

    def _begin(self, table: Table, name: str, description: str, domain: str = "") -> Draft:
        rule = Draft(name, "stem", table, [], description)
        whose, start = self.roles.whose(table), self.roles.when(table)
        assert whose and start
        patient, when = rule.use(whose, "JOIN"), rule.use(start, "JOIN")
        rule.values["person_id"] = f"ref({patient})"
        rule.values["start_datetime" if start.column.type == "timestamp" else "start_date"] = when
        link = whose.joins or start.joins
        rule.key = key_of(table) or ([link[0].condition.partition(" = ")[2]] if link else [patient, when])
        rule.values["type_concept_id"] = type_concept(table, domain)
        if key := self.drafter.visit_keys.get(table):
            rule.values["visit_occurrence_id"] = f"ref({', '.join(key)})"
        self.drafter.refer(rule, *["visit_occurrence_id"][: not key], "provider_id")
        rule.leave_out_void(table)
        return rule

    def _finish(self, rule: Draft) -> None:
        rule.key += [] if rule.table.key else ["occurrence()"]
        self.sheets.add(rule)

    def _event(self, table: Table, event: Event) -> None:
        main = event[0]
        is_only = main.name == "code" or (table not in self.roles.visits and len(main.columns) == 1)
        name = table.name if is_only else f"{table.name}_{main.name}"
        rule = self._begin(table, name, f"One event per code in {main.name}.", main.domain)
        calls = [call for code in event for call in self._lookups(rule, code)]
        source = [self._code(code) for code in event]
        either = _either(source)
        if len(main.columns) > 1:
            listing = ", ".join(f"({n}, {as_text(table, each)})" for n, each in enumerate(main.columns, 1))
            rule.joins[f"(VALUES {listing}) AS listed (place, code)"] = "JOIN", "listed.code IS NOT NULL"
            rule.key.append("listed.place")
        else:
            rule.conditions[f"{either} IS NOT NULL"] = "it has no code"
            rule.key += [] if table.key else [either]
        shown = [f"vouched({text})" if code.is_text else text for code, text in zip(event, source, strict=True)]
        rule.values |= {
            "concept_id": _first_known("concept", calls),
            "domain_id": f"('{main.domain}')",
            "source_value": f"left({_either(shown)}, 50)",
            "source_concept_id": _first_known("source_concept", calls),
        }
        if table not in self.roles.visits and main.domain not in _RESULTS and (end := matching.end(table)):
            rule.values["end_datetime" if end.type == "timestamp" else "end_date"] = of(table, end)
        self._describe(rule, event)
        if main.domain in _RESULTS and (organism := matching.organism(table)):
            self._culture(rule, either, organism)
            return
        if main.domain in _RESULTS:
            unit = next(filter(None, (coding.in_dictionary(code, matching.unit) for code in event)), None)
            event_values.add_result(rule, rule.use(unit) or _unit_in_name(main), self.notes)
        elif main.domain in ("Drug", "Device") and table not in self.roles.visits:
            event_values.add_amounts(rule, either, main.domain)
        self._finish(rule)

    def _culture(self, rule: Draft, test: str, organism: Column) -> None:
        """Its row is repeated for each antibiotic, and the numbers are those of the antibiotics."""
        table, grown = rule.table, as_text(rule.table, organism)
        specimen = matching.find(table, wording.SPECIMEN, unless=r"type|desc|name|date|time|source")
        whose, when = (rule.use(find(table)) for find in (self.roles.whose, self.roles.when))
        rule.key = [whose, when, *filter(None, [of(table, specimen)]), test, grown]
        rule.values["value_as_concept_id"] = f"concept('local_organism', {grown})"
        rule.values["value_source_value"] = f"left(vouched({grown}), 50)"
        self.notes.append(
            f"{table.name} gives one measurement per culture and organism. Map those as local_organism. "
            "Susceptibilities need a rule of your own."
        )
        self.sheets.add(rule)

    def _code(self, code: Code) -> str:
        column = code.columns[0]
        text = "listed.code" if len(code.columns) > 1 else as_text(code.table, column)
        # Ten digits that begin with a zero have lost none, and are ambiguous.
        if code.vocabulary == "NDC" and column.share("[0-9]{1,10}") and not column.share("0[0-9]{9}"):
            self.sheets.functions["whole_ndc(code)"] = _NDC
            return f"whole_ndc({text})"
        return text

    def _lookups(self, rule: Draft, code: Code) -> Iterator[str]:
        """The arguments of concept() for each way to the code's concept."""
        text, place = self._code(code), f"{code.table.name}.{code.name}"
        if code.versions:
            cases = " ".join(f"WHEN {literal(value)} THEN '{name}'" for value, name in code.versions[1].items())
            yield f"CASE {as_text(code.table, code.versions[0])} {cases} ELSE 'local_{code.table.name}' END, {text}"
        elif code.vocabulary:
            self.notes += [f"The codes in {place} look like {code.vocabulary}. Check that they are."] * code.is_by_shape
            is_mixed = code.vocabulary in ("HCPCS", "CPT4")  # in claims
            mixed = f"CASE WHEN {text} ~ '^[A-Z]' THEN 'HCPCS' ELSE 'CPT4' END"
            yield f"{mixed if is_mixed else literal(code.vocabulary)}, {text}"
        else:
            local = f"local_{code.dictionary.table.name if code.dictionary else code.table.name}"
            standard = coding.in_dictionary(code, _standard_code) if len(code.columns) == 1 else None
            if standard:
                yield f"'{coding.vocabulary_named(standard.column.name)}', {rule.use(standard)}"
            else:
                self.notes.append(
                    f"The vocabulary of {place} is unknown, so its codes give concept 0. "
                    f"Map them, or write their vocabulary in place of {local} in rules.csv."
                )
            yield f"'{local}', {text}"

    def _describe(self, rule: Draft, event: Event) -> None:
        """What helps to map the codes."""

        def label(table: Table) -> Column | None:
            words = (each for each in matching.usable(table, matching.TEXTS) if each.name not in table.key)
            return matching.find(table, wording.LABEL, matching.TEXTS) or max(
                words, key=lambda c: c.tally.distinct, default=None
            )

        def specimen(table: Table) -> Column | None:
            return matching.find(table, wording.SPECIMEN, ("varchar",), f"{wording.ID}|date|num")

        for code in (code for code in event if len(code.columns) == 1):
            beside = code.columns[0] if code.is_text else coding.label_of(code.table, code.columns[0])
            for what, find, own in (("name", label, beside), ("specimen", specimen, specimen(code.table))):
                found = coding.in_dictionary(code, find) or (own and Reached(code.table, own))
                if found and what not in rule.about and not is_identifier(found.column):
                    rule.about[what] = rule.use(found)

    def _measures(self, table: Table, measures: Sequence[event_values.Measure]) -> None:
        rule = self._begin(table, table.name, "One measurement for each column that has a value.")
        event_values.add_measures(rule, measures)
        self.notes.append(f"The columns of {table.name} are taken for measurements by their names. Check their units.")
        self._finish(rule)


def _unit_in_name(code: Code) -> str:
    """As in Weight (lbs)."""
    column = code.columns[0]
    found = (re.fullmatch(rf".*\(({matching.UNIT})\)", text, re.I) for text in sorted(column.tally.values))
    cases = " ".join(f"WHEN {literal(each[0])} THEN {literal(each[1])}" for each in found if each and code.is_text)
    return cases and f"CASE {of(code.table, column)} {cases} END"


def _standard_code(table: Table) -> Column | None:
    return next((each for each in matching.usable(table) if coding.vocabulary_named(each.name)), None)


def _first_known(function: str, calls: Sequence[str]) -> str:
    *earlier, last = (f"{function}({call})" for call in calls)
    return f"coalesce({', '.join([*(f'nullif({each}, 0)' for each in earlier), last])})" if earlier else last


def _either(texts: Sequence[str]) -> str:
    return f"coalesce({', '.join(texts)})" if texts[1:] else texts[0]
