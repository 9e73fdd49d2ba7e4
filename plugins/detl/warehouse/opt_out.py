"""The patients whom a partner keeps out, as the hashed keys in detl.opt_out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from detl.errors import Problem
from detl.sql import literal, template
from detl.warehouse import ledger
from detl.warehouse.model import OPT_OUT, CompiledRule, touched_table, work_table
from detl.warehouse.runs import Run
from detl.warehouse.work import patient_hash

_SHOWN = 10  # lines, in a warning


@dataclass(frozen=True)
class OptOutFile:
    name: str = ""
    patients: Sequence[tuple[int, str]] = field(default=(), repr=False)  # each with its line


def names(run: Run) -> str:
    return f"SELECT name FROM detl.opt_out WHERE partner = {literal(run.partner.name)}"


def state(run: Run) -> tuple[int, int]:
    """Changes with the names."""
    return tuple(run.db.one(f"SELECT count(*), sum(uuid_hash_extended(name, 0)) FROM ({names(run)}) AS n"))


def awaits_reload(run: Run, file: OptOutFile) -> bool:
    """Whether someone is off the list whose records were erased. Needs a transaction."""
    if not run.db.has_rows(f"({names(run)}) AS n"):
        return False
    _list(run, file, by_rules=False)
    unlisted = "by_file AND NOT EXISTS (SELECT FROM pg_temp.listed AS l WHERE l.listed = opt_out.listed)"
    return run.db.has_rows(f"({names(run)} AND (is_withdrawn OR {unlisted})) AS n")


def update(run: Run, rules: Sequence[CompiledRule], file: OptOutFile) -> bool:
    """Follow the file and the rules. Returns whether someone is new on the list.

    Whoever is off it stays out until a run has read the whole source, lest part of their records be loaded.
    """
    db, partner = run.db, literal(run.partner.name)
    _list(run, file, by_rules=any(rule.fills == OPT_OUT for rule in rules))
    if not run.is_side:
        db.run(template("opt_out/update", partner=partner))
    if run.window.mode == "bulk" and not (run.window.types or run.window.was_given or run.is_side):
        db.run(f"DELETE FROM detl.opt_out WHERE partner = {partner} AND is_withdrawn")
    if db.has_rows(f"({names(run)} AND is_withdrawn) AS n"):
        _warn(run, "note", "someone is no longer listed. The next run reads the whole source, to load them again.")
    new = f"SELECT {partner}, listed, listed, line IS NOT NULL FROM pg_temp.listed"
    return bool(db.run(f"INSERT INTO detl.opt_out {new} ON CONFLICT DO NOTHING"))


def find_patients(run: Run, rules: Sequence[CompiledRule], file: OptOutFile, is_whole: bool) -> None:
    """Add the other keys of the listed patients: among all patients, or among those that changed."""
    number = "patient" if run.partner.lineage == "clear" else "detl.pseudonym(patient, {}, {})"
    for rule in (rule for rule in rules if rule.scope == "person"):
        run.db.run(
            template(
                "opt_out/names",
                partner=literal(run.partner.name),
                work=run.own(work_table(rule.name)),
                among=changed_keys(run, rule, is_whole),
                other_keys="_keys" if "_keys" in rule.extras else "NULL::uuid[]",
                number="regexp_replace(fhir_identifier, '^[a-z]+-', '')"
                if "fhir_identifier" in rule.values
                else "NULL",
                listed_number=number.format(*(f"(SELECT {pad}_key FROM detl.secret)" for pad in ("inner", "outer"))),
            )
        )
    unknown = f"line IS NOT NULL AND listed IN ({names(run)} AND NOT is_known)"
    if lines := run.db.column(f"SELECT line FROM pg_temp.listed WHERE {unknown} ORDER BY 1"):
        shown = ", ".join(map(str, lines[:_SHOWN])) + f" and {len(lines) - _SHOWN:,} more" * (len(lines) > _SHOWN)
        _warn(run, "warning", f"no patient has had the key on line {shown}. One who comes with it is kept out.", file)
    if others := run.db.column(template("opt_out/linked", partner=literal(run.partner.name))):
        _warn(run, "warning", f"someone who opted out is also a patient of {', '.join(others)}, whose rows stay.")


def changed_keys(run: Run, rule: CompiledRule, is_whole: bool) -> str:
    return "true" if is_whole else f"_key IN (TABLE {run.own(touched_table(rule.name))})"


def purge(run: Run) -> None:
    run.db.run(template("opt_out/purge", partner=literal(run.partner.name)))


def _list(run: Run, file: OptOutFile, by_rules: bool) -> None:
    """The keys go by COPY, so that none is in a statement."""
    run.db.temp("lines", "SELECT 0 AS line, '' AS patient WHERE false")
    run.db.copy("pg_temp.lines", file.patients)
    rows = "TABLE pg_temp.lines" + f" UNION ALL SELECT NULL, patient::text FROM {run.own(OPT_OUT)}" * by_rules
    run.db.temp("listed", template("opt_out/listed", hash=patient_hash(run, "patient"), rows=rows))


def _warn(run: Run, severity: str, message: str, file: OptOutFile | None = None) -> None:
    ledger.add_problems(run, severity, [Problem(file.name if file else OPT_OUT, None, message)])
