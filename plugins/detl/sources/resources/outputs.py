"""The rows that a view has given, until they are stored."""

from collections.abc import Mapping
from typing import Any

from detl.engine.extract.part_writer import PartWriter
from detl.fhir.definition import read_definition
from detl.fhir.references import Keys
from detl.fhir.views import compile_view
from detl.model.feeds import StagedTable
from detl.sources.resources.cells import Convert, row_writer

OWN = ("_id", "_updated", "_version", "_origin", "_record", "_line")  # with which each row ends


class Output:
    def __init__(self, table: StagedTable, definition: Any, keys: Keys, converters: Mapping[str, Convert]) -> None:
        self.table, self.view = table, read_definition(definition)
        self.rows_of = compile_view(definition, keys=keys).rows
        self.has_keys = "_keys" in table.columns
        # The view's own, `_keys` if it has them, and `_modifiers`.
        self.columns = [name for name in table.columns if name not in OWN]
        self.converts = [converters[table.columns[name]] for name in self.columns]
        self.text_of = row_writer(self.converts)
        self.rows: list[str] = []
        # A version without rows must still replace the one before it. Each says why it has none.
        self.gone: list[str] = []

    def flush(self, writer: PartWriter) -> None:
        writer.write(self.table, (*self.columns, *OWN), self.rows)
        writer.write(self.table, ("_gone", *OWN), self.gone)
        self.clear()

    def clear(self) -> None:
        self.rows.clear()
        self.gone.clear()
