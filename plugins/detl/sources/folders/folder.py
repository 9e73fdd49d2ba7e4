"""A folder of files as parts: which are new, which are known, and which have gone."""

import os
import re
import time
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from detl.db.sql import fingerprint
from detl.engine.extract.intake import Intake, noted
from detl.engine.runs.run import Run
from detl.engine.stage.rivals import APART
from detl.engine.stage.staging import is_staged
from detl.errors import DetlError
from detl.files import file_names
from detl.model.feeds import Feed
from detl.project.source_settings import FolderSettings
from detl.sources.base import Source
from detl.sources.folders import assigning
from detl.sources.folders.inbox import Inbox
from detl.sources.folders.known_files import all_facts, is_usable, stored
from detl.sources.folders.pieces import NewFile, Reader, stat
from detl.state.parts import Part

IGNORED = "`source.ignore` names this file, so it is not read."
OLDER = "a newer file counts in its place, so it is not read."
_QUIET = 2 * 10**9  # nanoseconds
_PART = re.compile(r"part[-_ ]?\d+", re.IGNORECASE)


class FolderSource(Source):
    settings: FolderSettings

    @abstractmethod
    def feed_of(self, name: str, path: Path) -> str | None:
        """The feed that a file belongs to."""

    @abstractmethod
    def kind_of(self, name: str, path: Path) -> str:
        """What the files have in common of which the newest counts."""

    @abstractmethod
    def reader(self, run: Run, feed: Feed) -> Reader: ...

    def amended(self, intake: Intake, file: NewFile, staged: Part) -> bool:
        """Whether it could store just what differs from the staged file that it replaces."""
        return False

    def files(self, feed: Feed) -> Mapping[str, Path]:
        return self._newest(
            {name: path for name, path in self.listed().items() if self.feed_of(name, path) == feed.name}
        )

    def listed(self) -> dict[str, Path]:
        """Without those that are to be ignored."""
        return {name: path for name, path in list_files(self.folder).items() if not self._is_ignored(name)}

    def file_names(self) -> list[str]:
        with suppress(DetlError):  # whoever reads the folder says so
            return list(list_files(self.folder))
        return []

    def other_files(self) -> dict[str, str]:
        if not (self.settings.ignore or self.settings.newest_only):
            return {}
        listed = self.listed()
        matched = {name: path for name, path in listed.items() if self.feed_of(name, path)}
        ignored = (name for name in list_files(self.folder) if name not in listed)
        return dict.fromkeys(ignored, IGNORED) | dict.fromkeys(sorted({*matched} - {*self._newest(matched)}), OLDER)

    def extract(self, intake: Intake) -> None:
        files, reader = self.files(intake.feed), self.reader(intake.run, intake.feed)
        if self.settings.is_snapshot:
            self._read_snapshot(intake, files, reader)
        else:
            Inbox(intake, files, reader, self.listed).read()

    def has_changed(self, run: Run, feed: Feed) -> bool:
        try:
            listing = fingerprint({name: stat(path) for name, path in self.files(feed).items()})
        except OSError:
            return True
        return bool(listing != noted(run, feed, "listing"))

    def outlook(self) -> object:
        """None while a file may still be written."""
        with suppress(OSError):
            stats = {name: stat(path) for name, path in self.listed().items()}
            if not any(0 <= time.time_ns() - changed < _QUIET for *_, changed in stats.values()):
                return fingerprint(stats)
        return None

    def read_assigned(self, run: Run, feed: Feed, task: int) -> None:
        assigning.read(run, feed, task, self.reader(run, feed), self.files(feed))

    def probe(self) -> str:
        files = [path for feed in self.feeds.values() for path in self.files(feed).values()]
        if closed := [path for path in files if not os.access(path, os.R_OK)]:
            raise DetlError(f"{len(closed):,} of the files in {self.folder} cannot be read. Check their permissions.")
        if not files and self.settings.is_snapshot:
            raise DetlError(f"{self.folder} holds no file for the rule set {self.partner.rules}. Check `source.path`.")
        return f"files in {self.folder}: {len(files):,}"

    def _read_snapshot(self, intake: Intake, files: Mapping[str, Path], reader: Reader) -> None:
        """The files are the whole truth."""
        run, feed, parts, kept, new = intake.run, intake.feed, intake.parts(), set(), []
        # A file that has counted as appended may have lost records to later ones.
        usable = [part for part in parts if not part.delivery and is_usable(intake, part, reader.checks)]
        amendable = {part.path: part for part in usable if part.is_staged and part.recipe == feed.recipe_id}
        if not is_staged(run, feed):
            amendable.clear()
        if len(files) == sum(part.is_staged for part in parts) == 1:  # then the name may change, as with a date in it
            amendable = {name: part for name in files for part in amendable.values()}
        # An incoming part that amends is of no use without the staged one.
        known = {part.path: part for part in usable if part.is_staged or not part.amends or part.path in amendable}
        shared = {each.path for each in run.state.assignments.all(feed)}
        for name, facts in all_facts(intake, files, known, reader.checks).items():
            file = NewFile(name, files[name], facts)
            if name in known and known[name].file["sha256"] == facts["sha256"]:
                intake.note_file(known[name], facts)
                kept.add(known[name].id)
            elif name in shared or name not in amendable or not self.amended(intake, file, amendable[name]):
                new.append(file)
        if stored(intake, reader, new):
            intake.discard([part for part in parts if not part.is_staged and part.id not in kept])
            intake.finish([part for part in parts if part.is_staged and part.id not in kept])

    def _is_ignored(self, name: str) -> bool:
        """A pattern stands for a file's name, its path, or a folder that it is in."""
        if not self.settings.ignore:
            return False
        path = PurePosixPath(name.lower())
        texts = (*path.parts, *map(str, (path, *path.parents[:-1])))
        patterns = (each.lower().strip("/") for each in self.settings.ignore)
        return any(text == pattern or fnmatchcase(text, pattern) for pattern in patterns for text in texts)

    def _newest(self, files: Mapping[str, Path]) -> Mapping[str, Path]:
        if not self.settings.newest_only:
            return files
        kinds: dict[str, dict[str, Path]] = {}
        for name, path in files.items():
            kinds.setdefault(self.kind_of(name, path), {})[name] = path
        return {name: files[name] for name in sorted(name for rivals in kinds.values() for name in _last(rivals))}


def _last(files: Mapping[str, Path]) -> Iterable[str]:
    """The files of the last date, else of the last numbered folder, else with the last number or the last change."""
    folders = {name: str(PurePosixPath(name).parent) for name in files}
    if any(file_names.stamp(name).date for name in files):
        places = _dates(files, folders)
    elif len({*folders.values()}) > 1 and any(map(file_names.series, folders.values())):
        places = {name: (file_names.series(folder) or ("", ""))[1] for name, folder in folders.items()}
    elif any(map(file_names.series, files)):
        places = {name: (file_names.series(_PART.sub("", name)) or ("", ""))[1] for name in files}
    else:
        places = {name: f"{_changed(path):020}" for name, path in files.items()}
    last = max(places.values())
    newest = [name for name in files if places[name] == last]
    # A name without a number may be the older one, or the current one beside an archive.
    for name in (name for name in files if last and not places[name]):
        ahead = _changed(files[name]) - _changed(files[newest[0]])
        if ahead > (APART if folders[name] == folders[newest[0]] else -APART):
            raise DetlError(
                f"Either {name} or {newest[0]} is the newest. Date both, or list one under `source.ignore`."
            )
    return newest


def _changed(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


def _dates(names: Iterable[str], folders: Mapping[str, str]) -> dict[str, str]:
    """A folder's date goes before its files'. The newest must be the same whether days or months come first."""
    readings = [
        {name: file_names.stamp(folders[name], each).date or file_names.stamp(name, each).date for name in names}
        for each in file_names.CONVENTIONS
    ]
    if len(newest := sorted({max(dates, key=dates.__getitem__) for dates in readings})) > 1:
        raise DetlError(
            f"Either {newest[0]} or {newest[1]} is the newest, as their dates can be read in more than one way. "
            "Write the dates in their names as 2024-01-31."
        )
    return readings[0]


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


def _is_data(name: str) -> bool:
    return not name.startswith((".", "~$", "__MACOSX"))
