"""Each public FHIR folder through the built-in sets: at once, and in shuffled pieces."""

import gzip
import random
import shutil
from collections import Counter, defaultdict
from decimal import Decimal

import msgspec
import pytest

from detl.state.ledger import OUTCOMES
from public_folders import FHIR_FOLDERS
from site_under_test import assert_same_content

# Decimals keep their digits on the way into the pieces.
decode = msgspec.json.Decoder(float_hook=Decimal).decode
encode = msgspec.json.Encoder(decimal_format="number").encode


def entries_of(folder):
    """In the order of their precedence: path, then line."""

    def unpacked(entry):
        if entry.get("resource", {}).get("resourceType") != "Bundle":
            return [entry]
        return [found for inner in entry["resource"].get("entry", ()) for found in unpacked(inner)]

    entries = []
    for path in sorted((path for path in folder.rglob("*") if path.is_file()), key=str):
        text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).removeprefix(b"\xef\xbb\xbf")
        for document in text.splitlines() if "ndjson" in path.name else [text]:
            entries += unpacked({"resource": decode(document)})
    return entries


def shuffled(entries, seed):
    """Each id's versions stay in their order."""
    names = [(each["resource"]["resourceType"], each["resource"].get("id") or each.get("fullUrl")) for each in entries]
    versions = defaultdict(list)
    for name, entry in zip(names, entries, strict=True):
        versions[name].append(entry)
    random.Random(seed).shuffle(names)
    return [versions[name].pop(0) for name in names]


def check_ledger(report, entries):
    types = Counter(each["resource"]["resourceType"] for each in entries)
    assert {name: counts["records"] for name, counts in report["inputs"].items()} == types
    for counts in report["rules"].values():
        assert sum(counts[outcome] for outcome in OUTCOMES) >= counts["records"]
    for rule, type_ in {"patient": "Patient", "encounter": "Encounter", "condition": "Condition"}.items():
        counts = report["rules"][rule]
        assert counts["records"] == sum(counts[outcome] for outcome in OUTCOMES) == types[type_]


def without_beaten_versions(report):
    """Under `append`, only the run that reads them counts them."""
    kept = ("loaded", "conflict", "waiting", "rejected")
    return {
        rule: ([counts[name] for name in kept], counts["reasons"] | {"the view gives no row": None})
        for rule, counts in report["rules"].items()
    }


def check_heidelberg(site, entries):
    encounters = [each["resource"] for each in entries if each["resource"]["resourceType"] == "Encounter"]
    wrong = {f"enc-{each['id']}" for each in encounters if each["status"] in ("cancelled", "entered-in-error")}
    loaded = site.column("SELECT fhir_logical_id FROM visit_occurrence UNION SELECT fhir_logical_id FROM visit_detail")
    assert len(wrong) == 101
    assert set(loaded) - {None} <= {f"enc-{each['id']}" for each in encounters} - wrong
    assert site.count("person") == 4
    assert Counter(site.column("SELECT detl_rule FROM visit_occurrence")) == {"encounter": 3, "case_visit": 6}


def check_counts(persons, visits):
    def check(site, _):
        assert (site.count("person"), site.count("visit_occurrence")) == (persons, visits)

    return check


CHECKS = {
    "mii-heidelberg": check_heidelberg,
    "mii-wuerzburg": check_counts(1, 10),
    "smart-bulk-export": check_counts(13, 1215),
    "synthea-ndjson": check_counts(9, 217),
}


@pytest.mark.parametrize(("folder", "rules"), FHIR_FOLDERS.items())
def test_a_folder_is_accounted_for_and_equals_its_load_in_pieces(new_site, shared_data, tmp_path, folder, rules):
    path = shared_data / folder
    if folder == "synthea-bundles":  # test_public_data.py loads all of it
        smallest = sorted((each for each in path.rglob("*") if each.is_file()), key=lambda each: each.stat().st_size)
        (path := tmp_path / folder).mkdir()
        for each in smallest[:6]:
            shutil.copy(each, path)
    whole, pieces = (new_site(shared_data / "vocabulary") for _ in range(2))
    settings = {"options": ["notes"], "lineage": "clear", "timezone": "Europe/Berlin", "max_deletes": 1}
    settings["extract_date"] = "2026-06-30"  # else each load's is the day of its own files
    whole.partner(rules=rules, source={"path": str(path)}, **settings)
    entries, report = entries_of(path), whole.run()
    check_ledger(report, entries)
    assert whole.count("person")
    if folder in CHECKS:
        CHECKS[folder](whole, entries)

    pieces.partner(rules=rules, source={"delivery": "append"}, **settings)
    entries, cuts = shuffled(entries, folder), [0, len(entries) // 2, len(entries) * 9 // 10, len(entries)]
    for number in range(3):
        bundle = {"resourceType": "Bundle", "type": "collection", "entry": entries[cuts[number] : cuts[number + 1]]}
        pieces.write(f"data/p/{number}.json", "").write_bytes(encode(bundle))
        last = pieces.run(accept=["waiting", "rejected", "shared-id"])
    assert last["mode"] == "incremental"
    assert_same_content(pieces, whole)
    assert without_beaten_versions(last) == without_beaten_versions(report)
