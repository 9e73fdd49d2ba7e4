"""The long numbers in a partner's texts, any of which may become some patient's, or cease to be."""

from detl.db.sql import literal, template
from detl.db.temporary import Temp
from detl.engine.runs.run import Run
from detl.model.partner_tables import MARKS, NUMBERS


def is_marked(run: Run, needle: str, marks: str) -> str:
    """A condition: the hash is that of a patient's value, or of an erased patient's."""
    return f"(EXISTS (SELECT FROM {marks} AS m WHERE m.needle = {needle} OFFSET 0) OR {needle} IN ({_of_erased(run)}))"


def _of_erased(run: Run) -> str:
    return f"SELECT unnest(facts)::bigint FROM ({run.state.remnants.of_kind('mark')}) AS kept"


def recheck(run: Run, remarked: Temp | None) -> None:
    """Has the scopes published whole in which a number has changed sides. That is rare."""
    table, marks = run.own(NUMBERS), run.own(MARKS)
    if not run.db.exists(table):
        run.db.run(template("privacy/numbers", table=table))
        return
    query = template(
        "privacy/changed_numbers",
        table=table,
        is_marked=is_marked(run, "n.needle", marks),
        erased=_of_erased(run),
        remarked=f"SELECT needle FROM {marks} WHERE name IN (TABLE {remarked})" if remarked else "SELECT NULL",
    )
    for scope in run.db.column(query):
        run.state.scopes.distrust(scope)


def note(run: Run, scope: str, suspects: Temp) -> None:
    found = f"SELECT DISTINCT n, {literal(scope)}, n = ANY (others) FROM {suspects}, unnest(numbers) AS n"
    run.db.run(f"INSERT INTO {run.own(NUMBERS)} {found} ON CONFLICT DO NOTHING")


def forget(run: Run, scope: str) -> None:
    run.db.run(f"DELETE FROM {run.own(NUMBERS)} WHERE scope = {literal(scope)}")
