"""Mishaps that show when files hold the same records: copies, rival snapshots, an unclear order, an id used twice."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from detl.db.sql import idents, template
from detl.engine.extract import recipes
from detl.engine.extract.intake import content_of
from detl.engine.extract.part_writer import OTHER_FILES
from detl.engine.runs.mishaps import Finding
from detl.engine.runs.run import Run
from detl.engine.stage.delivery_checks import SEVERAL
from detl.engine.stage.staging import Overlap
from detl.errors import Problem
from detl.files import file_names
from detl.model.feeds import ROWS, Feed, StagedTable
from detl.project.source_settings import FolderSettings
from detl.state import stored_recipes
from detl.state.parts import PARTS, CountedPart

_SAMPLE = 1000  # rows of the smallest file
APART = 3600 * 10**9  # nanoseconds. Files that were copied together have times that say nothing
_CONTEXT = {"Patient", "Encounter", "Practitioner", "PractitionerRole", "Organization", "Location", "Medication"}
_CHOOSE = "Remove one, or list it under `source.ignore`."
_NEWEST = " With `source.newest_only: true`, only a table's newest file counts."


def findings(run: Run, feed: Feed, parts: Sequence[CountedPart], overlaps: Sequence[Overlap]) -> Iterator[Finding]:
    """Once the parts are staged. They have the states that they had before."""
    files = staying(part for part in parts if part.file)
    overlaps = [each for each in overlaps if is_news(files, each.loser, each.winner)]
    yield from _shared_ids(files, overlaps)
    yield from _unclear_order(files, overlaps)
    beaten, table = Counter[tuple[int, int]](), feed.tables[0]
    for each in overlaps if table.key else _equal_rows(run, table, files):
        if each.loser != each.winner and each.input in _own_records(files[each.loser], files[each.winner]):
            beaten[each.loser, each.winner] += each.records
    pairs = dict.fromkeys(_copies(table, files), "is a copy of {}.")
    for pair in sorted({(min(pair), max(pair)) for pair in beaten}):
        one, other = map(files.__getitem__, pair)
        if one.delivery == other.delivery and _are_rivals(table, one, other, beaten):
            pairs.setdefault(
                pair[::-1] if pair[::-1] in pairs else pair,
                "has records that {} has too. Are they two snapshots of one table?",
            )
    for pair in () if table.key else _dated_variants(files):
        pairs.setdefault(pair, "is named like {} but for its date. Are they two snapshots of one table?")
    source = run.partner.source
    could_choose = isinstance(source, FolderSettings) and source.is_snapshot and not source.newest_only
    mend = _CHOOSE + _NEWEST if could_choose else _CHOOSE
    for (first, second), message in pairs.items():
        if is_news(files, first, second):
            problem = Problem(files[second].path, None, "it " + message.replace("{}", files[first].path))
            yield Finding("rival-files", problem, mend)


def merged_keys(run: Run, feed: Feed, overlaps: Iterable[Overlap]) -> Iterator[Finding]:
    """Published records that meet under an edited key, where the losers cannot be read again."""
    table = feed.tables[0]
    for each in (each for each in overlaps if each.by_place and not table.versioned):
        parts = {part.id: part for part in run.state.parts.among((each.loser, each.winner))}
        if not all(part.standing == "published" for part in parts.values()):
            continue
        loser = parts[each.loser]
        if recipes.made_by(stored_recipes.load(run.db, loser.recipe)[table.name][ROWS]) != table.recipe[ROWS]:
            message = f"this file is gone, and under the table's new key {each.by_place:,} of its records would go too."
            yield Finding(None, Problem(loser.path, None, message), "Put the key or the file back.")


def late(parts: Sequence[CountedPart], overlaps: Sequence[Overlap]) -> Iterator[Problem]:
    files = {part.id: part for part in parts if part.file}
    for each in (each for each in overlaps if each.by_place and {each.loser, each.winner} <= files.keys()):
        loser, winner = files[each.loser], files[each.winner]
        if _is_new(loser) and winner.standing == "published" and loser.delivery < winner.delivery:
            message = f"by its name it comes before {winner.path}, which replaces {each.by_place:,} of its records."
            yield Problem(loser.path, None, message)


def staying(parts: Iterable[CountedPart]) -> dict[int, CountedPart]:
    return {part.staged_id: replace(part, id=part.staged_id) for part in parts if part.state != "leaving"}


def is_news(files: Mapping[int, CountedPart], *ids: int) -> bool:
    return all(id_ in files for id_ in ids) and any(files[id_].state == "incoming" for id_ in ids)


def _shared_ids(files: Mapping[int, CountedPart], overlaps: Iterable[Overlap]) -> Iterator[Finding]:
    """A folder of HL7's examples is nobody's data, and is loaded to try detl out."""
    for each in (each for each in overlaps if each.others):
        loser, winner, (line, other_line) = files[each.loser], files[each.winner], each.lines or (None, None)
        more = f" So it is for {each.others - 1:,} more." if each.others > 1 else ""
        message = (
            f"{winner.path} line {other_line} has another {each.input} with this id, and would replace this one.{more} "
            "Are the ids unique only within a Bundle or a server?"
        )
        mend = "Give them different ids, or load each server's files as a partner of its own."
        is_made_up = each.are_examples and size(loser) == size(winner) == 1
        yield Finding("shared-id", Problem(loser.path, line, message), mend, stops=not is_made_up)


def _unclear_order(files: Mapping[int, CountedPart], overlaps: Iterable[Overlap]) -> Iterator[Finding]:
    """Where the names do not tell which delivery is newer, and something speaks against their order."""
    for loser, winner in dict.fromkeys((each.loser, each.winner) for each in overlaps if each.by_place):
        first, second = files[loser], files[winner]
        if not _is_new(first) or first.delivery == second.delivery or file_names.is_before(first.path, second.path):
            continue
        if not _is_new(second):
            reason = "this one came later"
        elif not all(file_names.stamp(each.path).is_sure for each in (first, second)):
            reason = "the days and months in their names can be taken for each other"
        elif first.file["stat"][1] > second.file["stat"][1] + APART:
            reason = "this one was written later"
        else:
            continue
        message = f"{second.path} would replace some of its records, but {reason}. Which is the newer?"
        yield Finding("file-order", Problem(first.path, None, message), "Number them, or date them as 2024-01-31.")


def _is_new(part: CountedPart) -> bool:
    return (part.state, part.standing) == ("incoming", "new")


def _copies(table: StagedTable, files: Mapping[int, CountedPart]) -> Iterator[tuple[int, int]]:
    """A few resources may well be saved under two names, and then load once."""
    first: dict[tuple[int, str], int] = {}
    for part in sorted(files.values(), key=lambda part: file_names.is_copy(part.path)):
        original = first.setdefault((part.delivery, content_of(part.file)), part.id)
        fewest = SEVERAL if table.versioned and not file_names.is_copy(part.path) else 1
        if original != part.id and size(part) >= fewest:
            yield original, part.id


def _are_rivals(table: StagedTable, one: CountedPart, other: CountedPart, beaten: Counter[tuple[int, int]]) -> bool:
    """FHIR files may hold a day's changes, so there it takes more."""
    inputs, lost = _own_records(one, other), (beaten[one.id, other.id], beaten[other.id, one.id])
    sizes, shared = [sum(part.records.get(name, 0) for name in inputs) for part in (one, other)], sum(lost)
    if file_names.is_variant(one.path, other.path) or file_names.is_variant(other.path, one.path):
        return not table.versioned or 2 * shared > min(sizes)
    is_dated = all(file_names.stamp(each.path).date for each in (one, other))
    if not table.versioned:
        return (4 if is_dated else 2) * shared > min(sizes)
    if shared >= SEVERAL:
        return 2 * shared > max(sizes) or any(2 * count > whole for count, whole in zip(lost, sizes, strict=True))
    return 2 * shared > max(sizes) and is_dated


def _own_records(*parts: CountedPart) -> set[str]:
    """The inputs by which files are compared. Bundles repeat what they refer to."""
    inputs = {name for part in parts for name in part.records} - {OTHER_FILES}
    return inputs - _CONTEXT or inputs


def _dated_variants(files: Mapping[int, CountedPart]) -> Iterator[tuple[int, int]]:
    """Without a key, nothing shows that a row of the one is a row of the other, changed."""
    filled = [part for part in files.values() if size(part)]
    undated = {(each.delivery, file_names.bare(each.path)): each for each in filled if not file_names.series(each.path)}
    for part in (part for part in filled if file_names.stamp(part.path).date):
        if plain := undated.get((part.delivery, file_names.bare(part.path))):
            yield plain.id, part.id


def _equal_rows(run: Run, table: StagedTable, files: Mapping[int, CountedPart]) -> Iterator[Overlap]:
    filled = [part for part in files.values() if size(part)]
    sizes, new = (
        Counter(part.delivery for part in filled),
        {part.delivery for part in filled if part.state == "incoming"},
    )
    if among := [part for part in filled if sizes[part.delivery] > 1 and part.delivery in new]:
        query = template(
            "stage/equal_rows",
            rows=run.own(table.name),
            parts=PARTS,
            columns=idents(table.columns),
            among=f"_record >> 32 IN (SELECT unnest(ARRAY{[part.id for part in among]}))",
            step=max(min(map(size, among)) // _SAMPLE, 1),
        )
        yield from (Overlap(table.input, *row) for row in run.db.all(query))


def size(part: CountedPart) -> int:
    return sum(count for name, count in part.records.items() if name != OTHER_FILES)
