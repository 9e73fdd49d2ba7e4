"""A folder of files as parts: which are new, which are known, and which have gone."""

import hashlib
import os
from abc import abstractmethod
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from detl import limits
from detl.errors import DetlError
from detl.sources import shares
from detl.sources.base import Source
from detl.sources.pieces import NewFile, Reader, read_files, stat, unreadable
from detl.sql import fingerprint
from detl.warehouse import slices
from detl.warehouse.intake import Intake, Part, noted
from detl.warehouse.model import Feed
from detl.warehouse.runs import Run


class FolderSource(Source):
    @abstractmethod
    def files(self, feed: Feed) -> Mapping[str, Path]: ...

    @abstractmethod
    def reader(self, run: Run, feed: Feed) -> Reader: ...

    def extract(self, intake: Intake) -> None:
        read = _read_snapshot if self.is_snapshot else _read_deliveries
        read(intake, self.files(intake.feed), self.reader(intake.run, intake.feed))

    def has_changed(self, run: Run, feed: Feed) -> bool:
        try:
            listing = fingerprint({name: stat(path) for name, path in self.files(feed).items()})
        except OSError:
            return True
        return bool(listing != noted(run, feed, "listing"))

    def read_share(self, run: Run, feed: Feed, share: int) -> None:
        shares.read(run, feed, share, self.reader(run, feed), self.files(feed))

    def probe(self) -> str:
        files = [path for feed in self.feeds.values() for path in self.files(feed).values()]
        if closed := [path for path in files if not os.access(path, os.R_OK)]:
            raise DetlError(f"{closed[0]} cannot be read. Check its permissions.")
        if not files and self.is_snapshot:
            raise DetlError(f"{self.folder} holds no file for the rule set {self.partner.rules}. Check `source.path`.")
        return f"files in {self.folder}: {len(files):,}"


def list_files(root: Path) -> dict[str, Path]:
    """By path within the folder. A folder that cannot be read must not look like an empty one."""

    def refuse(error: OSError) -> None:
        raise DetlError(f"The folder {error.filename} cannot be read: {error.strerror}. Check `source.path`.")

    if root.is_file():
        return {root.name: root}
    files, seen = {}, set()
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        is_loop = Path(folder).resolve() in seen
        seen.add(Path(folder).resolve())
        folders[:] = [] if is_loop else sorted(filter(_is_data, folders))
        for path in () if is_loop else (Path(folder, name) for name in names if _is_data(name)):
            files[path.relative_to(root).as_posix().encode(errors="backslashreplace").decode()] = path
    return dict(sorted(files.items()))


def _read_snapshot(intake: Intake, files: Mapping[str, Path], reader: Reader) -> None:
    """The files are the whole truth."""
    parts, kept, new = intake.parts(), set(), []
    usable = {part.path: part for part in parts if _is_usable(intake, part, reader.checks)}
    for name, facts in _all_facts(intake, files, usable, reader.checks).items():
        known = usable.get(name)
        if known and known.file["sha256"] == facts["sha256"]:
            intake.note_file(known, facts)
            kept.add(known.id)
        else:
            new.append(NewFile(name, files[name], 0, facts))
    if not _stored(intake, reader, new):
        return
    intake.discard([part for part in parts if not part.is_staged and part.id not in kept])
    intake.finish([part for part in parts if part.is_staged and part.id not in kept])


def _read_deliveries(intake: Intake, files: Mapping[str, Path], reader: Reader) -> None:
    """New files add to what was loaded. A sub-folder is one delivery, and so is each file outside of one."""
    parts = intake.parts()
    staged = [part for part in parts if part.is_staged]
    latest = {part.path: part for part in staged}
    waiting = {part.path: part for part in parts if not part.is_staged and _is_usable(intake, part, reader.checks)}
    facts = _all_facts(intake, files, latest | waiting, reader.checks)
    loaded = _loaded(facts, staged)
    present = {part.id for part in loaded.values()}
    if intake.is_outdated and (gone := [part.path for part in staged if part.id not in present]):
        raise DetlError(
            f"The layout, views or settings for {intake.feed.name} have changed, so its files must be read again, but "
            f"{len(gone):,} that were loaded are gone, such as {gone[0]}. Put them back, or undo the change."
        )
    groups = dict.fromkeys(name.partition("/")[0] for name in files if name not in loaded)
    numbers = {group: number for number, group in enumerate(groups, max((p.delivery for p in staged), default=0) + 1)}
    kept, leaving, new = set(), [], []
    for name, path in files.items():
        known, fresh = loaded.get(name), waiting.get(name)
        if known and _is_usable(intake, known, reader.checks):
            intake.note_file(known, facts[name])
            continue
        leaving += [known] if known else []
        delivery = known.delivery if known else numbers[name.partition("/")[0]]
        if fresh and (fresh.file["sha256"], fresh.delivery) == (facts[name]["sha256"], delivery):
            kept.add(fresh.id)
        else:
            new.append(NewFile(name, path, delivery, facts[name]))
    if not _stored(intake, reader, new):
        return
    for part in staged:
        if part.id not in present:
            intake.note_file(part, {**part.file, "removed": True})
    intake.discard([part for part in parts if not part.is_staged and part.id not in kept])
    intake.finish(leaving)


def _stored(intake: Intake, reader: Reader, new: list[NewFile]) -> bool:
    """False if they are left to other tasks."""
    new = shares.assemble(intake, reader, new)
    if shares.plan(intake, reader, new):
        return False
    read_files(intake, reader, new)
    return True


def _loaded(facts: Mapping[str, Mapping[str, Any]], staged: list[Part]) -> dict[str, Part]:
    """The files that are loaded already: where they were, or moved to an archive with their time of change."""
    latest = {part.path: part for part in staged}
    found = {
        name: part
        for name, part in latest.items()
        if name in facts and part.file["sha256"] == facts[name]["sha256"] and not part.file.get("removed")
    }
    taken = {part.id for part in found.values()}
    moved = {(part.file["sha256"], part.file["stat"][1]): part for part in staged if part.id not in taken}
    for name, file in facts.items():
        if name not in found and (part := moved.pop((file["sha256"], file["stat"][1]), None)):
            found[name] = part
    return found


def _is_data(name: str) -> bool:
    return not name.startswith((".", "~$", "__MACOSX"))


def _is_usable(intake: Intake, part: Part, checks: str) -> bool:
    """A bulk run trusts nothing that an earlier one read."""
    is_stale = intake.run.window.mode == "bulk" and part.run != intake.run.id
    return part.file.get("checks") == checks and not (is_stale or (part.is_staged and intake.is_outdated))


def _all_facts(
    intake: Intake, files: Mapping[str, Path], known: Mapping[str, Part], checks: str
) -> dict[str, dict[str, Any]]:
    seen = {name: part.file for name, part in known.items()}
    seen |= {each.path: each.file for each in slices.planned(intake.run, intake.feed)}
    with ThreadPoolExecutor(intake.run.settings.worker_count) as pool:
        found = pool.map(_facts, files.values(), map(seen.get, files))
        facts = {name: {**each, "checks": checks} for name, each in zip(files, found, strict=True)}
    intake.cursor["listing"] = fingerprint({name: each["stat"] for name, each in facts.items()})
    return facts


def _facts(path: Path, known: Mapping[str, Any] | None) -> dict[str, Any]:
    try:
        current = stat(path)
        if known and known["stat"] == current:
            return {"stat": current, "size": known.get("size", current[0]), "sha256": known["sha256"]}
        if not path.is_file():
            raise DetlError(f"{path} is not a regular file. Move it out of the source folder.")
        size = limits.checked_size(path)
        with path.open("rb") as file:
            return {"stat": current, "size": size, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    except OSError as error:
        raise unreadable(path, error) from None
