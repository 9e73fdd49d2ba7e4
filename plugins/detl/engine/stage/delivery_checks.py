"""Mishaps that show when a delivery is compared with what was staged before it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from detl.cdm.catalog import read_table
from detl.db.sql import ident
from detl.engine.extract.part_writer import ABSENT, FILLED, HOMES, IMPLIED, NAMED, RENAMED, UNAPPLIED
from detl.engine.runs.mishaps import Finding
from detl.engine.runs.run import Run
from detl.errors import Problem
from detl.model.feeds import Feed, StagedTable
from detl.model.partner_tables import incoming
from detl.state.parts import CountedPart

UNMATCHED = "no table of the layout matches this file, so it is not read."
CHANGES = "changes to "  # starts the name of a part that brings a snapshot up to date
_NAME_IT = "Put it back. Or in the layout, give its new heading under `also_named`, or mark it as `optional`."
SEVERAL = 10  # fewer records or values than this can all go by chance


def changing_feeds(run: Run, feeds: Sequence[str]) -> dict[str, list[CountedPart]]:
    """The parts, in their order, of each feed that gains or loses one."""
    found: dict[str, list[CountedPart]] = {}
    for part in run.state.parts.of_changing(feeds):
        found.setdefault(part.feed, []).append(part)
    return found


def withdrawn(parts: Sequence[CountedPart]) -> Iterator[Problem]:
    again = {part.file.get("sha256") for part in parts if part.state == "incoming"}
    for part in parts:
        is_taken_back = (part.state, part.standing) == ("leaving", "stopped") and part.delivery and part.file
        if is_taken_back and part.file["sha256"] not in again:
            message = "this file was stopped before its publish and is now gone or replaced, so it is taken back."
            yield Problem(part.path, None, message)


def lost_files(run: Run, parts: Sequence[CountedPart], others: Mapping[str, str]) -> Iterator[Finding]:
    """Files whose records would go although nobody has taken them out of a snapshot."""
    again = {part.file.get("sha256") for part in parts if part.state == "incoming"} - {None}
    gone = [part for part in parts if part.state == "leaving" and part.file.get("sha256") not in again]
    for part in (part for part in gone if others.get(part.path) == UNMATCHED):
        message = f"it was loaded as {part.feed}, but its name and header do not fit that table, so its rows would go."
        mend = "Mend its header, or list it under `source.ignore`."
        yield Finding(None, Problem(part.path, None, message), mend)
    appended = [part.path for part in gone if part.delivery and (part.file or not part.path.startswith(CHANGES))]
    if run.partner.source.is_snapshot and appended:
        yield only_copies(appended, "Put the files back, or set `source.delivery: append` again.")


def only_copies(files: Sequence[str], mend: str) -> Finding:
    message = f"the records of this and {len(files) - 1:,} more appended files would go, and may exist nowhere else."
    return Finding(None, Problem(files[0], None, message), mend)


def empty_tables(
    run: Run, feed: Feed, parts: Sequence[CountedPart], is_read: Callable[[str], bool]
) -> Iterator[Finding]:
    """The last few resources of a type may well be deleted, where files hold several types."""
    before, after = Counter[str](), Counter[str]()
    for part in parts:
        (before if part.state == "leaving" else after).update(part.records)
    for name in (name for name, count in before.items() if count and not after[name]):
        held = [part for part in parts if part.state == "leaving" and part.records.get(name)]
        tables = [table.name for table in feed.tables if table.input == name and is_read(table.name)]
        records = max((state.records for state in run.state.staged.of(tables).values()), default=0)
        is_withdrawn = all(part.standing == "stopped" for part in held)
        if records and not is_withdrawn and (records >= SEVERAL or all(len(part.records) == 1 for part in held)):
            is_there = any(part.path == held[0].path and part.state == "incoming" for part in parts)
            what = "has no rows" if is_there else "is not there"
            message = f"{name} had {records:,} records and now has none, as this {what}. Did its export fail?"
            yield Finding("empty-table", Problem(held[0].path, None, message), "Deliver it again.")


def emptied_files(parts: Sequence[CountedPart]) -> Iterator[Finding]:
    """One of a table's several files."""
    had = {part.path: part.records for part in parts if (part.state, part.standing) == ("leaving", "published")}
    if any(sum(part.records.values()) for part in parts if part.state != "leaving"):
        for part in (part for part in parts if part.state == "incoming" and not sum(part.records.values())):
            if (count := sum(had.get(part.path, {}).values())) >= SEVERAL:
                message = f"it had {count:,} records and now has none. Did its export fail?"
                yield Finding("empty-table", Problem(part.path, None, message), "Deliver it again.")


def other_servers(parts: Sequence[CountedPart]) -> Iterator[Finding]:
    """Where nothing says which server is the partner's, an address is taken to be its own until another shows."""
    staying = [part for part in parts if part.state != "leaving"]
    homes = {base for part in staying for base in part.noted(HOMES)}
    by_part = {part.id: part.noted(NAMED) | (part.noted(IMPLIED) if homes else set()) for part in staying}
    named = {base for bases in by_part.values() for base in bases}
    new = {base for part in staying if part.state == "incoming" for base in part.noted(HOMES) | by_part[part.id]}
    if (strays := named - homes) and len(homes | named) > 1 and new & (strays if homes - new else homes | named):
        part = next(part for part in reversed(staying) if by_part[part.id] & strays)
        message = "it refers to patients by another server's address than the rest, where equal ids are other people."
        mend = "List the addresses of the partner's own server under `source.base_url`."
        yield Finding("other-server", Problem(part.path, None, message), mend)


def unapplied(parts: Sequence[CountedPart]) -> Iterator[Finding]:
    """Changes in an appended file that cannot be followed, to a type that earlier files have."""
    for part in (part for part in parts if part.state == "incoming" and part.file and part.noted(UNAPPLIED)):
        earlier = (each for each in parts if each.delivery < part.delivery and each.state != "leaving")
        if types := sorted(part.noted(UNAPPLIED) & {name for each in earlier for name in each.records}):
            message = (
                f"it has a patch or a conditional delete, so a resource of the type {types[0]} may stay as it was."
            )
            yield Finding(
                "unapplied", Problem(part.path, None, message), "Have whole resources and deletes by id sent."
            )


def missing_columns(
    run: Run,
    table: StagedTable,
    parts: Sequence[CountedPart],
    is_read: Callable[[str], bool],
    decides: Callable[[str], bool],
    optional: Collection[str],
) -> Iterator[Finding]:
    """Those that a rule reads and that had values in the files which a new one replaces or follows.

    Without one that `decides`, a deleted or cancelled record is loaded. So it counts even if it has never had a value.
    So does one that the delivery's other files fill.
    """
    new = [part for part in parts if part.state == "incoming" and part.noted(FILLED)]
    filled = {name for part in new for name in part.noted(FILLED)}

    def matters(name: str) -> bool:
        return decides(name) or (name in filled and name not in optional and is_read(name))

    for part in new:
        replaced = [each for each in parts if each.state == "leaving" and each.path == part.path]
        before = replaced or _predecessors(run, part, parts)
        absent = {name for name in part.noted(ABSENT) if any(name not in each.noted(ABSENT) for each in before)}
        is_appended = _adds(run, part) and not replaced
        if is_appended:
            before = [each for each in parts if each.delivery < part.delivery]
        blank = table.columns.keys() - part.noted(FILLED) - part.noted(ABSENT)
        doubted = [
            name for name in table.columns if name in absent | blank and _may_hold(before, name) and is_read(name)
        ]
        if is_appended:
            lost = _overwritten(run, table, part, doubted)
            held = lost | _values(run, table, before, [name for name in doubted if name in absent - {*optional}])
        else:
            held = _values(run, table, before, doubted)
            # A file that is much smaller may lack a rare value by chance.
            share = part.records[table.input] / max(sum(each.records.get(table.input, 0) for each in before), 1)
            is_replacing = all(each.state == "leaving" for each in before)
            lost = {name: int(count * min(share, 1)) for name, count in held.items() if is_replacing}
        renamed = _newly_renamed(run, part, parts, matters)
        for name in dict.fromkeys([*renamed, *doubted]):
            if name in absent and held.get(name):
                message = "the header lacks this column, which a rule reads and which had values. Was it renamed?"
                yield Finding("missing-column", Problem(part.path, None, message, name), _NAME_IT)
            elif name in renamed:
                message = "the header lacks this column, which decides what is loaded, and has others. Was it renamed?"
                yield Finding("missing-column", Problem(part.path, None, message, name), _NAME_IT)
            elif lost.get(name, 0) >= SEVERAL and (replaced or is_appended or name not in filled):
                message = (
                    f"a rule reads this column, which had {held[name]:,} values and now has none. Did its export fail?"
                )
                yield Finding("missing-column", Problem(part.path, None, message, name), "Deliver it again.")


def _newly_renamed(
    run: Run, part: CountedPart, parts: Sequence[CountedPart], among: Callable[[str], bool]
) -> list[str]:
    names = [name for name in sorted(part.noted(RENAMED)) if among(name)]
    before = [each for each in _predecessors(run, part, parts) if each.noted(FILLED)] if names else ()
    return [name for name in names if not (before and all(name in each.noted(RENAMED) for each in before))]


def _adds(run: Run, part: CountedPart) -> bool:
    return not run.partner.source.is_snapshot or (not part.file and part.path.startswith(CHANGES))


def _predecessors(run: Run, part: CountedPart, parts: Sequence[CountedPart]) -> list[CountedPart]:
    if not _adds(run, part):
        return [each for each in parts if each.state == "leaving"] or [each for each in parts if each.state == "staged"]
    earlier = [each for each in parts if each.delivery < part.delivery and (each.seen is None or each.noted(FILLED))]
    return [each for each in earlier if each.delivery == earlier[-1].delivery]


def _may_hold(parts: Iterable[CountedPart], column: str) -> bool:
    return any(part.seen is None or column in part.noted(FILLED) for part in parts)


def _stored_columns(run: Run, table: StagedTable) -> Collection[str]:
    stored = read_table(run.db, run.schema, table.name)
    return stored.columns if stored else ()


def _values(run: Run, table: StagedTable, parts: Sequence[CountedPart], columns: Sequence[str]) -> dict[str, int]:
    """How many these parts have in each column. One that is not staged yet counts for one."""
    found = Counter(name for part in parts if part.state == "incoming" for name in part.noted(FILLED))
    if stored := columns and [name for name in columns if name in _stored_columns(run, table)]:
        counts = ", ".join(f"count(nullif({ident(name)}::text, ''))" for name in stored)
        query = (
            f"SELECT ARRAY[{counts}] FROM {run.own(table.name)} WHERE _record >> 32 IN (SELECT unnest(%s::bigint[]))"
        )
        found.update(dict(zip(stored, run.db.value(query, [[part.id for part in parts]]), strict=True)))
    return {name: found[name] for name in columns}


def _overwritten(run: Run, table: StagedTable, part: CountedPart, columns: Sequence[str]) -> dict[str, int]:
    """How many values each column has in the records that the part replaces."""
    found, stored = dict.fromkeys(columns, 0), _stored_columns(run, table) if columns and table.key else ()
    if (known := [name for name in columns if name in stored]) and {*table.key} <= {*stored}:
        same = " AND ".join(f"old.{ident(name)}::text = new.{ident(name)}::text" for name in table.key)
        counts = ", ".join(f"count(nullif(old.{ident(name)}::text, ''))" for name in known)
        query = (
            f"SELECT ARRAY[{counts}] FROM {run.own(incoming(table.name))} AS new JOIN {run.own(table.name)} AS old "
            f"ON {same} WHERE new._record >> 32 = {part.id} AND new._gone IS NULL"
        )
        found.update(zip(known, run.db.value(query), strict=True))
    return found
