"""What a rule may write into its target's columns."""

from collections.abc import Collection

from detl.cdm.events import EVENTS, TRAITS, cdm_target, target_names
from detl.cdm.tables import FHIR_LINEAGE, NOT_LOADED, RENAMED
from detl.errors import ExpressionError, suggestion
from detl.model.rules import Target
from detl.rules.sheets.layout import LONGEST_NAME
from detl.rules.sheets.rule import mentions
from detl.rules.sql.names import Names

# What `lineage: clear` applies to.
LINEAGE_COLUMNS = ("person_source_value", *(column.name for column in FHIR_LINEAGE))
OTHER_KEYS = "_keys"

_OTHER_VERSION = {"5.4": "5.3", "5.3": "5.4"}
_OTHER_NAME = {**RENAMED, **{old: new for new, old in RENAMED.items()}}


def check_target(target: Target, names: Names) -> None:
    if target.in_cdm:
        if target.table in NOT_LOADED:
            raise ExpressionError(f"rules cannot write to {target.table}.")
        return
    if len(str(target).encode()) > LONGEST_NAME or "$" in str(target):
        raise ExpressionError(f"a target's name has at most {LONGEST_NAME} characters, and no $.")
    if target.schema and (target.schema == "detl" or target.schema.startswith("detl_")):
        raise ExpressionError("rules cannot write to detl's own schemas. Leave the target schema empty.")
    if str(target) in (*names.staged, *names.rule_set.lookups):
        raise ExpressionError(f'"{target}" is a source table. Give the target another name.')
    is_read = any(mentions(rule, target.table) for rule in names.rule_set.rules.values())
    hint = suggestion(target.table, target_names(names.settings.cdm_version), 0.85)
    if hint and not target.schema and not is_read:
        raise ExpressionError(
            f'the CDM has no table "{target.table}".{hint} For a table of your own, name a target schema.'
        )


def target_column(target: Target, name: str, version: str) -> str | None:
    """The column's name in this version of the CDM. None if only the other version has it."""
    if name == OTHER_KEYS:
        return name
    if not target.in_cdm:
        if name.startswith(("_", "detl_")) or len(name.encode()) > 63:
            raise ExpressionError("a column's name has at most 63 characters, and does not start with _ or detl_.")
        return name
    table = cdm_target(target.table, version)
    if name in (table.key, TRAITS):
        raise ExpressionError(f"detl gives {name} its value. The source's own id belongs in the PRIMARY row.")
    for spelling in (name, _OTHER_NAME.get(name)):
        if spelling in table.columns:
            return spelling
    other = _OTHER_VERSION[version]
    if target.table in target_names(other) and name in cdm_target(target.table, other).columns:
        return None
    stem_names = {event.stem_name(name) for event in EVENTS} & set(table.columns)
    hint = f' Did you mean "{min(stem_names)}"?' if stem_names else suggestion(name, table.columns)
    if not (stem_names or suggestion(name, table.columns, 0.85)):
        hint += " For a table of another shape, such as OMOP 4's, name a target schema in the sheet or in ruleset.yaml."
    raise ExpressionError(f'{target.table} has no column "{name}".{hint}')


def missing_columns(target: Target, given: Collection[str], version: str) -> list[str]:
    if not target.in_cdm:
        return []
    table = cdm_target(target.table, version)
    missing = [c.name for c in table.columns.values() if c.required and c.name != table.key and c.name not in given]
    if target.table == "stem" and not {"start_date", "start_datetime"} & set(given):
        missing.append("start_date or start_datetime")
    return missing


def requires(target: Target, missing: Collection[str]) -> str:
    return f"{target} requires {', '.join(missing)}. Add a VALUE row for each."
