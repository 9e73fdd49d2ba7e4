"""The texts of places and clinicians that name some patient. They belong to nobody, so all patients' marks count."""

from collections.abc import Iterator

from detl.db.sql import fingerprint, ident, literal, template
from detl.db.temporary import Temp
from detl.engine.compute.keys import touched_keys
from detl.engine.publish.scopes import Scope
from detl.engine.publish.suspicion import emptiable
from detl.engine.runs.run import Run
from detl.model.partner_tables import MARKS, SOUGHT, WORDS, work_table
from detl.model.personal_phrases import AROUND_A_NAME, TITLE
from detl.model.rules import CompiledRule
from detl.state.pseudonym_key import MARKS_SALT

_TOWNS = ("city", "county", "state", "country_source_value")
_AROUND_A_NAME = f" ({AROUND_A_NAME}) "
_SHORT_NAME = f"^(?!{TITLE}|st|of)[a-z]{{2}}$"  # alone or beside another name, also a word such as He is one
# `next` and `namesake` are for a pair of words: the second one, and a patient who has both.
_COLUMNS = (
    'scope text, value text COLLATE "C", is_public boolean, is_town boolean, kind text, needle bigint, next bigint, '
    "is_new boolean, namesake uuid"
)


def create(run: Run) -> None:
    run.db.run(f"CREATE TABLE IF NOT EXISTS {run.own(SOUGHT)} ({_COLUMNS})")


def made_by(run: Run, scope: Scope) -> str:
    """What is noted for a scope holds only while this stays the same."""
    return fingerprint(_noting(run, scope), run.state.remnants.version())


def forget(run: Run, scope: Scope) -> None:
    run.db.run(f"DELETE FROM {run.own(SOUGHT)} WHERE scope = {literal(scope.name)}")


def texts(run: Run, scope: Scope, remarked: Temp | None, *, is_noted: bool) -> tuple[str, ...]:
    """`is_noted`: as of the last publish, since when the marks of the `remarked` patients have changed."""
    if not (scope.is_of_no_patient and (given := _given(run, scope))):
        return ()
    db, touched = run.db, touched_keys(run, *scope.rules)
    has_new = (not is_noted or db.has_rows(f"({touched}) AS t")) and db.run(_noting(run, scope))
    if has_new:
        db.analyze(run.own(SOUGHT))
    parts = {"sought": run.own(SOUGHT), "scope": literal(scope.name), "marks": run.own(MARKS)}
    parts["held"] = template("privacy/held", remnants=run.state.remnants.of_kind("mark"), **parts)
    if has_new or remarked:
        db.run(template("privacy/namesakes", remarked=f"TABLE {remarked}" if remarked else "NULL", **parts))
    return tuple(db.column(template("privacy/naming_patients", texts=given, **parts)))


def _noting(run: Run, scope: Scope) -> str:
    parts = {"sought": run.own(SOUGHT), "scope": literal(scope.name), "salt": MARKS_SALT}
    parts["short_name"] = literal(_SHORT_NAME)
    has_words = any(each.name == WORDS for rule in scope.rules for each in rule.constants)
    for part, column in (("ordinary_words", "_code_words"), ("names", "_names")):  # a patient may be called "Radiology"
        parts[part] = f"(SELECT {column} || '{{}}' FROM {run.own(WORDS)})" if has_words else "NULL::jsonb"
    return template("privacy/sought", texts=_given(run, scope), around_a_name=literal(_AROUND_A_NAME), **parts)


def _given(run: Run, scope: Scope) -> str:
    return " UNION ALL ".join(query for rule in scope.rules for query in _of_rule(run, rule))


def _of_rule(run: Run, rule: CompiledRule) -> Iterator[str]:
    """Each with whether it may share a word and a number with a patient: an institution's street, a clinician."""
    types = emptiable(run, rule)
    for name in (name for name in rule.values if types.get(name) == "text" and name not in rule.unscanned):
        is_public = name == "provider_name" or (name == "address_1" and name not in dict(rule.origins))
        yield f"SELECT {ident(name)}, {is_public}, {name in _TOWNS}, _record FROM {run.own(work_table(rule.name))}"
