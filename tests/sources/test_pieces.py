"""Large files, which are cut into pieces for worker processes."""

import gzip
import json
import os
import subprocess
import sys

import psutil
import pytest

from detl.errors import PassingError, Refused
from detl.sample.hospital import Hospital
from detl.system import workers
from detl.system.processes import is_alive, wait_until
from site_under_test import assert_same_content
from small_clinic import PEOPLE


@pytest.fixture
def cut_small(monkeypatch):
    def cut():
        monkeypatch.setattr("detl.sources.folders.pieces.PIECE", 3000)
        monkeypatch.setattr("detl.sources.folders.pieces.WORTH_WORKERS", 0)
        monkeypatch.setattr("detl.sources.tables.csv_reader._LINES", 7)
        monkeypatch.setattr("detl.sources.resources.fhir_reader._ENTRIES", 3)

    return cut


def test_fhir_in_pieces_gives_what_whole_files_give(new_site, cut_small):
    resources = list(Hospital(4).resources())
    lines = [json.dumps(each) for each in resources]
    claims = [json.dumps({"resourceType": "Claim", "id": str(number)}) for number in range(90)]
    first = next(each for each in resources if "valueQuantity" in each)
    later = json.dumps({**first, "valueQuantity": {**first["valueQuantity"], "value": 4711}})
    text = "\r\n".join([*lines[10:], "", *claims[:80], '{"resourceType": "Claim", "id": "cut', *claims[80:], later])
    bundle = {"resourceType": "Bundle", "entry": [{"resource": each} for each in resources[:10]]}
    sites, reports = [new_site(), new_site()], []
    for site in sites:
        site.write("detl.yaml", "workers: 2")
        site.partner("p", "fhir-r4")
        site.write("data/p/all.ndjson", "").write_bytes(text.encode())
        site.write("data/p/bundle.json.gz", "").write_bytes(gzip.compress(json.dumps(bundle).encode()))
        reports.append(site.run())
        cut_small()
    assert_same_content(*sites)
    for site, report in zip(sites, reports, strict=True):
        assert [(each["file"], each["line"]) for each in report["problems"]] == [("all.ndjson", len(lines) + 72)]
        assert report["inputs"]["Claim"] == {"records": 90, "unread": 90}
        assert site.count("measurement WHERE value_as_number = 4711") == 1
        assert site.count("person") == 4


def test_csv_in_pieces_keeps_its_cells_and_lines(site, cut_small):
    cut_small()
    site.write("detl.yaml", "workers: 2")
    site.layout(people="*id born:integer remark")
    site.rules(PEOPLE)
    site.partner()
    rows = [f'p{number},1980,"one\n""two""\n{"three" * 20}",' for number in range(100)]
    site.write("data/p/people.csv", "\n".join(["id,born,remark,shoe", *rows, "last,soon,,"]))
    with pytest.raises(Refused) as refusal:
        site.run()
    assert [(each.line, each.where) for each in refusal.value.problems] == [(302, "born")]

    site.write("data/p/people.csv", "\n".join(["id,born,remark,shoe", *rows, "p0,1990,,"]))
    assert [(each["line"], each["place"]) for each in site.run()["problems"]] == [(1, "shoe"), (2, "id")]
    assert site.query("SELECT year_of_birth, count(*) FROM person GROUP BY 1 ORDER BY 1") == [(1980, 99), (1990, 1)]
    assert site.column("SELECT DISTINCT remark FROM detl_p.people WHERE id <> 'p0'") == [f'one\n"two"\n{"three" * 20}']


def test_a_worker_that_dies_costs_one_try():
    with pytest.raises(PassingError, match="A worker process ended"):
        list(workers.mapped(os._exit, [1], 2))
    assert list(workers.mapped(abs, range(0, -20, -1), 2)) == list(range(20))


def test_workers_end_with_a_process_that_is_killed():
    program = "from detl.system import workers; print(*workers.mapped(abs, range(9), 2), flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        parent.kill()
    assert len(children) > 1
    assert wait_until(lambda: not any(map(is_alive, children)), 30)
