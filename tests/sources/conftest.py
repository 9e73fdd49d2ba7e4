import pytest

from detl.engine.extract.part_writer import PartWriter, Recording
from detl.project.partner import Partner
from detl.rules.sheets.layout import read_layout
from detl.rules.sheets.ruleset import RuleSet
from detl.sources.tables.csv_files import CsvFiles

LAYOUT = """table,column,type,length,precision,scale,required,optional,also_named
visits,id,integer,,,,yes,,
visits,name,varchar,12,,,,,Größe
visits,day,date,,,,,,
visits,cost,decimal,,6,2,,,
visits,seen_at,timestamp,,,,,yes,
visits,units,integer,,,,,yes,
visits,urgent,boolean,,,,,yes,
"""


class Collector(PartWriter):
    def __init__(self):
        super().__init__(0)
        self.rows, self.gone = [], []

    def store(self, rows):
        kept = [index for index, name in enumerate(rows.columns) if not name.startswith("_")]
        lines = (line.split("\t") for line in rows.text.decode().split("\n"))
        (self.gone if "_gone" in rows.columns else self.rows).extend(tuple(line[i] for i in kept) for line in lines)

    @property
    def places(self):
        return [problem[:3] for problem in self.problems]


@pytest.fixture(params=["whole", "in pieces"])
def read(tmp_path, request, monkeypatch):
    """Reads one file of the table `visits`, without a database."""
    if request.param == "in pieces":
        monkeypatch.setattr("detl.sources.folders.pieces.PIECE", -1)
        monkeypatch.setattr("detl.sources.tables.csv_reader._LINES", 2)

    def read(content, name="visits.csv", layout=LAYOUT, **settings):
        (tmp_path / "layout.csv").write_text(layout, encoding="utf-8")
        rule_set = RuleSet(layout=read_layout(tmp_path / "layout.csv", "layout.csv"))
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        own = {key: settings.pop(key) for key in ("timezone", "validation", "staging") if key in settings}
        partner = Partner(name="p", rules="own", source={"type": "csv", "path": ".", **settings}, **own)
        source = CsvFiles(tmp_path, partner, rule_set, None)
        reader, found = source.plain_reader(source.feeds["visits"]), Collector()
        for piece in reader.split(path):
            reader.read(piece.content, recording := Recording(0))
            found.absorb(recording)
        return found

    return read
