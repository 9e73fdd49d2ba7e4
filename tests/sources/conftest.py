from collections import Counter

import pytest

from detl.project import Partner
from detl.rules.layout import read_layout
from detl.rules.ruleset import RuleSet
from detl.sources.csv_files import CsvFiles
from detl.sources.records import RecordReader

LAYOUT = """table,column,type,length,precision,scale,required,optional,also_named
visits,id,integer,,,,yes,,
visits,name,varchar,12,,,,,Größe
visits,day,date,,,,,,
visits,cost,decimal,,6,2,,,
visits,seen_at,timestamp,,,,,yes,
visits,units,integer,,,,,yes,
visits,urgent,boolean,,,,,yes,
"""


class Collector:
    def __init__(self):
        self.counts, self.severities, self.problems = Counter(), Counter(), []
        self.rows, self.gone, self.keyless = [], [], 0

    def records(self, count):
        return range(count)

    def problem(self, severity, line, place, message, counts=True):
        self.severities[severity] += counts
        self.problems.append((severity, line, place, message))

    def write(self, _table, columns, null=""):
        rows = zip(*(cells for name, cells in columns.items() if not name.startswith("_")), strict=True)
        (self.gone if "_gone" in columns else self.rows).extend(rows)

    @property
    def places(self):
        return [problem[:3] for problem in self.problems]


@pytest.fixture
def read(tmp_path):
    """Reads one file of the table `visits`, without a database."""

    def read(content, name="visits.csv", layout=LAYOUT, **settings):
        (tmp_path / "layout.csv").write_text(layout, encoding="utf-8")
        rule_set = RuleSet(layout=read_layout(tmp_path / "layout.csv", "layout.csv"))
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        own = {key: settings.pop(key) for key in ("timezone", "validation", "staging") if key in settings}
        partner = Partner(name="p", rules="own", source={"type": "csv", "path": ".", **settings}, **own)
        source, found = CsvFiles(tmp_path, partner, rule_set, None), Collector()
        source._read(RecordReader(rule_set.layout["visits"], source.feeds["visits"].tables[0], partner), path, found)
        return found

    return read
