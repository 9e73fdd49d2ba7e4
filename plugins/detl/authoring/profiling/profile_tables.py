"""Profiling files and queries, cell by cell as they are delivered: also those that a run would refuse."""

from collections.abc import Iterator, Sequence
from itertools import islice

from detl.authoring.drafting.survey import is_data
from detl.authoring.drafting.tally import Tally, batches, columns_of
from detl.authoring.profiling.profile import ColumnSeen, Seen, TableSeen, described
from detl.errors import Problem, Unreadable
from detl.files.tabular import Row, heading
from detl.project.source_settings import TableSettings
from detl.rules.analysis.usage import SourceColumn, usages
from detl.rules.sheets import wording
from detl.rules.sheets.layout import LayoutColumn, LayoutTable
from detl.rules.sheets.lookalikes import is_identifying
from detl.rules.sheets.sheet import sql_name
from detl.rules.sql.names import Names
from detl.sources.tables.table_source import TableSource


def profile_tables(source: TableSource, names: Names, limit: int | None) -> Seen:
    seen, patients = Seen(), _patient_columns(names)
    for name in source.feeds:
        reader = _TableReader(source.rule_set.layout[name], names, patients)
        for file, rows in source.inputs(name):
            try:
                reader.read(rows, limit)
            except Unreadable as error:
                seen.problems.append(str(Problem(file, error.line, str(error))))
        if reader.has_wide_rows:
            seen.problems.append(f"{name}: rows with more cells than the header are left out.")
        seen.tables[name] = described(reader.table, names.partner.source, names.settings.small_cell_count)
    seen.problems += [f"{file}: {why}" for file, why in source.other_files().items()]
    return seen


def _patient_columns(names: Names) -> list[SourceColumn]:
    """The columns that say whose a record is: by the rules, then by the layout's references, then by their names."""
    found: list[SourceColumn] = []
    for each in usages(names):
        keys = [each.key] if each.target == "person" else [f.sources for f in each.fields if f.column == "person_id"]
        found += [source for key in keys for source in key]
    columns = [(table.name, column) for table in names.rule_set.layout.values() for column in table.columns]
    found += [(table, column.name) for table, column in columns if column.references in found]
    return found + [(table, column.name) for table, column in columns if wording.says(column.name, wording.PATIENT_ID)]


class _TableReader:
    def __init__(self, layout: LayoutTable, names: Names, patients: Sequence[SourceColumn]) -> None:
        self.layout, self._source = layout, names.partner.source.of(TableSettings)
        self._small = names.settings.small_cell_count
        self._patients = [column for table, column in patients if table == layout.name]
        self._of_patients, self._keys = dict(patients), [each for each in layout.columns if each.key]
        self.table = TableSeen(has_patients=bool(self._patients))
        self.has_wide_rows = False

    def read(self, rows: Iterator[Row], limit: int | None) -> None:
        line, header = next(rows)
        declared = {name: column for column in self.layout.columns for name in column.headings}
        if 2 * sum(heading(cell) in declared for cell in header) < min(len(header), len(self.layout.columns)):
            raise Unreadable("this line names too few of the layout's columns. Is the header missing?", line)
        places = {}
        for index, cell in enumerate(header):
            column = declared.get(heading(cell))
            name = column.name if column else f"column {index + 1}" if is_data(cell) else sql_name(cell)[:60]
            if name and name not in places:
                places[name] = index
                self.table.columns.setdefault(name, self._column(column))
        missing = set(self._source.missing)
        for batch in batches(islice(rows, limit and limit - self.table.rows)):
            # With a cell too many, a name may stand in the column of a code.
            fitted = [cells for _, cells in batch if not "".join(cells[len(header) :]).strip()]
            columns = columns_of(fitted, len(header)) or [[]] * len(header)
            if missing:
                columns = [["" if cell in missing else cell for cell in column] for column in columns]
            patients = next((columns[places[name]] for name in self._patients if name in places), None)
            self.table.rows += len(fitted)
            self.has_wide_rows |= len(fitted) < len(batch)
            for name, index in places.items():
                seen = self.table.columns[name]
                seen.tally.add(columns[index], patients)
                seen.records = seen.tally.filled

    def _column(self, column: LayoutColumn | None) -> ColumnSeen:
        withheld = self._withheld(column) if column else "not in the layout"
        formats = filter(None, [self._source.date_format])
        tally = Tally(formats, keeps_values=not withheld, patients=self._small + 1)
        return ColumnSeen(tally, withheld, column.type if column else None)

    def _withheld(self, column: LayoutColumn) -> str:
        if column.identifier or column.name in self._patients or (column.unstated and is_identifying(column.name)):
            return "identifier"
        if column.type in ("date", "timestamp") or wording.says(column.name, wording.BIRTH, r"date\b|\bdt\b"):
            return "dates"
        is_code = wording.says(column.name, wording.CODE, wording.LABEL, wording.UNIT, "type|status|flag")
        is_key = (column.key and len(self._keys) == 1) or (
            column.references and column.references[0] in self._of_patients
        )
        if not is_code and (is_key or wording.says(column.name, wording.VISIT_ID)):
            return "key"
        if column.type == "decimal":
            return "numbers"
        if not is_code and wording.says(column.name, wording.FREE_TEXT):
            return "numbers" if column.type == "integer" else "free text"
        return ""
