"""The keyed hashes that stand for keys, since a key is often a record number."""

from detl.db.sql import ident, literal
from detl.engine.runs.run import Run
from detl.model.partner_tables import touched_table
from detl.model.rules import CompiledRule
from detl.state.pseudonym_key import salt

NO_KEY = "'00000000-0000-0000-0000-000000000000'::uuid"


def touched_keys(run: Run, *rules: CompiledRule) -> str:
    """A query for the keys whose rows these rules have changed since the last publish. A key may come several times."""
    return " UNION ALL ".join(f"SELECT _key FROM {run.own(touched_table(rule.name))}" for rule in rules)


def patient_hash(run: Run, column: str) -> str:
    """Of a column of the row `r` that holds a patient's key."""
    return key_hash(run, "row_key", column, "person")


def patient_hashes(run: Run, column: str) -> str:
    """The same for an array."""
    return key_hash(run, "row_keys", column, "person")


def key_hash(run: Run, function: str, column: str, scope: str) -> str:
    """No two partners or scopes share a hash."""
    within = literal(f"{run.partner.real_name} {scope}")
    type_ = "text[]" if function == "row_keys" else "text"
    return f"detl.{function}(r.{ident(column)}::{type_}, {salt(within)})"
