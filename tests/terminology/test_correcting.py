"""Listing, correcting and removing mappings, and what the CDM shows of them."""

import getpass
import json

import pytest

from detl.errors import EditedMeanwhile
from detl.project.folder import Project
from detl.terminology.saving import Change, save_mapping
from small_lab import GLUCOSE, PLAIN, SODIUM, deliver, events, listed, set_up

LOCAL = 2_100_000_001
CONCEPTS = f"concept_id,concept_name,domain_id,vocabulary_id,concept_code\n{LOCAL},Our sugar,Measurement,LAB,A"


def test_a_correction_says_what_overrides_it_and_removing_that_lets_it_apply(site):
    set_up(site, "A")
    assert "The next run applies it." in site.cli("map", "LAB", "A", SODIUM, "--partner", "p").stdout
    told = site.cli("map", "LAB", "A", GLUCOSE).stdout
    assert ("does not apply to p" in told, "include/partners/p/mappings.csv" in told, "applies it" in told) == (
        True,
        True,
        False,
    )
    site.run()
    assert events(site) == [("r0", "measurement", SODIUM)]
    (own,) = json.loads(site.cli("mappings", "p", "--json").stdout)
    assert (own["targets"], own["saved_by"], own["saved_at"][:2]) == ([SODIUM], getpass.getuser(), "20")

    assert str(GLUCOSE) in site.cli("unmap", "LAB", "A", "--partner", "p").stdout
    site.run()
    assert events(site) == [("r0", "measurement", GLUCOSE)]
    assert "All partners share" in site.cli("unmap", "LAB", "A", "--partner", "p").stderr
    assert [site.cli("unmap", "LAB", "A").returncode for _ in range(2)] == [0, 2]
    site.run()
    assert events(site) == [("r0", "observation", 0)]


def test_a_second_person_is_told_of_the_first_ones_mapping(site):
    set_up(site, "A")
    project = Project.open(site.home)
    with site.db() as db:
        save_mapping(db, project, Change("p", "LAB", "A", "ann", seen=[]), [SODIUM])
        with pytest.raises(EditedMeanwhile, match=f"ann.*{SODIUM}|{SODIUM}.*ann"):
            save_mapping(db, project, Change("p", "LAB", "A", "bob", seen=[]), [GLUCOSE])
        assert "ann" in save_mapping(db, project, Change("p", "LAB", "A", "bob"), [GLUCOSE])[-1]


def test_a_saved_mapping_moves_no_other_codes_place(site):
    set_up(site, *"AAABBC")
    site.run()
    first, *others = listed(site).codes
    site.cli("map", "LAB", first.code, SODIUM)
    assert (first.code, listed(site).codes) == ("A", others)


def test_the_cdm_shows_the_mappings_as_long_as_they_apply_and_no_rule_runs_again_for_that(site):
    def shown():
        return (
            site.query(
                "SELECT source_code, source_concept_id, target_concept_id FROM source_to_concept_map ORDER BY 1"
            ),
            site.column(
                "SELECT concept_id_2 FROM concept_relationship WHERE concept_id_1 = %s AND relationship_id = 'Maps to'",
                [LOCAL],
            ),
        )

    set_up(site, "A", "B")
    site.query("INSERT INTO source_to_concept_map VALUES ('Z', 0, 'LAB', NULL, 0, 'None', '2000-01-01', '2099-01-01')")
    site.write("include/concepts.csv", CONCEPTS)
    site.write("include/mappings.csv", f"{PLAIN}LAB,A,{SODIUM}\nLAB,B,{SODIUM}")
    site.run()
    assert shown() == ([("A", LOCAL, SODIUM), ("B", 0, SODIUM), ("Z", 0, 0)], [SODIUM])
    changes = site.query("TABLE detl.vocabulary_change")
    site.write("include/mappings.csv", f"{PLAIN}LAB,A,{GLUCOSE}")
    site.run()
    assert shown() == ([("A", LOCAL, GLUCOSE), ("Z", 0, 0)], [GLUCOSE])
    assert site.query("TABLE detl.vocabulary_change") == changes
    site.write("include/mappings.csv", PLAIN)
    site.run()
    assert (shown(), {each[2] for each in events(site)}, site.unverified()) == (([("Z", 0, 0)], []), {0}, [])


def test_one_partners_mapping_of_a_local_concept_is_not_applied_to_another(site):
    set_up(site, "A"), set_up(site, "A", partner="q")
    site.write("include/concepts.csv", CONCEPTS)
    site.write("include/partners/p/mappings.csv", f"{PLAIN}LAB,A,{SODIUM}")
    site.run(), site.run("q")
    deliver(site, "A", "A", partner="q")
    site.query("UPDATE concept SET concept_name = concept_name WHERE concept_id = 0")
    site.run("q")
    assert {each[2] for each in events(site, "q")} == {0}


def test_a_dictionary_gives_local_concepts_that_keep_their_ids(site):
    def add(table="items"):
        return site.cli(
            "dictionary",
            "p",
            table,
            "--code",
            "code",
            "--name",
            "label",
            "--vocabulary",
            "LAB",
            "--domain",
            "Measurement",
        )

    def concepts():
        site.run()
        return site.query(
            "SELECT concept_code, concept_name, concept_id FROM concept WHERE vocabulary_id = 'LAB' ORDER BY 1"
        )

    set_up(site, "B")
    site.layout(people="*!id born:integer", results="*id person system code description unit", items="*code label")
    site.write("data/p/items.csv", "code,label\nB,Sugar")
    site.run()
    assert "Added 1 of 1" in add().stdout
    (first,) = concepts()
    site.write("data/p/items.csv", 'code,label\nA,"Salt, free"\nB,Sugar')
    site.run()
    assert "Added 1 of 2" in add().stdout
    assert concepts() == [("A", "Salt, free", first[2] + 1), ("B", "Sugar", first[2])]
    site.layout(people="*!id born:integer", results="*id person system code description unit", items="*code *label")
    site.write("data/p/items.csv", "code,label\nB,Salt\nB,Sugar")
    site.run()
    assert "several names" in add().stderr
    assert "no dictionary" in add("people").stderr


def test_what_a_sheet_calls_a_code_stays_out_of_the_cdm(site):
    set_up(site, "A")
    site.write("include/mappings.csv", f"{PLAIN.strip()},source_code_description\nLAB,A,{SODIUM},Sodium of Ada Quill")
    site.run()
    assert (site.column("SELECT source_code_description FROM source_to_concept_map"), site.holding("Quill")) == (
        ["A"],
        [],
    )


def test_mappings_apply_where_they_cannot_be_shown(site):
    set_up(site, "A")
    site.query("DROP TABLE source_to_concept_map")
    site.write("include/mappings.csv", f"{PLAIN}LAB,A,{SODIUM}")
    site.run()
    assert events(site) == [("r0", "measurement", SODIUM)]


def test_a_misspelt_vocabulary_is_pointed_out(site):
    set_up(site, "A")
    assert ['Did you mean "UCUM"?' in site.cli("map", name, "A", 0).stdout for name in ("UCUMM", "UCUM")] == [
        True,
        False,
    ]
