"""Adding a partner for a folder of the project's data, and a file to a partner's layout."""

from pathlib import Path

import yaml

from detl.authoring.drafting.layout_draft import layout_rows, survey_folder
from detl.authoring.drafting.scaffold import check_name, scaffold
from detl.authoring.editing.partner_file import own_set
from detl.authoring.editing.sheets import Sheet
from detl.engine.runs.file_labels import Labels, numbered
from detl.engine.stage.delivery_checks import UNMATCHED
from detl.errors import DetlError, UsageError
from detl.files.rewriting import csv_line, replacing
from detl.files.tabular import heading, is_workbook
from detl.pipeline.setup import Setup
from detl.project.folder import Project
from detl.rules.sheets.ruleset import RuleSheet, load_rule_set, sheets_in
from detl.sources.tables.csv_files import CsvFiles


def data_folders(project: Project) -> dict[str, Path]:
    """Those in data/. A link that leads out of it is none of them."""
    data = project.home / "data"
    found = (path for path in sorted(data.glob("[!.]*")) if path.is_dir() and path.resolve().parent == data.resolve())
    return {f"data/{path.name}": path for path in found}


def add_partner(project: Project, name: str, folder: str, rules: str, encoding: str) -> None:
    """Without `rules`, they are drafted."""
    if not (path := data_folders(project).get(folder)):
        raise UsageError("Choose one of the folders in the project's data/.")
    if not rules:
        scaffold(project, path, name, encoding)
        return
    check_name(project, name)
    source = {"type": "csv" if load_rule_set(project.home, rules).layout else "fhir-files", "path": folder}
    settings = yaml.safe_dump({"source": source, "rules": rules, "schedule": None}, sort_keys=False, allow_unicode=True)
    with (project.home / "include" / "partners" / f"{name}.yaml").open("x", encoding="utf-8") as file:
        file.write(settings)


def undeclared_files(setup: Setup) -> dict[str, str]:
    """Those that no table reads, by the names under which they may be shown."""
    if not isinstance(source := setup.source, CsvFiles):
        return {}
    labels = Labels(numbered(source.listing))
    return {labels.text(name): name for name, why in source.other_files().items() if why == UNMATCHED}


def declare_file(setup: Setup, shown: str) -> tuple[str, int]:
    """Adds a drafted table to the layout. Returns that sheet's label, and the table's first line."""
    source, layout = setup.source, setup.plan.names.rule_set.layout
    if not (isinstance(source, CsvFiles) and (file := undeclared_files(setup).get(shown))):
        raise UsageError("The partner's folder has no such file that no table reads.")
    survey = survey_folder(source.folder, source.settings.encoding, [file])
    header, *rows = ([str(cell) for cell in row] for row in layout_rows(survey))
    if (table := survey.tables[0].name) in layout:
        raise DetlError(f"The layout has a table {table} already. To read this file as that, give it a file_pattern.")
    marked = {column.name for each in layout.values() for column in each.columns if column.identifier}
    for row in (row for row in rows if row[header.index("column")] in marked):
        row[header.index("identifier")] = "yes"
    folder = own_set(setup.project, setup.partner)
    path = next(iter(sheets_in(folder, "layout")), folder / "layout.csv")
    if is_workbook(path):
        raise DetlError(f"detl does not write workbooks. Add the table to {folder.name}/{path.name} in a spreadsheet.")
    if not path.exists():
        path.write_text(csv_line(header, ",") + "\n", encoding="utf-8")
    sheet = Sheet(RuleSheet(path, f"{folder.name}/{path.name}", False, "layout"))
    used = [name for index, name in enumerate(header) if any(row[index] for row in rows)]
    lacking = [name for name in used if heading(name) not in map(heading, sheet.rows[0])]
    names = [heading(name) for name in (*sheet.rows[0], *lacking)]
    added = [[dict(zip(map(heading, header), row, strict=True)).get(name, "") for name in names] for row in rows]
    written = sheet.written([[*sheet.rows[0], *lacking], *sheet.rows[1:], *added])
    with replacing(path) as draft:
        draft.write_bytes(written.content)
    return sheet.file.label, written.lines[len(sheet.rows)]
