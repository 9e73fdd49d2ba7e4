"""A search misses no resource that stays untouched, however the server pages and whatever is written meanwhile."""

import random
import re
from contextlib import closing
from datetime import timedelta, timezone

import pytest

from detl.errors import DetlError, PassingError
from detl.sources.remote.fhir_queries import Queries
from detl.sources.remote.fhir_search import Search
from detl.sources.remote.http import Client, Credentials, Transport
from detl.sources.resources.seen import SeenOnDisk
from fake_fhir import Reply
from fake_partner import HOUR, MINUTE, SECOND, START, patient

pytestmark = pytest.mark.long

SERVERS = {
    "sorts": {},
    "states totals": {"totals": True},
    "states totals only": {"totals": True, "counts": False},
    "seeks by its links": {"seeks": True, "totals": True},
    "sorts, no counts": {"counts": False},
    "refuses _sort": {"sort": "refused", "order": "id"},
    "refuses _sort, no counts": {"sort": "refused", "counts": False},
    "ignores _sort": {"sort": "ignored", "order": "id"},
    "ignores _sort, no counts": {"sort": "ignored", "order": "id", "counts": False},
    "ignores _sort, newest first": {"sort": "ignored", "order": "newest"},
    "refuses _lastUpdated": {"dates": "refused"},
    "ignores _lastUpdated": {"dates": "ignored"},
}
EARLIER = START - HOUR


def search(server, begin=None, end=None, size=3):
    client = Client(server.url, Transport(5), Credentials())
    with closing(SeenOnDisk()) as seen:
        pages = Search(Queries(client, "Patient", size), START, seen, {}).pages(begin, end)
        return sorted(entry.id for page in pages for entry in page)


def fill(server, seconds):
    ids = [f"p{number:03}" for number in range(len(seconds))]
    for id_, second in zip(ids, seconds, strict=True):
        server.put(patient(id_), EARLIER + second * SECOND)
    return ids


def is_page(asked):
    return asked.path == "Patient" and not asked.param("_summary")


def is_later_page(asked):
    return bool(asked.param("_offset"))


def answer_pages(server, reply):
    """And no count."""
    server.quirks.counts = False
    server.on(is_page, reply, times=9999)


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize("times", [range(10), [0] * 10, [0, 1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 2, 3]], ids=str)
@pytest.mark.parametrize("write", ["update", "delete", "delete and create"])
def test_a_write_between_pages_hides_no_other_resource(new_server, kind, times, write):
    server = new_server(**SERVERS[kind])
    ids, served, touched = fill(server, times), [], set()

    def note(asked):
        reply = server.usual(asked)
        served.extend([reply.body["entry"]] if reply.body and reply.body.get("entry") else [])
        return reply

    def touch_one_of_the_last_page(_):
        touched.add(id_ := served[-1][0]["resource"]["id"])
        server.put(patient(id_)) if write == "update" else server.delete("Patient", id_)
        if write == "delete and create":
            server.put(patient(f"z{id_}"))
            touched.add(f"z{id_}")

    server.on(is_later_page, touch_one_of_the_last_page)
    server.hooks.append(note)
    assert set(search(server)) - touched == set(ids) - touched
    assert touched


@pytest.mark.parametrize("kind", SERVERS)
def test_random_writes_hide_no_untouched_resource(new_server, kind):
    for seed in range(12):
        server, chance = new_server(**SERVERS[kind]), random.Random(seed)
        untouched = set(ids := fill(server, [chance.randrange(chance.choice([2, 30])) for _ in range(14)]))

        def write(_, server=server, chance=chance, untouched=untouched, ids=ids):
            if chance.random() < 0.5:
                untouched.discard(id_ := chance.choice(ids))
                server.put(patient(id_)) if chance.random() < 0.5 else server.delete("Patient", id_)

        server.on(is_page, write, times=8)
        found = search(server)
        assert (untouched - set(found), len(found)) == (set(), len(set(found))), seed


@pytest.mark.parametrize("seed", range(150))
def test_any_mix_of_faults_gives_all_or_an_error(new_server, seed):
    chance = random.Random(seed)
    links = [str, str, lambda url: url.partition("&_offset")[0], lambda url: re.sub(r"\?.*&", "?", url)]
    links += [lambda url: url.replace("?", "/no/page?"), lambda url: re.sub(r"_offset=([5-9]|\d\d)", "_offset=0", url)]
    quirks = {"totals": chance.random() < 0.3, **chance.choice(list(SERVERS.values()))}
    quirks.update(link=chance.choice(links), page_size=chance.choice([2, 5, 1000]))
    if quirks["totals"] or quirks.get("counts", True):  # else nothing shows that a search was cut
        quirks["most_results"] = chance.choice([None, 4, 11])
    server, spread = new_server(**quirks), chance.choice([1, 3, 40])
    untouched = set(ids := fill(server, [chance.randrange(spread) for _ in range(chance.randrange(25))]))

    def write(_):
        if ids and chance.random() < 0.4:
            untouched.discard(id_ := chance.choice(ids))
            server.put(patient(id_)) if chance.random() < 0.5 else server.delete("Patient", id_)

    server.on(is_page, write, times=chance.choice([0, 8]))
    try:
        assert untouched <= set(search(server, chance.choice([None, EARLIER]), size=chance.choice([3, 50])))
    except PassingError:
        assert quirks["link"] is not str or quirks.get("most_results")


@pytest.mark.parametrize("counts", [True, False])
@pytest.mark.parametrize("times", [[5, 6, 7, 1, 2, 8], [5, 5, 5, 1, 2, 8], [1, 5, 7, 2, 3, 8]], ids=str)
def test_an_unsorted_page_that_is_in_order_by_chance_is_found_out(new_server, counts, times):
    server = new_server(sort="ignored", order="id", counts=counts)
    assert fill(server, times) == search(server)


def test_a_quiet_server_is_read_once(server):
    ids = fill(server, range(100))
    assert search(server, size=26) == ids
    assert len(server.log) == 4 + 3  # the pages, two counts, and the first page again


@pytest.mark.parametrize("is_busy", [False, True])
@pytest.mark.parametrize("size", [200, 800])
def test_a_server_that_seeks_only_by_its_links_has_linear_work(new_server, size, is_busy):
    server = new_server(seeks=True, totals=True)
    ids = fill(server, range(size))
    written = iter(ids)
    server.on(is_later_page, lambda _: server.put(patient(next(written))), times=size * is_busy)
    assert search(server, size=10) == sorted(ids)
    assert server.work <= 2 * size + 10  # a count, the pages, and the first page again


@pytest.mark.parametrize("counting", [{}, {"totals": True, "counts": False}], ids=["counts", "totals"])
@pytest.mark.parametrize("order", ["time", "id", "newest"])
@pytest.mark.parametrize(
    "times", [range(100), [n * 37 % 4 for n in range(100)], [0] * 70], ids=["all differ", "four", "one"]
)
def test_a_server_that_stops_before_its_count_is_read_in_other_ways(new_server, counting, order, times):
    server = new_server(most_results=40, page_size=20, order=order, **counting)
    assert fill(server, times) == search(server, size=20)


@pytest.mark.parametrize("counting", [{}, {"totals": True, "counts": False}], ids=["counts", "totals"])
@pytest.mark.parametrize("size", [20, 500])
@pytest.mark.parametrize("second", [0, 3600], ids=["settled", "just written"])
def test_a_search_that_falls_short_in_every_way_fails(new_server, counting, size, second):
    server = new_server(most_results=40, sort="ignored", **counting)
    fill(server, [second] * 100)
    with pytest.raises(PassingError, match="counts 100 resources, but gives only 40"):
        search(server, size=size)


def test_a_server_that_counts_more_in_the_whole_than_in_its_parts_fails(server):
    def hide_one_from_spans(asked):
        server.versions = every[1:] if asked.param("_lastUpdated") != "lt2024-03-01T12:00:00Z" else every

    fill(server, range(9))
    every = server.versions
    server.hooks.append(hide_one_from_spans)
    with pytest.raises(PassingError, match="counts 9 resources, but gives only 8"):
        search(server)


def test_a_span_includes_its_begin_and_not_its_end_and_is_sent_in_utc(server):
    ids, begin = fill(server, range(6)), (EARLIER + SECOND).astimezone(timezone(timedelta(hours=2)))
    assert search(server, begin + SECOND / 2, EARLIER + 4 * SECOND, size=10) == ids[1:4]
    assert next(filter(is_page, server.log)).params[:2] == [
        ("_lastUpdated", "ge2024-03-01T11:00:01Z"),
        ("_lastUpdated", "lt2024-03-01T11:00:04Z"),
    ]


@pytest.mark.parametrize("dates", ["refused", "lenient", "ignored"])
def test_without_last_updated_everything_is_read(new_server, dates):
    server = new_server(dates=dates)
    assert fill(server, range(8)) == search(server, START - MINUTE)


@pytest.mark.parametrize("quirk", [{"largest_count": 100}, {"largest_count": 5}, {"page_size": 4}], ids=str)
def test_a_large_count_may_be_refused_or_cut(new_server, quirk):
    server = new_server(**quirk)
    if quirk.get("largest_count") == 5:
        server.on(lambda asked: not asked.param("_count"), lambda asked: asked.params.append(("_count", "5")), times=99)
    assert fill(server, range(12)) == search(server, size=500)


@pytest.mark.parametrize("status", [404, 410])
@pytest.mark.parametrize("sort", ["works", "refused"])
def test_an_expired_page_starts_the_search_again(new_server, status, sort):
    server = new_server(sort=sort)
    server.on(is_later_page, Reply(status), after=1)
    assert fill(server, [0] * 10) == search(server)


@pytest.mark.parametrize(("counts", "message"), [(True, "gives only 6"), (False, "keep expiring")])
def test_pages_that_always_expire_end_in_an_error_worth_retrying(new_server, counts, message):
    server = new_server(page_size=3, counts=counts)
    fill(server, [0] * 10)
    server.on(is_later_page, Reply(410), times=99)
    with pytest.raises(PassingError, match=message):
        search(server)


def test_a_repeated_search_is_not_answered_from_a_cache(new_server):
    server = new_server(caches=True)
    assert search(server) == []
    assert fill(server, [0, 1]) == search(server)


def test_entries_that_are_not_matches_are_left_out(server):
    note = {"resourceType": "OperationOutcome", "issue": [{"severity": "warning", "code": "informational"}]}
    entries = [
        {"resource": patient("match"), "search": {"mode": "match"}},
        {"resource": patient("plain")},
        {"resource": patient("included"), "search": {"mode": "include"}},
        {"resource": {"resourceType": "Organization", "id": "other"}},
        {"resource": note, "search": {"mode": "outcome"}},
    ]
    answer_pages(server, Reply(body={"resourceType": "Bundle", "entry": entries}))
    assert search(server) == ["match", "plain"]


def test_an_error_among_the_results_fails_the_search(server):
    error = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "timeout"}]}
    answer_pages(server, Reply(body={"resourceType": "Bundle", "entry": [{"resource": error}]}))
    with pytest.raises(PassingError, match="reports an error"):
        search(server)


def test_next_links_are_followed_as_given_past_an_empty_page(server):
    def page(ids, link):
        links = [{"relation": "next", "url": f"{server.url}/{link}"}] if link else []
        return Reply(body={"resourceType": "Bundle", "link": links, "entry": [{"resource": patient(i)} for i in ids]})

    server.on("Patient", page("a", "second?token=a%2Bb"), times=99)
    server.on("second", page("", "third"), times=99)
    server.on("third", page("b", None), times=99)
    assert search(server) == ["a", "b"]
    assert server.asked("second")[0].params == [("token", "a+b")]


@pytest.mark.parametrize("ids", ["", "a", "abc"])
def test_links_that_go_round_are_an_error(server, ids):
    links, entries = [{"relation": "next", "url": f"{server.url}/Patient?page=2"}], [patient(i) for i in ids]
    body = {"resourceType": "Bundle", "link": links, "entry": [{"resource": each} for each in entries]}
    answer_pages(server, Reply(body=body))
    with pytest.raises(DetlError, match="repeating"):
        search(server)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", {"resourceType": "Patient"}], ids=["html", "no bundle"])
def test_an_answer_that_is_no_bundle_is_not_taken_for_an_empty_one(server, body):
    server.on("Patient", Reply(body=body))
    with pytest.raises(DetlError, match="FHIR base URL"):
        search(server)
