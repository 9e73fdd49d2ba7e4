import pytest

from detl.db.connections import Connection
from detl.errors import DetlError, PassingError
from fake_auth import CLIENT, SECRET, Tokens
from fake_fhir import Reply
from fake_partner import DAY, HOUR, MINUTE, SECOND, START, Tasks, patient, small_partner, watermark, years

pytestmark = pytest.mark.long

HISTORY = "Patient/_history"
ALL = dict.fromkeys("abcdef", 1950)


@pytest.fixture
def site(site, server):
    for number, id_ in enumerate(ALL):
        server.put(patient(id_), START - DAY + number * SECOND)
    small_partner(site, "fhir-server", url=server.url, page_size=2)
    return site


@pytest.fixture
def loaded(site, server):
    site.run()
    server.now += HOUR
    server.log.clear()
    return site


def without(ids, **changed):
    return {id_: year for id_, year in {**ALL, **changed}.items() if id_ not in ids}


def test_the_watermark_is_the_servers_time_before_reading_and_only_changes_are_read(site, server):
    def take_an_hour(_):
        server.put(patient("a", 1960))
        server.now += HOUR

    server.on(lambda asked: asked.param("_offset"), take_an_hour, after=1)
    assert watermark(site.run()) == START
    report = site.run()
    assert (report["inputs"]["Patient"]["records"], watermark(report)) == (1, START + HOUR)
    assert years(site) == without("", a=1960)
    before = site.tables()["person"]
    site.run(watermark=START - 2 * DAY)
    assert site.tables()["person"] == before


def test_a_date_header_that_is_ahead_of_the_server_does_not_count(site, server):
    server.on("Patient", Reply(body={"resourceType": "Bundle", "meta": {"lastUpdated": (START - HOUR).isoformat()}}))
    assert watermark(site.run()) == START - HOUR


def test_a_write_that_becomes_visible_late_is_read_in_the_overlap(loaded, server):
    server.put(patient("a", 1960), START - 10 * MINUTE)
    server.delete("Patient", "b", START - 10 * MINUTE)
    loaded.run()
    assert years(loaded) == without("b", a=1960)


@pytest.mark.parametrize("versions", [("9", "10"), ("f3a", "0c1")])
@pytest.mark.parametrize("earlier", [SECOND, DAY], ids=["in the overlap", "found by reconciling"])
def test_a_later_version_with_an_earlier_time_counts(site, server, versions, earlier):
    server.put(patient("a", 1960, meta={"versionId": versions[0]}), START - SECOND)
    site.run()
    server.put(patient("a", 1970, meta={"versionId": versions[1]}), START - SECOND - earlier)
    server.now += HOUR if earlier == SECOND else 8 * DAY
    site.run()
    assert (years(site), site.unverified()) == (without("", a=1970), [])


def test_a_history_that_lacks_a_change_that_was_read_is_not_trusted(loaded, server):
    server.quirks.most_results = 4
    server.delete("Patient", "a")
    for number, id_ in enumerate("bcdef", 1):
        server.put(patient(id_, 1960), server.now + number * SECOND)
    server.now += HOUR
    loaded.partner(source={"type": "fhir-server", "url": server.url})
    loaded.run()
    assert years(loaded) == dict.fromkeys("bcdef", 1960)


def test_a_reference_to_another_server_waits(site, server):
    site.partner(rules="fhir-r4", source={"type": "fhir-server", "url": server.url})
    for id_, base in (("own", server.url), ("other", "https://elsewhere.example/fhir")):
        event = {"subject": {"reference": f"{base}/Patient/a"}, "code": {"text": "x"}, "onsetDateTime": "2020-01-01"}
        server.put({"resourceType": "Condition", "id": id_, **event}, START - HOUR)
    counts = site.run()["rules"]["condition"]
    assert (counts["loaded"], counts["waiting"]) == (1, 1)


@pytest.mark.parametrize("history", ["works", "loses since", "absent", "claimed"])
def test_deletes_are_found_and_a_resource_can_come_back(loaded, server, history):
    server.quirks.history = history
    for id_ in "abc":
        server.put(patient(id_, 1960))
        server.delete("Patient", id_)
    server.now += SECOND
    server.put(patient("b", 1970))
    loaded.run()
    assert years(loaded) == without("ac", b=1970)
    assert any(asked.param("_elements") for asked in server.log) == (history in ("absent", "claimed"))
    assert bool(server.asked(HISTORY)) == (history != "absent")
    server.now += MINUTE
    server.put(patient("a", 1980))
    loaded.run()
    assert years(loaded) == without("c", a=1980, b=1970)


@pytest.mark.parametrize("event", ["write", "expiry", "refused count"])
def test_history_pages_lose_no_delete(loaded, server, event):
    server.quirks.totals = True
    for id_ in "abcde":
        server.delete("Patient", id_)
    if event == "refused count":
        server.on(HISTORY, Reply(400))
    else:
        server.on(HISTORY, Reply(410) if event == "expiry" else lambda _: server.put(patient("f")), after=1)
    loaded.run()
    assert years(loaded) == {"f": 1950}
    assert not any(asked.param("_elements") for asked in server.log)


@pytest.mark.parametrize("totals", [True, False])
@pytest.mark.parametrize(
    ("quirks", "size"),
    [
        ({"history": "no links"}, 2),
        ({"history": "no links", "page_size": 2}, 500),
        ({"most_results": 4}, 2),
        ({"link": lambda url: url.partition("&_offset")[0]}, 2),
    ],
    ids=["no link", "no link on a cut page", "stops early", "goes round"],
)
def test_a_history_that_falls_short_is_made_up_for_by_comparing_ids(loaded, server, quirks, size, totals):
    small_partner(loaded, "fhir-server", url=server.url, page_size=size)
    vars(server.quirks).update(quirks, totals=totals)
    for id_ in "abcde":
        server.delete("Patient", id_)
    loaded.run()
    assert years(loaded) == {"f": 1950}


def test_a_short_read_is_not_published_and_verify_does_not_agree_with_it(new_site, new_server):
    site, server, ids = new_site(), new_server(sort="ignored"), [f"p{number:03}" for number in range(100)]
    small_partner(site, "fhir-server", url=server.url, page_size=20)
    for id_ in ids[:40]:
        server.put(patient(id_), START - MINUTE)
    site.run()
    for id_ in ids[40:]:
        server.put(patient(id_, 1960), START - MINUTE)
    server.quirks.most_results = 40
    for attempt in (site.run, lambda: site.run(mode="bulk"), site.unverified):
        with pytest.raises(PassingError, match="counts 100 resources, but gives only 40"):
            attempt()
    assert years(site) == dict.fromkeys(ids[:40], 1950)
    server.quirks.most_results = None
    assert "person" in site.unverified()
    site.run()
    assert (sorted(years(site)), site.unverified()) == (ids, [])


def test_a_short_listing_of_ids_deletes_nothing(site, server):
    for id_ in ALL:
        server.put(patient(id_), START - DAY)
    site.run()
    vars(server.quirks).update(history="absent", sort="ignored", most_results=2)
    server.delete("Patient", "f")
    server.on(lambda asked: asked.path == "Patient/e", Reply(403))
    with pytest.raises(PassingError, match="counts 5 resources, but gives only 4"):
        site.run()
    assert years(site) == ALL
    site.run()
    assert years(site) == without("f")


def test_the_backstop_finds_a_purge_and_writes_that_came_later_than_the_overlap(loaded, server):
    server.purge("Patient", "a")
    server.put(patient("late"), START - HOUR)
    server.put(patient("b", 1960), START - HOUR)
    loaded.run()
    assert years(loaded) == ALL
    server.now += 7 * DAY
    loaded.run()
    assert years(loaded) == without("a", late=1950, b=1960)
    assert [id_ for id_ in ALL if server.asked(f"Patient/{id_}")] == ["a", "b"]
    server.log.clear()
    loaded.run()
    assert not any(asked.param("_elements") for asked in server.log)


def test_an_older_version_replaces_neither_a_newer_one_nor_a_delete(loaded, server):
    for id_ in "ab":
        server.put(patient(id_, 1960), server.now - 2 * MINUTE)
    behind = list(server.versions)
    server.put(patient("a", 1970), server.now - MINUTE)
    server.delete("Patient", "b", server.now - MINUTE)
    loaded.run()
    server.versions = behind
    assert loaded.run()["inputs"]["Patient"]["records"] == 2
    assert years(loaded) == without("b", a=1970)


def test_a_given_span_reads_only_its_changes_and_leaves_no_gap(loaded, server):
    server.put(patient("a", 1960), START + 10 * MINUTE)
    server.put(patient("b", 1960), START + 30 * MINUTE)
    server.delete("Patient", "c", START + 30 * MINUTE)
    server.delete("Patient", "d", START + 50 * MINUTE)
    assert watermark(loaded.run(begin=START + 20 * MINUTE, end=START + 40 * MINUTE)) is None
    assert years(loaded) == without("c", b=1960)
    loaded.run()
    assert years(loaded) == without("cd", a=1960, b=1960)


@pytest.mark.parametrize("dates", ["refused", "lenient"])
def test_a_server_without_last_updated_is_read_whole_each_time(loaded, server, dates):
    server.quirks.dates, server.quirks.history = dates, "absent"
    server.put(patient("a", 1960))
    server.purge("Patient", "b")
    loaded.run()
    assert years(loaded) == without("b", a=1960)
    assert not any(asked.param("_elements") for asked in server.log)


@pytest.mark.parametrize("run", [{"mode": "bulk"}, {}], ids=["bulk", "by ids"])
def test_a_resource_that_a_search_leaves_out_is_asked_for_before_it_is_deleted(loaded, server, run):
    def leave_out_f(asked):
        reply = server.usual(asked)
        reply.body["entry"] = [each for each in reply.body.get("entry", ()) if each["resource"]["id"] != "f"]
        return reply

    server.quirks.history = "absent"
    server.on("Patient", leave_out_f, times=99)
    server.purge("Patient", "a")
    loaded.run(**run)
    assert years(loaded) == without("a")


def test_a_refused_token_is_not_taken_for_a_missing_resource(loaded, server):
    tokens = Tokens(server)
    loaded.connections["x"] = Connection("x", "fhir", server.url, None, "", CLIENT, SECRET, {"auth": "oauth"})
    small_partner(loaded, "fhir-server", connection="x")
    server.purge("Patient", "a")
    server.on("Patient/a", Reply(401))
    server.hooks.insert(0, lambda asked: Reply(400) if asked.path == "token" and tokens.issued else None)
    with pytest.raises(DetlError, match="No token"):
        loaded.run(mode="bulk")
    assert server.asked("Patient/a")
    assert years(loaded) == ALL


def test_a_type_that_the_server_does_not_offer_is_a_warning_unless_it_was_loaded(site, server):
    server.quirks.types = ["Patient"]
    small_partner(site, "fhir-server", url=server.url, also=["Device"])
    assert [(each["file"], each["severity"]) for each in site.run()["problems"]] == [("Device", "warning")]
    server.quirks.types = ["Device"]
    with pytest.raises(DetlError, match="404"):
        site.run()
    assert years(site) == ALL


def test_a_closed_type_says_how_to_go_on_and_is_read_whole_once_it_is_listed(site, server):
    server.put({"resourceType": "Device", "id": "old"}, START - DAY)
    server.quirks.closed = ("Device",)
    small_partner(site, "fhir-server", url=server.url, also=["Device"])
    with pytest.raises(DetlError, match=r"403 \(a search for Device\).*`source.types`"):
        site.run()
    server.log.clear()
    small_partner(site, "fhir-server", url=server.url, types=["Patient"])
    assert (site.run()["problems"], years(site), server.asked("Device")) == ([], ALL, [])
    server.quirks.closed = ()
    small_partner(site, "fhir-server", url=server.url, types=["Patient", "Device"])
    assert {name: each["records"] for name, each in site.run()["inputs"].items()} == {"Device": 1}


@pytest.mark.parametrize("source", ["fhir-server", "fhir-export"])
def test_a_login_that_may_not_read_relatives_loads_with_a_warning(site, server, source):
    server.put({"resourceType": "RelatedPerson", "id": "r"}, START - DAY)
    server.quirks.closed = ("RelatedPerson",)
    small_partner(site, source, url=server.url, also=["RelatedPerson"])
    (problem,) = site.run()["problems"]
    assert (years(site), problem["file"], "not scanned" in problem["message"]) == (ALL, "RelatedPerson", True)


@pytest.mark.parametrize("option", ["notes", "free_text"])
@pytest.mark.parametrize("source", ["fhir-server", "fhir-export"])
def test_a_login_that_may_not_read_relatives_loads_no_free_text(site, server, source, option):
    server.put({"resourceType": "RelatedPerson", "id": "r"}, START - DAY)
    server.quirks.closed = ("RelatedPerson",)
    site.partner(rules="fhir-r4", source={"type": source, "url": server.url}, options=[option])
    with pytest.raises(DetlError, match="would be loaded with the relatives' names"):
        site.run()
    assert site.count("person") == 0


def test_the_rows_of_a_type_leave_when_it_is_no_longer_listed(loaded, server):
    small_partner(loaded, "fhir-server", url=server.url, also=["Device"], types=["Device"])
    loaded.run(allow_deletes=True)
    assert (years(loaded), loaded.unverified()) == ({}, [])


def test_a_misspelt_type_is_refused(site, server):
    small_partner(site, "fhir-server", url=server.url, types=["Patients"])
    with pytest.raises(DetlError, match='Did you mean "Patient"'):
        site.run()


@pytest.mark.parametrize("seeks", [False, True])
def test_a_retried_extract_goes_on_where_it_stopped(site, server, seeks):
    def is_past_d(asked):
        return asked.param("_offset") == "4"

    server.quirks.seeks = seeks
    tasks = Tasks(site)
    server.on(is_past_d, Reply(503), times=6)
    with pytest.raises(PassingError):
        tasks.do("extract", "Patient")
    server.log.clear()
    tasks.do("extract", "Patient")
    assert [is_past_d(asked) for asked in server.log if asked.path.startswith("Patient")] == [True]
    tasks.finish()
    assert years(site) == ALL
    assert site.value("SELECT counts -> 'records' FROM detl.run_input") == len(ALL)


def test_a_run_that_was_abandoned_loses_nothing(loaded, server):
    server.put(patient("a", 1960))
    server.delete("Patient", "b")
    Tasks(loaded).do("extract", "Patient")
    server.now += HOUR
    loaded.run()
    assert years(loaded) == without("b", a=1960)


def test_a_changed_endpoint_is_read_whole_and_keeps_the_ids(loaded, server, new_server):
    other, ids = new_server(now=server.now), loaded.ids()
    for id_ in "abcde":
        other.put(patient(id_, 1960), START - 9 * DAY)
    small_partner(loaded, "fhir-server", url=other.url)
    loaded.run()
    assert years(loaded) == dict.fromkeys("abcde", 1960)
    assert loaded.ids().items() < ids.items()


def test_an_endpoint_that_changes_between_tries_starts_the_read_anew(site, server, new_server):
    tasks, other = Tasks(site), new_server()
    server.on(lambda asked: asked.param("_offset"), Reply(503), times=6)
    with pytest.raises(PassingError):
        tasks.do("extract", "Patient")
    other.put(patient("z"), START - 9 * DAY)
    small_partner(site, "fhir-server", url=other.url)
    tasks.do("extract", "Patient")
    tasks.finish()
    assert years(site) == {"z": 1950}


def test_identity_by_identifier_keeps_ids_through_a_server_move(new_site, new_server):
    site, found = new_site(), []
    for prefix, numbers in (("old", [1, 2, 3]), ("new", [3, 2, 1])):
        server = new_server()
        for place, number in enumerate(numbers):
            record = patient(
                f"{prefix}{place}", 1950 + number, identifier=[{"system": "urn:mrn", "value": f"m{number}"}]
            )
            server.put(record, START - DAY)
        site.partner(rules="fhir-r4", source={"type": "fhir-server", "url": server.url}, identity="identifier")
        site.run()
        found.append(site.query("SELECT year_of_birth, person_id, fhir_logical_id FROM person ORDER BY 1"))
    before, after = found
    assert [row[0] for row in after] == [1951, 1952, 1953]
    assert [row[1] for row in after] == [row[1] for row in before]
    assert not {row[2] for row in after} & {row[2] for row in before}
