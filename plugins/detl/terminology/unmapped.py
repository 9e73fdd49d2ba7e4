"""The codes behind the loaded rows that have concept 0."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from detl.cdm.events import EVENTS, main_concept
from detl.cdm.tables import OWN_PERSON, Table
from detl.db.session import Db
from detl.db.sql import ident, idents, literal, template
from detl.db.temporary import Temp, TempTable
from detl.engine.compute.picking import KEYS_AT_HAND, is_among, picked
from detl.engine.compute.work import typed_select
from detl.engine.privacy.scanning import scan
from detl.engine.runs import extract_dates, lease
from detl.engine.runs.run import Run, onlooker
from detl.engine.targets.destinations import target_tables
from detl.errors import DetlError
from detl.model.partner_tables import SET_ASIDE
from detl.model.rules import FACTS, Coding, CompiledRule
from detl.rules.sheets.mappings import Key, key_of
from detl.rules.sql.names import Names
from detl.rules.sql.vouching import words_table
from detl.state import plans
from detl.state.runs import Progress
from detl.terminology.columns import beside, domain_of, main_name_column, name_column, source_value_of, specimen_column
from detl.terminology.search import Suggestion

log = logging.getLogger("detl")

# A row for each concept 0. `field` is its column as the stem calls it.
_ZEROS = TempTable("zeros", id="bigint", rule="text", _key="uuid", field="text", source_value="text", own_id="bigint")
_TEXTS = ("vocabulary", "code", *FACTS)
_RESULTS = ("value_as_number", "value_source_value", "value_as_string")
_CODED = TempTable("coded", id="bigint", **dict.fromkeys(_TEXTS, "text"))  # what stands behind each


@dataclass(frozen=True)
class _Counted:
    """A code under one name, unit and specimen, in one column of one partner."""

    partner: str
    vocabulary: str
    code: str | None
    name: str | None
    unit: str | None
    specimen: str | None
    numbers: Sequence[float] | None  # the 10th, 50th and 90th percentile of its results
    answer: str | None  # the commonest result that is plain text
    target: str
    concept_column: str
    is_event: bool
    rows: int
    is_withheld: bool  # or would be, if it were loaded
    persons: Sequence[int]  # enough of them to tell whether they are few
    is_named: bool  # its vocabulary is one that the rule set names, that many patients have, or that is no name


@dataclass(frozen=True)
class Code:
    vocabulary: str  # empty where the rule does not tell
    code: str
    name: str
    rows: int
    domain: str  # that of the column with most of its rows
    is_event: bool  # an event's main concept, which may be of another domain
    columns: tuple[str, ...]
    partners: tuple[str, ...]
    unit: str = ""  # these three are the usual ones
    specimen: str = ""
    values: str = ""
    has_numbers: bool | None = None  # None: it has no results
    place: int = 0  # in the list, which counts the codes that are mapped since the last run too
    suggestions: tuple[Suggestion, ...] = ()


@dataclass
class Unmapped:
    codes: list[Code] = field(default_factory=list)  # the costliest first
    without_code: int = 0  # events
    on_purpose: int = 0  # rows whose code is mapped to 0
    waiting: int = 0  # rows whose code has a mapping that no run has applied yet, or that cannot stand in its column
    rare: int = 0  # rows whose text is not listed, as few patients have it
    columns: dict[Key, set[str]] = field(default_factory=dict)  # those in which each code gives 0, mapped or not


def unmapped(db: Db, partners: Sequence[Names], *, is_shared: bool = False) -> Unmapped:
    """As the rules were last published. `is_shared`: for those who may not see staging, so without rare text."""
    found, sizes = Unmapped(), Counter[Key]()
    rows = defaultdict[Key, list[_Counted]](list)
    for names in partners:
        for row in _of_partner(onlooker(db, names.settings, names.partner), names):
            key = key_of(row.vocabulary, row.code or "")
            sizes[key] += row.rows
            found.columns.setdefault(key, set()).add(row.concept_column)
            mapped = names.rule_set.mappings.get(key)
            targets = mapped.targets if mapped and not mapped.is_dated else ()
            if not row.code:
                found.without_code += row.rows if row.is_event else 0
            elif targets == (0,):
                found.on_purpose += row.rows
            elif targets:
                found.waiting += row.rows
            else:
                rows[key].append(row)
    few = partners[0].settings.small_cell_count if is_shared and partners else 0
    for place, key in enumerate(sorted(sizes, key=lambda key: (-sizes[key], key))):
        counted = rows[key]
        if _patients(counted) <= few and not all(map(_is_code, counted)):
            found.rare += sum(row.rows for row in counted)
        elif counted:
            found.codes.append(_code(counted, few, place))
    return found


def _patients(rows: Sequence[_Counted]) -> int:
    """At the partner that has most. One patient can be a person at each partner, so a sum would overstate them."""
    persons = {(row.partner, person) for row in rows for person in row.persons}
    return max(Counter(partner for partner, _ in persons).values(), default=0)


def _usual(rows: Sequence[_Counted], fact: Callable[[_Counted], str | None], few: int) -> str:
    """The text with most rows, of those that more than a few patients have."""
    by_text = defaultdict[str, list[_Counted]](list)
    for row in rows:
        by_text[fact(row) or ""].append(row)
    common = [text for text, own in by_text.items() if text and _patients(own) > few]
    return max(common, key=lambda text: sum(row.rows for row in by_text[text]), default="")


def _is_code(row: _Counted) -> bool:
    """And not typed text."""
    is_system = row.is_named or re.fullmatch(r"([a-z]+:\S+|[0-2](\.[0-9]+){3,})?", row.vocabulary)  # a URI or an OID
    return bool(is_system) and not (row.is_withheld or row.vocabulary.endswith(" text"))


def _code(rows: Sequence[_Counted], few: int, place: int) -> Code:
    most = max(rows, key=lambda row: row.rows)
    usual = "{1:g}, mostly {0:g} to {2:g}".format(*most.numbers) if most.numbers else most.answer
    return Code(
        most.vocabulary,
        most.code or "",
        name=_usual(rows, lambda row: row.name, few),
        rows=sum(row.rows for row in rows),
        domain=domain_of(most.concept_column),
        is_event=most.is_event,
        columns=tuple(sorted({f"{row.target}.{row.concept_column}" for row in rows})),
        partners=tuple(sorted({row.partner for row in rows})),
        unit=_usual(rows, lambda row: row.unit, few),
        specimen=_usual(rows, lambda row: row.specimen, few),
        values=usual if usual and len(most.persons) > few else "",
        has_numbers=bool(most.numbers) if usual else None,
        place=place,
    )


def _of_partner(run: Run, names: Names) -> list[_Counted]:
    db, partner = run.db, run.partner.name
    latest = run.state.runs.latest()
    if latest and latest.state == "running" and not Progress(db, latest.id).is_abandoned():
        log.warning("%s is being loaded, so the list may have to wait.", partner)
    with lease.held(db, partner, alone=True), db.transaction():
        rules = {rule.name: rule for rule in plans.rules(db, partner) if rule.target.in_cdm}
        tables = {table.name: table for rule in rules.values() for table in target_tables(run, rule)}
        if not (selects := [select for table in tables.values() if (select := _zeros(run, table))]):
            return []
        extract_dates.localize(run)
        zeros = _ZEROS.fill(db, f"SELECT row_number() OVER () AS id, * FROM ({' UNION ALL '.join(selects)}) AS zeros")
        coded = _CODED.create(db)
        for name, fields in db.all(f"SELECT rule, array_agg(DISTINCT field) FROM {zeros} GROUP BY 1"):
            if name in rules:
                _find_codes(run, names, rules[name], fields, zeros, coded)
        texts = f"{coded} JOIN {zeros} USING (id), unnest(ARRAY[vocabulary, code, name, unit, specimen]) AS told"
        if hits := scan(run, f"SELECT own_id AS person, told AS value FROM {texts} WHERE told IS NOT NULL"):
            db.run(template("terminology/without_identifiers", zeros=zeros, coded=coded, scanned=hits.texts))
        enough = run.settings.small_cell_count + 1
        query = template("terminology/unmapped", zeros=zeros, coded=coded, set_aside=run.own(SET_ASIDE), enough=enough)
        statements = " ".join(rule.select for rule in rules.values())
        plain, words, short_names = words_table(names.rule_set.plain_words).rows[0]
        known = {"statements": statements, "systems": list(names.rule_set.systems.values())}
        return db.rows(
            _Counted, query, {"partner": partner, "plain": plain, "words": words, "names": short_names, **known}
        )


def _zeros(run: Run, table: Table) -> str | None:
    columns = [name for name in table.columns if name.endswith("concept_id") and "source_concept" not in name]
    if not columns:
        return None
    slots = []
    for column in columns:
        value = f"t.{ident(source)}::text" if (source := source_value_of(column)) in table.columns else "NULL::text"
        is_event = column == main_concept(table.name)
        slots.append(f"('{column}', '{_field(table.name, column)}', {is_event}, t.{ident(column)}::bigint, {value})")
    return template(
        "terminology/zeros",
        name=literal(table.name),
        table=ident(table.schema or "", table.name),
        slots=", ".join(slots),
        columns=idents(columns, "t"),
        partner=literal(run.partner.name),
        person="t.person_id" if "person_id" in table.columns else "NULL",
        unit="t.unit_source_value" if "unit_source_value" in table.columns else "NULL",
        result=f"coalesce({', '.join([*(f't.{name}::text' for name in _RESULTS if name in table.columns), 'NULL'])})",
        own=f"t.{OWN_PERSON.name}" if OWN_PERSON.name in table.columns else "NULL",
    )


def _field(table: str, column: str) -> str:
    return next((event.stem_name(column) for event in EVENTS if event.name == table), column)


def _find_codes(run: Run, names: Names, rule: CompiledRule, fields: Sequence[str], zeros: Temp, coded: Temp) -> None:
    """Where the rule's statement cannot give a code, the row's source value stands for it."""
    codings = {name: [c for c in rule.codings if _field(rule.target.table, c.column) == name] for name in fields}
    reached = {name: found for name, found in codings.items() if found and found[0].code}
    ours = f"SELECT * FROM {zeros} WHERE rule = {literal(rule.name)}"
    for name in codings.keys() - reached.keys():
        vocabulary = codings[name][0].vocabulary if codings[name] else "''"
        coded.add(f"SELECT id, {vocabulary}, source_value FROM ({ours}) AS z WHERE field = {literal(name)}")
    if reached and run.db.objection(f"INSERT INTO {coded} {_from_staging(run, names, rule, reached, ours)}"):
        raise DetlError(
            f"Staging has changed since rule {rule.name} was published. Finish `detl run {run.partner.name}` first."
        )


def _from_staging(run: Run, names: Names, rule: CompiledRule, codings: dict[str, list[Coding]], ours: str) -> str:
    """The rule's statement once more, with each concept column's code beside it."""
    outputs = {
        f"_{part}_{name}": sql
        for name, found in codings.items()
        for part, sql in zip(_TEXTS, _deciding(run, names, rule, found, name == "concept_id"), strict=True)
    }
    compared = [*rule.columns, *(f"_order{number}" for number in range(1, len(rule.order) + 1))]
    zeros = f"{ours} AND field IN ({', '.join(map(literal, codings))})"
    keys = KEYS_AT_HAND.fill(run.db, f"SELECT DISTINCT _key FROM ({zeros}) AS z")
    cases = {part: [f"WHEN {literal(name)} THEN p.{ident(f'_{part}_{name}')}" for name in codings] for part in _TEXTS}
    return template(
        "terminology/coded",
        zeros=zeros,
        winners=picked(run, rule, is_among(keys)),
        probe=typed_select(run, rule, outputs).text(),
        stored=idents(compared, "w"),
        computed=idents(compared, "p"),
        texts=", ".join(f'CASE z.field {" ".join(cases[part])} END COLLATE "C" AS {part}' for part in _TEXTS),
    )


def _deciding(run: Run, names: Names, rule: CompiledRule, codings: Sequence[Coding], is_main: bool) -> Iterator[str]:
    """Each of _TEXTS, for whichever call decides. A code without a vocabulary cannot be mapped."""
    from detl.rules.analysis.identifiers import Identifiers  # which needs the SQL parser

    parts, identifiers, about = [], Identifiers(names), {what: f"({sql})::text" for what, sql in rule.about}
    for each in codings:
        is_secret = any(identifiers.are_in(table, column) for _, table, column in each.origins)
        condition = "false" if is_secret else f"{each.decides} AND {each.vocabulary} <> ''"
        facts = {"name": about.get(each.column) or beside(run, identifiers.are_in, each, name_column)}
        if is_main:
            facts = {"name": beside(run, identifiers.are_in, each, main_name_column)}
            facts |= {"specimen": beside(run, identifiers.are_in, each, specimen_column), **about}
        parts.append((condition, each.vocabulary, each.code, *(facts.get(what, "NULL::text") for what in FACTS)))
    for index in range(1, len(_TEXTS) + 1):
        yield f"CASE {' '.join(f'WHEN {part[0]} THEN {part[index]}' for part in parts)} END"
