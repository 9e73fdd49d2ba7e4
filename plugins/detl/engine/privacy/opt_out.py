"""The patients whom a partner keeps out, as hashed keys.

They are found anew at each publish, from the list, from staging and from what is kept of the erased records.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from detl.db.sql import fingerprint, literal, template
from detl.db.temporary import Temp, TempTable
from detl.engine.compute.keys import patient_hash
from detl.engine.privacy import covering, marking, remnants
from detl.engine.privacy.covering import Leavers
from detl.engine.runs.mishaps import Finding, stop_at
from detl.engine.runs.run import Run
from detl.errors import Problem
from detl.model.ownership import Ownership
from detl.model.partner_tables import ERASED, MARKS, pending
from detl.model.rules import OPT_OUT, CompiledRule, Decision
from detl.model.tokens import START
from detl.state import stored_settings
from detl.state.ledger import Severity
from detl.state.pseudonym_key import MARKS_SALT

_SHOWN = 10  # lines, in a warning
_MOST_PADDED = 12  # digits

# Why a key that no patient has may be meant for one, and what to do.
_RESPELT = (
    ", but one has it with other leading zeros or in another case, and is not kept out.",
    "Write the key as the source does. A spreadsheet drops leading zeros unless the column is text.",
)
_OTHER = (
    ", but one has it as another identifier, and is not kept out.",
    "Write the patient's key, as the person rule's PRIMARY row gives it.",
)
_HIDDEN = (
    ". If it is an SSN, a member number or a national number, the tokens hide whose it is.",
    "Write the patient's record number, or their id as Patient/17.",
)

_LINES = TempTable("lines", line="integer", patient="text", key="text")
_LISTED = TempTable("listed", line="integer", name="uuid", patient="uuid")
_RESPELLED = TempTable("respelled", line="integer", name="uuid", patient="uuid")
_KNOWN = TempTable("known", holder="text", name="uuid", is_sure="boolean")
_LISTED_KEYS = TempTable("listed_keys", name="uuid", patient="uuid")
_LINKED_KEYS = TempTable("linked_keys", name="uuid", patient="uuid")
_KEPT_OUT = TempTable("kept_out", name="uuid", patient="uuid", is_listed="boolean")


class SourceNeeded(Exception):
    """Records were erased that may have to be loaded now."""


@dataclass(frozen=True)
class Listing:
    file: str = ""
    patients: Sequence[tuple[int, str]] = field(default=(), repr=False)  # each with its line
    ids: Collection[int] = ()  # the lines that are written as Patient/id
    other_keys: Callable[[str], Iterable[str]] = lambda _: ()  # those that a listed text may stand for
    decisions: Sequence[Decision] = ()


def is_idle(run: Run, rules: Sequence[CompiledRule], listing: Listing) -> bool:
    has_list = listing.patients or any(rule.fills == OPT_OUT for rule in rules)
    return not (has_list or run.state.opt_outs.version()[0] or covering.applies(run, rules, listing.decisions))


def update(
    run: Run, rules: Sequence[CompiledRule], tables: Sequence[Ownership], listing: Listing, *, is_whole: bool
) -> tuple[bool, Leavers | None]:
    """Whether someone is newly kept out here, and who must leave at other partners. Raises SourceNeeded.

    Unless `is_whole`, the records that have not changed are looked at only if someone is newly kept out.
    """
    stored, listed = run.state.opt_outs, _listed(run, rules, listing)
    search = _Search(run, rules, tables, is_whole)
    listed_keys = search.reach(str(listed), _LISTED_KEYS)
    _check_unknown(run, listing, listed, search)
    covered, leavers = covering.find(run, rules, listing.decisions, listed_keys)
    own = f"(SELECT patient AS name, patient FROM {covered} WHERE partner = {literal(run.partner.name)})"
    linked_keys = search.reach(own, _LINKED_KEYS)
    kept_out = _KEPT_OUT.fill(
        run.db,
        f"SELECT name, patient, true AS is_listed FROM {listed_keys} UNION ALL "
        f"SELECT name, patient, false FROM {linked_keys} WHERE name NOT IN (SELECT name FROM {listed_keys})",
    )
    released = f"{stored.keys()} AND name NOT IN (SELECT name FROM {kept_out})"
    if _may_release(run, rules, released, is_whole):
        stored.release(released, run.own(ERASED))
    return stored.store(kept_out), leavers


class _Search:
    def __init__(self, run: Run, rules: Sequence[CompiledRule], tables: Sequence[Ownership], is_whole: bool) -> None:
        self.run, self.rules, self.tables, self.is_whole = run, rules, tables, is_whole
        self.known = self._gathered()

    def reach(self, seeds: str, into: TempTable) -> Temp:
        """All keys of the patients that some keys name."""
        db, stored = self.run.db, self.run.state.opt_outs.keys()
        reached = into.fill(db, template("privacy/reached_keys", seeds=seeds, known=self.known))
        if self.is_whole or not db.has_rows(f"(SELECT name FROM {reached} EXCEPT {stored}) AS new"):
            return reached
        self.is_whole = True
        self.known = self._gathered()
        return self.reach(seeds, into)

    def _gathered(self) -> Temp:
        live = remnants.who_is_who(self.run, self.rules, self.tables, "true" if self.is_whole else None)
        erased = self.run.state.remnants.of_kind("names", "merges")
        query = template("privacy/known_keys", live=" UNION ALL ".join([remnants.NO_FACTS, *live]), remnants=erased)
        return _KNOWN.fill(self.run.db, query)


def _may_release(run: Run, rules: Sequence[CompiledRule], released: str, is_whole: bool) -> bool:
    """Whoever is no longer listed stays out until the source is read whole, lest part of their records be loaded."""
    db, window, erased = run.db, run.window, run.own(ERASED)
    is_partial = bool(window.types or window.was_given or not window.read_until)
    if run.is_scratch or (window.mode == "bulk" and not is_partial):
        stored_settings.change(db, f"matched {run.partner.name}", _matched_by(run))
        return True
    theirs = f"{erased} WHERE patient IN ({released}) OR patient IS NULL AND EXISTS ({released})"
    is_missing = db.has_rows(theirs)
    if not is_partial and (is_missing or (_may_be_misjudged(run, rules, is_whole) and db.has_rows(erased))):
        raise SourceNeeded
    if is_missing:
        _warn(run, "note", "someone is no longer listed. The next plain run reads the source, to load them again.")
    return not is_missing


def _matched_by(run: Run) -> str:
    """What decides the facts that are kept of an erased patient."""
    secret = run.settings.linkage.secret_connection
    return f"{' '.join(run.partner.match)}, with near forms, under {secret}" if run.partner.match else ""


def _may_be_misjudged(run: Run, rules: Sequence[CompiledRule], is_whole: bool) -> bool:
    """Whether the remnants could be others now: under other match settings, or where a joined table gives `_keys`."""
    setting, match = f"matched {run.partner.name}", _matched_by(run)
    before = stored_settings.get(run.db, setting)
    if stored_settings.change(run.db, setting, match) and before is not None and match:
        return True
    source = run.partner.source
    merging = [rule for rule in rules if rule.scope == "person" and "_keys" in rule.extras]
    joined = {table for rule in merging for table in rule.reads if table != rule.primary}
    return (
        source.gives_tables
        and source.is_snapshot
        and any(is_whole or run.db.has_rows(run.own(pending(table))) for table in joined)
        and run.state.remnants.any_published()
    )


def _listed(run: Run, rules: Sequence[CompiledRule], listing: Listing) -> Temp:
    by_rules = f"SELECT DISTINCT NULL::integer, patient::text FROM {run.own(OPT_OUT)} WHERE patient IS NOT NULL"
    listed = [*listing.patients, *(run.db.all(by_rules) if any(rule.fills == OPT_OUT for rule in rules) else ())]
    return _hashed(run, listing, listed, _LISTED)


def _hashed(run: Run, listing: Listing, listed: Iterable[tuple[int | None, str]], into: TempTable) -> Temp:
    """The keys go by COPY, so that none is in a statement."""
    lines = _LINES.create(run.db)
    lines.copy((line, text, key) for line, text in listed for key in (text, *listing.other_keys(text)))
    hashes = f"{patient_hash(run, 'key')} AS name, {patient_hash(run, 'patient')} AS patient"
    return into.fill(run.db, f"SELECT line, {hashes} FROM {lines} AS r")


def _check_unknown(run: Run, listing: Listing, listed: Temp, search: _Search) -> None:
    """A key that is nearly a patient's would leave that patient loaded. It may be another's, so nobody is erased."""

    def unknown(keys: Temp) -> list[int]:
        patient_ids, known = run.state.patient_ids.query(), search.known
        return run.db.column(template("privacy/unknown_lines", listed=keys, known=known, patient_ids=patient_ids))

    if not (lines := set(unknown(listed))):
        return
    texts, strangers = {text for _, text in listing.patients}, [each for each in listing.patients if each[0] in lines]

    def stop(among: Collection[int], doubt: tuple[str, str]) -> None:
        """Until a run has accepted the key."""
        query = f"SELECT DISTINCT line, patient FROM {listed} WHERE line = ANY (%s) ORDER BY line"
        findings = (
            Finding("opt-out", Problem(listing.file, line, f"no patient has this key{doubt[0]}"), doubt[1])
            for line, key in (run.db.all(query, [[*among]]) if among else ())
            if stored_settings.change(run.db, f"opt-out {fingerprint(str(key), doubt[0])}", "accepted")
        )
        stop_at(run, findings)

    spellings = [(line, each) for line, text in strangers for each in _respelled(text) - texts]
    stop(dict(spellings).keys() - unknown(_hashed(run, listing, spellings, _RESPELLED)), _RESPELT)
    if _has_tokens(search):
        stop(lines.difference(listing.ids), _HIDDEN)
    else:
        marked = _marked(search, strangers)
        is_most = len(marked) > 1 and 2 * len(marked) > len(lines)  # a short number may well be a postal code
        stop([line for line, text in strangers if line in marked and (is_most or len(text) > 5)], _OTHER)
    shown = ", ".join(map(str, sorted(lines)[:_SHOWN]))
    if len(lines) > _SHOWN:
        shown += f" and {len(lines) - _SHOWN:,} more"
    message = f"no patient has had the key on line {shown}. One who comes with it is kept out."
    _warn(run, "warning", message, listing.file)


def _has_tokens(search: _Search) -> bool:
    """Among FHIR's patients, whom any identifier names. A key that is new on the list makes the search whole."""
    run = search.run
    sealed = f"detl.hashed({literal(f'^{START[:5]}')}, {MARKS_SALT})"  # a sealed column has its value's beginning so
    either = f"(SELECT {literal(f'{START}|:')} || {sealed})"
    tables = (e.table.name for e in search.tables if e.table.versioned and e.table.input == "Patient")
    for name in run.state.staged.of(tables):
        among = "true" if search.is_whole else f"_record IN (SELECT _record FROM {run.own(pending(name))})"
        if run.db.has_rows(f"{run.own(name)} AS r WHERE {among} AND r::text ~ {either}"):
            return True
    return False


def _marked(search: _Search, listed: Iterable[tuple[int, str]]) -> set[int]:
    """The lines that have a patient's marked value, such as a record number. A few may do so by chance."""
    run, marks = search.run, search.run.own(MARKS)
    (lines := _LINES.create(run.db)).copy((line, text, text) for line, text in listed)
    has_marks, new = run.db.exists(marks), [marking.NO_MARKS]
    for each in marking.with_marks(search.tables, run.state.staged.of()):
        among = f"_record IN (SELECT _record FROM {run.own(pending(each.table.name))})"
        new.append(marking.of_records(run, each, among if has_marks and not search.is_whole else "true"))
    parts = {"marks": marks if has_marks else f"({marking.NO_MARKS})", "new_marks": " UNION ALL ".join(new)}
    return set(run.db.column(template("privacy/marked_lines", lines=lines, salt=MARKS_SALT, **parts)))


def _respelled(key: str) -> set[str]:
    if number := re.fullmatch(r"0*([0-9]+)(\.0+)?", key):
        return {number[1].zfill(digits) for digits in range(_MOST_PADDED + 1)}
    return {key.upper(), key.lower()}


def _warn(run: Run, severity: Severity, message: str, file: str = OPT_OUT) -> None:
    run.report(severity, [Problem(file, None, message)])
