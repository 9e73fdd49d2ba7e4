"""A partner's rules with one sheet as it is being edited: checking that draft, and saving it."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from detl.authoring.checking.check import check
from detl.authoring.editing.amending import store_changes
from detl.authoring.editing.merging import Rows, latest_base, merged
from detl.authoring.editing.sheets import Sheet, Written
from detl.db.session import Db
from detl.errors import DetlError, EditedMeanwhile, Problem, Refused
from detl.files.rewriting import is_writable, replacing
from detl.files.tabular import is_workbook
from detl.pipeline.setup import Setup
from detl.project.folder import Project
from detl.rules.sheets.ruleset import RuleSheet, extended_sets, is_built_in, rule_set_folder

SAVING_IS_OFF = "Saving is off. To turn it on, put `web_saving: true` into detl.yaml."


@contextmanager
def with_draft(setup: Setup, file: RuleSheet, written: Written) -> Iterator[Setup]:
    with tempfile.TemporaryDirectory(prefix="detl-draft-") as folder:
        (draft := Path(folder) / "rules.csv").write_bytes(written.content)
        yield replace(setup, drafts={file.path: draft})


def users_of(setup: Setup, file: RuleSheet) -> Iterator[str]:
    """The partners whose rules change when the sheet is saved."""
    return users_of_set(setup, "" if file.is_built_in else file.label.partition("/")[0])


def users_of_set(setup: Setup, changed: str = "") -> Iterator[str]:
    """By default of the partner's own, which may be yet to be made. A partner with a faulty file does not run."""
    project = setup.project
    if not changed and is_built_in(project.home, rule_set_folder(project.home, setup.partner.rules)):
        yield setup.partner.name
        return
    for name in project.partner_names():
        with suppress(DetlError):
            if (changed or setup.partner.rules) in extended_sets(project.home, project.partner(name).rules):
                yield name


def why_not_saved(project: Project, file: RuleSheet) -> str | None:
    if file.is_built_in and file.kind != "rules":
        return "This sheet is built in. To use your changes, put the changed rows into a set that extends this one."
    if is_workbook(file.path):
        return "detl does not write workbooks. Put the download in this one's place."
    if not project.settings.web_saving:
        return SAVING_IS_OFF
    place = project.home / "include" / "rules" if file.is_built_in else file.path
    return None if is_writable(place) else "The rule set's folder is read-only here."


@dataclass(frozen=True)
class Edited:
    """A sheet's rows in an editor."""

    rows: Rows
    version: str  # of the file that they were made from
    bases: Sequence[Rows] = ()  # that file's rows, then any that were sent since and may have been saved

    def onto(self, sheet: Sheet) -> Rows | None:
        """With what others have saved meanwhile. None if that clashes."""
        if sheet.version == self.version or sheet.rows == self.rows:
            return self.rows
        return merged(latest_base(self.bases, sheet.rows), self.rows, sheet.rows) if self.bases else None


def save(setup: Setup, db: Db, file: RuleSheet, edited: Edited) -> str:
    """Only if no partner gets a new fault. Returns the label of the sheet that has the changes."""
    if reason := why_not_saved(setup.project, file):
        raise DetlError(reason)
    with db.locked("sheets"):
        if (rows := edited.onto(sheet := Sheet(file))) is None:
            raise EditedMeanwhile(
                f"Someone else has changed the same rows of {file.label} since you opened it, so nothing was saved. "
                "Download your version to keep it, then reload."
            )
        written = sheet.written(rows)
        for name in users_of(setup, file):
            _refuse_new_faults(replace(setup, partner=setup.project.partner(name)), db, file, written)
        if file.is_built_in:
            with with_draft(setup, file, written) as draft:
                return store_changes(setup, file, draft.drafts[file.path])
        with replacing(file.path) as path:
            path.write_bytes(written.content)
            if Sheet(file).version != sheet.version:  # in a spreadsheet, which takes no lock
                raise EditedMeanwhile(f"{file.label} was changed just now, so nothing was saved. Save again.")
    return file.label


def _refuse_new_faults(setup: Setup, db: Db, file: RuleSheet, written: Written) -> None:
    def faults(of: Setup) -> dict[Problem, Problem]:
        return {replace(each, line=None): each for each in check(of, db, is_trusted=False).problems}

    with with_draft(setup, file, written) as draft:
        after = faults(draft)
    before = faults(setup) if after else {}
    if new := [problem for fault, problem in after.items() if fault not in before]:
        raise Refused(new, f"This would break the rules of {setup.partner.name}, so nothing was saved.")
