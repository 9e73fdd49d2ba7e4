import csv
import hashlib
import json
import re
import shutil
from decimal import Decimal

import pytest
from pyarrow import parquet

import small_lab
from detl.cdm.tables import VOCABULARY, cdm_tables
from detl.operations.export.plain import foreign_keys
from detl.sample.hospital import Hospital

TEXTS = [None, "", " ", "NULL", "NaN", r"\N", 'a "b", c', "a\r\nb\rc\n\nd", "=1+1", "\ufeffü😀", "\\."]
TEXTS += ["a\n\\.\nb", "a\r\n\\.\r\nb", "a\n\\.", 'a\n\\."b']
FORMULAS = ["=1+1", "+cmd|x", "-2+3", "@SUM(1)", " =1", "\t=1", "a;=1", "a\n@b", "'=1", "''+1", "=" * 250]
TEXTS += [*FORMULAS, "-5.2", "+", "'", "'-5"]
MARKED_ONLY_SINCE_5_4 = {
    ("condition_era", "person_id", "person"),
    ("procedure_occurrence", "procedure_source_concept_id", "concept"),
    ("procedure_occurrence", "provider_id", "provider"),
    ("procedure_occurrence", "visit_detail_id", "visit_detail"),
    ("procedure_occurrence", "visit_occurrence_id", "visit_occurrence"),
}
NOTES = """
INSERT INTO note (note_id, person_id, note_date, note_type_concept_id, note_class_concept_id, note_title, note_text,
                  encoding_concept_id, language_concept_id)
SELECT id, 1, '2020-01-01', 0, 0, text, '', 0, 0 FROM unnest(%s::text[]) WITH ORDINALITY AS t (text, id)
"""


def read_parquet(path):
    return sorted((tuple(row.values()) for row in parquet.read_table(path).to_pylist()), key=repr)


def with_floats(rows):
    return sorted((tuple(float(v) if isinstance(v, Decimal) else v for v in row) for row in rows), key=repr)


@pytest.mark.parametrize("version", ["5.4", "5.3"])
def test_an_export_loads_into_an_empty_standard_cdm_with_all_keys_on(new_site, standard_cdm, export, out, version):
    site, standard = new_site(version=version), standard_cdm(version)
    Hospital(10, seed=1).write_csv(site.home / "data/clinic")
    Hospital(10, seed=2).write_fhir(site.home / "data/hospital")
    for name, rules in (("clinic", "synthea-csv"), ("hospital", "fhir-r4")):
        site.partner(name, rules)
        site.run(name)
    site.query("ALTER TABLE person ADD study_arm text, ADD detl_later text DEFAULT 'x'")
    expected = standard.rows_in(site)
    assert len(expected["person"]) == 20

    done = site.cli("export", out, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    loaded = standard.load(out)
    assert (loaded.returncode, loaded.stderr) == (0, "")
    assert standard.rows_in(standard) == expected

    manifest = json.loads(done.stdout)
    assert manifest == json.loads((out / "manifest.json").read_text())
    assert (manifest["cdm_version"], manifest["vocabulary_version"]) == (version, "detl sample")
    assert manifest["tables"].keys() == standard.columns.keys()
    for name, entry in manifest["tables"].items():
        content = (out / entry["file"]).read_bytes()
        assert content.decode().partition("\n")[0].split(",") == standard.columns[name]
        assert (entry["rows"], entry["sha256"]) == (len(expected.get(name, ())), hashlib.sha256(content).hexdigest())

    other = out.with_name("other")
    export(site, "parquet", other)
    for name, columns in standard.columns.items():
        assert parquet.read_schema(other / f"{name}.parquet").names == columns
        assert read_parquet(other / f"{name}.parquet") == with_floats(expected.get(name, ()))


@pytest.mark.parametrize(("version", "unmarked"), [("5.4", set()), ("5.3", MARKED_ONLY_SINCE_5_4)])
def test_the_foreign_keys_are_the_specifications(standard_cdm, version, unmarked):
    ours = {(name, *key) for name, table in cdm_tables(version).items() for key in foreign_keys(table).items()}
    assert ours == standard_cdm(version).foreign_keys | unmarked


def test_text_arrives_as_it_is_stored(one_person, standard_cdm, export, out):
    one_person.query(NOTES, [TEXTS])
    export(one_person)
    standard = standard_cdm()
    assert standard.load(out).stderr == ""
    assert standard.column("SELECT note_title FROM note ORDER BY note_id") == TEXTS
    other = out.with_name("other")
    export(one_person, "parquet", other)
    assert parquet.read_table(other / "note.parquet")["note_title"].to_pylist() == TEXTS


def test_no_cell_of_a_csv_file_runs_as_a_formula(one_person, export, out):
    one_person.query(NOTES, [[*FORMULAS, "-5.2"]])
    export(one_person)
    with (out / "note.csv").open(newline="") as file:
        *guarded, number = (row["note_title"] for row in csv.DictReader(file))
    assert [text for text in guarded if re.search(r"(^|[;\t\n]) *[=+@-]", text)] == []
    assert (len(guarded), number) == (len(FORMULAS), "-5.2")


def test_visits_in_a_circle_load_into_a_schema_of_any_name(one_person, standard_cdm, export, out):
    one_person.query(
        "INSERT INTO visit_occurrence (visit_occurrence_id, preceding_visit_occurrence_id, person_id, visit_concept_id, "
        "visit_start_date, visit_end_date, visit_type_concept_id) "
        "SELECT id, 3 - id, 1, 0, '0044-03-15 BC', 'infinity', 0 FROM generate_series(1, 2) AS id"
    )
    export(one_person)
    standard = standard_cdm()
    standard.query('CREATE SCHEMA "My CDM"; GRANT USAGE ON SCHEMA "My CDM" TO PUBLIC')
    standard.query(";".join(f'ALTER TABLE {table} SET SCHEMA "My CDM"' for table in standard.columns))
    assert standard.load(out, "-v", "schema=My CDM").stderr == ""
    standard.query('DROP SCHEMA cdm; ALTER SCHEMA "My CDM" RENAME TO cdm')
    assert standard.rows_in(standard, as_text=True) == standard.rows_in(one_person, as_text=True)


def test_an_export_without_the_vocabulary_loads_where_that_is(site, standard_cdm, export, out):
    export(site)
    standard = standard_cdm()
    assert standard.load(out).stderr == ""
    site.query("INSERT INTO location (location_id, country_concept_id) VALUES (7, 0)")
    shutil.rmtree(out)
    assert site.cli("export", out, "--no-vocabulary").returncode == 0
    local = {"concept", "concept_ancestor", "concept_class", "concept_relationship", "vocabulary"}
    assert {path.stem for path in out.glob("*.csv")} == standard.columns.keys() - set(VOCABULARY) | local
    assert min(int(line.split(",")[0].strip('"')) for line in (out / "concept.csv").read_text().splitlines()[1:]) >= 2e9
    assert standard.load(out).stderr == ""
    assert standard.column("SELECT location_id FROM location") == [7]
    assert "The table location is not empty" in standard.load(out).stderr


def test_a_file_that_was_cut_short_loads_nothing(one_person, standard_cdm, export, out):
    export(one_person)
    (out / "person.csv").write_text((out / "person.csv").read_text().splitlines(keepends=True)[0])
    standard = standard_cdm()
    done = standard.load(out)
    assert done.returncode and "person.csv has 0 rows, but 1 were exported" in done.stderr
    assert standard.count("concept") == 0


def test_broken_references_are_counted_and_named_without_their_values(one_person, standard_cdm, out):
    one_person.query(NOTES, [["a", "b", "c"]])
    one_person.query("UPDATE note SET person_id = 987654 WHERE note_id > 1; UPDATE person SET race_concept_id = 987654")
    done = one_person.cli("export", out)
    assert done.returncode == 0
    assert json.loads((out / "manifest.json").read_text())["broken_references"] == [
        {"table": "note", "column": "person_id", "refers_to": "person", "rows": 2},
        {"table": "person", "column": "race_concept_id", "refers_to": "concept", "rows": 1},
    ]
    assert "Warning: person.race_concept_id names no row of concept in 1 row." in done.stderr
    refused = standard_cdm().load(out)
    assert "violates foreign key constraint" in refused.stderr
    assert "987654" not in done.stdout + done.stderr + refused.stderr


def test_an_export_without_the_vocabulary_defines_its_local_concepts_and_mappings(site, standard_cdm, export, out):
    export(site)
    standard, local = standard_cdm(), 2_100_000_001
    assert standard.load(out).stderr == ""
    standard.query(
        "INSERT INTO source_to_concept_map VALUES ('Z', 0, 'None', NULL, 0, 'None', '2000-01-01', '2099-01-01')"
    )
    shutil.rmtree(out)
    standard.query("DELETE FROM cdm_source")
    small_lab.set_up(site, "A")
    site.write(
        "include/concepts.csv",
        f"concept_id,concept_name,domain_id,vocabulary_id,concept_code\n{local},Salt,Measurement,LAB,A",
    )
    site.write("include/mappings.csv", f"{small_lab.PLAIN}LAB,A,{small_lab.SODIUM}")
    site.run()
    assert site.cli("export", out, "--no-vocabulary").returncode == 0
    assert standard.load(out).stderr == ""
    assert standard.query(
        "SELECT concept_name, concept_id_2, target_concept_id FROM concept JOIN concept_relationship ON concept_id_1 = concept_id "
        "JOIN source_to_concept_map ON source_concept_id = concept_id WHERE relationship_id = 'Maps to' AND concept_id = %s",
        [local],
    ) == [("Salt", small_lab.SODIUM, small_lab.SODIUM)]
