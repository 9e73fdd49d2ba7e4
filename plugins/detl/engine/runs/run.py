"""A run, as each step gets it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from detl.cdm.tables import Table
from detl.db.session import Db
from detl.db.sql import ident
from detl.engine.runs.file_labels import Folder, Labels
from detl.errors import DetlError, Problem
from detl.model.partner_tables import partner_schema, scratch_cdm
from detl.model.windows import Window, no_window
from detl.project.partner import Partner
from detl.project.settings import Settings
from detl.state.given import SCHEMA, SUFFIX
from detl.state.ledger import Ledger, Severity
from detl.state.partner_state import PartnerState
from detl.state.runs import Progress, Runs


@dataclass(frozen=True)
class Run:
    db: Db
    settings: Settings
    partner: Partner
    id: int
    window: Window
    folder: Folder = field(default_factory=Folder, compare=False)
    # The CDM's tables, as this step has seen them in the catalog, and the names that it has not found there.
    known_tables: dict[str, Table] = field(default_factory=dict, init=False, compare=False)
    unknown_tables: set[str] = field(default_factory=set, compare=False)

    @cached_property
    def state(self) -> PartnerState:
        return PartnerState(self.db, self.partner.name)

    @property
    def progress(self) -> Progress:
        return Progress(self.db, self.id)

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.db, self.id)

    @property
    def is_scratch(self) -> bool:
        return self.partner.is_scratch

    @property
    def schema(self) -> str:
        return partner_schema(self.partner.name)

    @property
    def cdm_schema(self) -> str:
        """Where this run writes its clinical rows."""
        return scratch_cdm(self.partner.name) if self.is_scratch else self.settings.cdm_schema

    @property
    def given_schema(self) -> str:
        return self.cdm_schema if self.is_scratch else SCHEMA

    def own(self, table: str) -> str:
        return ident(self.schema, table)

    def cdm(self, table: str) -> str:
        return ident(self.cdm_schema, table)

    def given(self, table: str) -> str:
        """What the partners give of a CDM table that linked patients share."""
        return ident(self.given_schema, table + SUFFIX)

    def real(self, table: str) -> str:
        """A table of the real CDM, which also has the vocabulary."""
        return ident(self.settings.cdm_schema, table)

    def labels(self) -> Labels:
        return Labels.of(self.db, self.partner.name, self.folder)

    def report(self, severity: Severity, problems: Iterable[Problem]) -> None:
        """Into the ledger, without the names of files that may be a patient's."""
        if found := list(problems):
            self.ledger.add_problems(severity, self.labels().problems(found))


def find_run(db: Db, settings: Settings, partner: Partner, name: str) -> Run:
    if not (found := Runs(db, partner.name).named(name)):
        raise DetlError("This warehouse has no record of this run's start. Clear the whole run, or trigger a new one.")
    return Run(db, settings, partner, *found)


def onlooker(db: Db, settings: Settings, partner: Partner) -> Run:
    """Stands for a run where a partner's tables are only looked at. It is in no ledger and holds no lease."""
    return Run(db, settings, partner, 0, no_window("none"))
