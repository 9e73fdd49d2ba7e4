"""An extract that is shared among tasks gives what one task gives."""

import gzip
import json

import pytest

from detl.engine.extract.part_writer import KEPT_PROBLEMS
from detl.errors import Refused
from detl.pipeline import starting, steps
from detl.state import history
from fake_partner import patient, small_partner, years
from ordeal import assert_as_bulk, deliver, set_up, take, take_all
from site_under_test import assert_same_content
from small_clinic import LAYOUT

pytestmark = pytest.mark.long

END = [("validate",), ("publish",)]


@pytest.fixture(autouse=True)
def _small_pieces(site, monkeypatch):
    site.write("detl.yaml", "task_megabytes: 0.0003")
    monkeypatch.setattr("detl.sources.folders.pieces.PIECE", 150)
    monkeypatch.setattr("detl.sources.tables.csv_reader._LINES", 3)


def shares_of(site):
    """Begins a run, and returns the steps that its extract tasks leave."""
    with site.db() as db:
        take(site, db, "begin")
        run, feeds = starting.resume(setup := site.setup(), db, "scheduled"), setup.source.feeds
        return [("read_assigned", feed, n) for feed in feeds for n in steps.extract(setup, run, feed, may_share=True)]


def last_report(site):
    with site.db() as db:
        return history.report(db, site.value("SELECT max(id) FROM detl.run")).as_json()


@pytest.mark.parametrize("delivery", ["snapshot", "append"])
def test_files_of_all_kinds_keep_their_order_lines_and_counts(site, new_site, monkeypatch, delivery):
    lines = [json.dumps(patient(f"p{n % 40}", 1900 + n)) for n in range(50)]
    bundle = {"resourceType": "Bundle", "entry": [{"resource": patient(f"b{n}")} for n in range(20)]}
    for each in (site, whole := new_site()):
        small_partner(each, "fhir-files", delivery=delivery)
        each.partner(source={"type": "fhir-files", "delivery": delivery}, accept=["rival-files"])
        each.write("data/p/a.ndjson", "\n".join([*lines[:30], '{"cut', *lines[30:]]))
        each.write("data/p/b.json", json.dumps(bundle))
        each.write("data/p/c.ndjson.gz", "").write_bytes(gzip.compress("\n".join(lines[20:45]).encode()))
        each.write("data/p/d.ndjson", ""), each.write("data/p/README", "About this export")
    expected = whole.run()
    shares = shares_of(site)
    assert len(shares) > 8
    take_all(site, shares[::-1] + shares[:2])
    monkeypatch.setattr("detl.sources.folders.pieces._jobs", None)  # so that nothing can be read again
    take_all(site, END)
    found = last_report(site)
    assert [found[name] for name in ("inputs", "rules", "problems")] == [
        expected[n] for n in ("inputs", "rules", "problems")
    ]
    places = [("a.ndjson", 31), ("d.ndjson", None), *([("c.ndjson.gz", None)] if delivery == "snapshot" else [])]
    assert [(each["file"], each["line"]) for each in found["problems"]] == places
    assert (len(years(site)), years(site)["p9"], years(site)["p39"]) == (60, 1949, 1939)
    assert_same_content(site, whole)
    assert shares_of(site) == []


def test_a_fault_in_a_share_is_named_and_can_be_mended(site, new_site):
    set_up(site)
    events = site.home / "data/p/events.csv"
    events.write_text(events.read_text().replace("p25,v25,44054006,2020-01-01", "p25,v25,44054006,soon"))
    take_all(site, shares_of(site))
    with pytest.raises(Refused) as refusal:
        take_all(site, END)
    assert [(each.file, each.line, each.where) for each in refusal.value.problems] == [("events.csv", 27, "day")]
    deliver(site, 0)
    take_all(site, END)
    assert_as_bulk(site, new_site(), 0)


@pytest.mark.parametrize(
    "event", ["no more shares run", "the files change", "the layout changes", "a new run takes over"]
)
def test_what_shares_have_stored_does_not_count_if(site, new_site, event):
    set_up(site)
    shares = shares_of(site)
    take_all(site, shares[::2])
    assert site.count("detl.slice WHERE result IS NOT NULL")
    if event == "the layout changes":
        site.layout(**{**LAYOUT, "events": LAYOUT["events"] + " remark"})
    if day := event in ("the files change", "a new run takes over"):
        deliver(site, 1)
    if event == "a new run takes over":
        shares = shares_of(site)
    take_all(site, [] if event == "no more shares run" else shares)
    take_all(site, END)
    assert (site.count("detl_p.events"), site.count("detl.slice")) == (30, 0)
    assert last_report(site)["rules"]["events"]["records"] == 30
    assert_as_bulk(site, new_site(), int(day))


def test_problems_beyond_those_listed_are_counted(site, monkeypatch):
    monkeypatch.setitem(KEPT_PROBLEMS, "error", 2)
    set_up(site)
    events = site.home / "data/p/events.csv"
    events.write_text(events.read_text().replace("2020-01-01", "soon"))
    take_all(site, shares_of(site))
    with pytest.raises(Refused, match="has 30 errors") as refusal:
        take_all(site, END)
    assert [each.line for each in refusal.value.problems] == [2, 3, None]
    assert "28 more" in refusal.value.problems[-1].message
