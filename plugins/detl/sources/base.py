"""What every kind of source has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from detl.db.connections import Connections
from detl.db.session import Db
from detl.engine.extract.intake import Intake
from detl.engine.runs.file_labels import Folder
from detl.engine.runs.run import Run
from detl.model.feeds import Feed, StagedTable
from detl.project.partner import Partner
from detl.project.source_settings import FolderSettings
from detl.rules.sheets.ruleset import RuleSet
from detl.sources.values import Converted


@dataclass(frozen=True)
class Source(ABC):
    """Making one, and asking for its feeds, opens nothing."""

    has_windows: ClassVar[bool] = False  # it is asked for a span of time. Of files, whatever is new is read

    home: Path
    partner: Partner
    rule_set: RuleSet
    connections: Connections

    def __post_init__(self) -> None:  # noqa: B027
        """Refuses settings that do not fit the rule set."""

    @cached_property
    def settings(self) -> Any:
        """A subclass declares their class."""
        return self.partner.source

    @property
    @abstractmethod
    def feeds(self) -> Mapping[str, Feed]: ...

    @abstractmethod
    def extract(self, intake: Intake) -> None:
        """Read the intake's feed, and finish it."""

    @abstractmethod
    def probe(self) -> str:
        """Raises what would keep a run from reading the source. Else says in a few words what is there."""

    def has_changed(self, run: Run, feed: Feed) -> bool:
        """Whether it shows cheaply that the feed is no longer as it was read."""
        return False

    def outlook(self) -> object:
        """A value that is cheap to get and changes when there is something to read. None if only a run can tell."""
        return None

    def can_replay(self, db: Db) -> bool:
        """Whether it still has all that was read from it."""
        return not self.partner.source.is_appended

    def keeps_beaten(self, feed: Feed) -> bool:
        """Whether a published part can leave alone, and so bring back the versions that it beat."""
        return self.partner.source.is_snapshot

    def read_assigned(self, run: Run, feed: Feed, task: int) -> None:  # noqa: B027
        """Only a source that assigns pieces to other tasks has anything to do."""

    @property
    def types(self) -> list[str]:
        """The tables or resource types that a run can be limited to."""
        return list(self.feeds)

    def feeds_for(self, types: tuple[str, ...]) -> list[str]:
        return [name for name in self.feeds if name in types or not types]

    @property
    def overlap(self) -> timedelta:
        """By how much a span begins before the watermark."""
        return timedelta(0)

    def clock(self) -> datetime:
        return datetime.now(UTC)

    @abstractmethod
    def converted(self, table: StagedTable, column: str, cells: Sequence[str]) -> Converted:
        """Text as it would be staged if this column were read with it."""

    @property
    def folder(self) -> Path:
        return self.home / Path(self.partner.source.of(FolderSettings).path or "").expanduser()

    def tables_of(self, input_name: str) -> list[str]:
        """The staging tables that an input goes to."""
        return [input_name]

    @property
    def listing(self) -> Folder:
        return Folder(self.file_names, self.rule_set.layout if self.partner.source.gives_tables else ())

    def file_names(self) -> list[str]:
        """Of all that its folder holds."""
        return []

    def other_keys(self, db: Db) -> Callable[[str], list[str]]:
        """The keys, beside itself, that a text on an opt-out list may stand for."""
        return lambda _: []

    def other_files(self) -> dict[str, str]:
        """Those that are not read, each with why."""
        return {}


def open_source(home: Path, partner: Partner, rule_set: RuleSet, connections: Connections) -> Source:
    source: Source = partner.source.source_class()(home, partner, rule_set, connections)
    return source
