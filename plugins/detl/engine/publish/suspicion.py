"""What no single row shows: a column that holds identifiers throughout, and a row that is named after a patient."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from detl.cdm.events import LINKAGE, cdm_target
from detl.db.sql import ident, literal, template
from detl.engine.compute.keys import patient_hash
from detl.engine.publish.scopes import Scope
from detl.engine.runs.run import Run
from detl.engine.targets.destinations import real_table
from detl.model.ownership import Ownership
from detl.model.partner_tables import MARKS, WORDS, work_table
from detl.model.rules import CompiledRule
from detl.state.pseudonym_key import MARKS_SALT

_TOWNS = ("city", "county", "state", "country_source_value")
_AROUND_A_NAME = (
    " (mr|mrs|ms|miss|herrn?|frau|pt|patient|patientin|fam|family|familie|household|haushalt|residence|home|house|haus"
    "|wohnung|zuhause|room|zimmer|bed|bett|the|of|at|for|per|von|bei|care|c|o|s) "
)


@dataclass(frozen=True)
class Suspicion:
    columns: tuple[tuple[int, str], ...] = ()  # each with its rule's place in the scope
    texts: tuple[str, ...] = ()


def suspicion(run: Run, scope: Scope, ownership: Sequence[Ownership]) -> Suspicion:
    types = [_types(run, rule) if rule.origins else {} for rule in scope.rules]
    origins = {
        (index, name, origin)
        for index, rule in enumerate(scope.rules)
        for name, origin in rule.origins
        if name in types[index]
    }
    holding = _holding_marks(run, {origin for *_, origin in origins}, ownership)
    columns = sorted({(index, name) for index, name, origin in origins if origin in holding})
    return Suspicion(tuple(columns), _naming_patients(run, scope) if scope.is_of_no_patient else ())


def _types(run: Run, rule: CompiledRule) -> dict[str, str]:
    """Of the columns that can be emptied."""
    is_cdm = rule.target.in_cdm
    table = cdm_target(rule.target.table, run.settings.cdm_version) if is_cdm else real_table(run, rule.target)
    columns = table.columns.values() if table and rule.target.table != LINKAGE else ()
    types = {each.name: each.base_type for each in columns if each.base_type == "text" or not each.required}
    return {
        name: type_ for name, type_ in types.items() if type_ in ("text", "numeric", "bigint") and name != "domain_id"
    }


def _holding_marks(run: Run, origins: Collection[str], ownership: Sequence[Ownership]) -> list[str]:
    """The first value that holds none ends the search."""
    queries = [
        template(
            "privacy/column_of_marks",
            name=literal(f"{each.table.name}.{name}"),
            value=f"nullif(r.{ident(name)}, '')" if type_ == "text" else f"trim_scale(r.{ident(name)})::text",
            is_text=type_ == "text",
            patient=next((patient_hash(run, column) for column in each.patient_columns), "NULL::uuid"),
            table=run.own(each.table.name),
            marks=run.own(MARKS),
            salt=MARKS_SALT,
        )
        for each in ownership
        for name, type_ in each.table.columns.items()
        if f"{each.table.name}.{name}" in origins and type_ in ("text", "bigint", "numeric")
    ]
    return run.db.column(" UNION ALL ".join(f"({each})" for each in queries)) if queries else []


def _naming_patients(run: Run, scope: Scope) -> tuple[str, ...]:
    if not (texts := " UNION ALL ".join(text for rule in scope.rules for text in _texts(run, rule))):
        return ()
    parts = {"marks": run.own(MARKS), "remnants": run.state.remnants.of_kind("mark"), "salt": MARKS_SALT}
    has_words = any(each.name == WORDS for rule in scope.rules for each in rule.constants)
    for part, column in (("ordinary_words", "_code_words"), ("names", "_names")):  # a patient may be called "Radiology"
        parts[part] = f"(SELECT {column} || '{{}}' FROM {run.own(WORDS)})" if has_words else "NULL::jsonb"
    query = template("privacy/naming_patients", texts=texts, around_a_name=literal(_AROUND_A_NAME), **parts)
    return tuple(run.db.column(query))


def _texts(run: Run, rule: CompiledRule) -> Iterator[str]:
    """Each with whether it may share a word and a number with a patient: an institution's street, a clinician."""
    types = _types(run, rule)
    for name in (name for name in rule.values if types.get(name) == "text" and name not in rule.unscanned):
        is_public = name == "provider_name" or (name == "address_1" and name not in dict(rule.origins))
        yield f"SELECT {ident(name)}, {is_public}, {name in _TOWNS}, _record FROM {run.own(work_table(rule.name))}"
