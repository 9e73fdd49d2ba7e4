"""The rules of the D-ETL paper and of its own system, ROSITA, as they were published. The source rows are made up."""

import csv
import itertools
import re
import shutil
from collections import Counter, defaultdict
from datetime import date

import pytest

from detl.errors import Refused

V4_VOCABULARY = """
CREATE SCHEMA rz;
CREATE TABLE rz.concept (concept_id integer, concept_name text, concept_level integer, vocabulary_id integer);
CREATE TABLE rz.source_to_concept_map (
    source_code text, source_vocabulary_id integer, source_code_description text, target_concept_id integer,
    mapping_type text
);
INSERT INTO rz.concept VALUES (1, 'Diabetes', 1, 1), (2, 'Screening', 1, 1), (3, 'Aspirin', 1, 8);
INSERT INTO rz.source_to_concept_map VALUES
    ('25000', 2, 'Diabetes', 1, 'CONDITION'), ('V7612', 2, 'Screening', 2, 'CONDITION-PROCEDURE'),
    ('00000000001', 9, 'Aspirin 81 mg', 3, 'DRUG');
"""


def write_rules(site, path):
    (folder := site.home / "include/rules/own").mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, folder / f"rules{path.suffix}")


def test_the_papers_table_2_gives_one_care_site_per_provider_place_and_type(site, shared_data):
    site.partner()
    site.layout(
        medical_claims="claim billing_provider_id place_of_service_code",
        provider="provider_id provider_organization_type provider_address_first_line provider_street provider_city "
        "provider_state provider_zip",
    )
    write_rules(site, shared_data / "rosita/paper-table-2.tsv")
    with pytest.raises(Refused, match=r"line 8 .*care_site_address_1.*name a target schema"):
        site.run()
    site.write("include/rules/own/ruleset.yaml", "target_schema: std")
    site.write(
        "data/p/medical_claims.csv",
        "claim,billing_provider_id,place_of_service_code\n1,A,11\n2,A,11\n3,A,21\n4,B,11\n5,C,11\n6,unknown,11",
    )
    site.write(
        "data/p/provider.csv",
        """
        provider_id,provider_organization_type,provider_address_first_line,provider_street,provider_city,provider_state,provider_zip
        A,1,North Wing,1 Elm St,Barre,VT,05641
        B,2,Suite 2,2 Oak St,Stowe,VT,05672
        C,0,,3 Ash St,Derby,VT,05829
        D,1,,4 Fir St,Dover,VT,05341
        """,
    )
    counts = site.run()["rules"]["1"]
    assert site.query(
        "SELECT care_site_source_value, organization_source_value, place_of_service_source_value, care_site_address_1, "
        "care_site_address_2, care_site_city, care_site_state, care_site_zip, care_site_county "
        "FROM std.care_site ORDER BY 1"
    ) == [
        ("A-11-1", None, "11", "North Wing", "1 Elm St", "Barre", "VT", "05641", None),
        ("A-21-1", None, "21", "North Wing", "1 Elm St", "Barre", "VT", "05641", None),
        ("B-11-2", None, "11", "Suite 2", "2 Oak St", "Stowe", "VT", "05672", None),
    ]
    assert (counts["records"], counts["loaded"], counts["duplicate"], counts["filtered"]) == (6, 3, 1, 2)


def made_up(layout):
    """The combinations that the rules tell apart, with each column's usual value where none is given."""
    special = {
        "vt_provider": [
            {"provider_id": f"P{n}", "provider_organization_type": n, "provider_full_name": "Doe,Jo Q"} for n in "012"
        ],
        "vt_medical_claims": [
            {
                **dict.fromkeys(("billing_provider_id", "attending_provider_id"), provider),
                "recipient_unique_id": f"R{n}",
                "icn_number": f"C{n}",
                "claim_type_code": type_,
                "place_of_service_code": place,
                "diagnosis_code": code,
            }
            for n, (provider, (type_, place), code) in enumerate(
                itertools.product(
                    ("P0", "P1", "P2", "unknown"),
                    (("I", "21"), ("N", "31"), ("O", "11"), ("M", "23")),
                    ("25000", "V7612", "other"),
                )
            )
        ],
        "vt_pharmacy_claims": [
            {"billing_provider_id": provider, "prescribing_provider_id": provider, "icn": provider + ndc, "ndc": ndc}
            for provider in ("P0", "P1")
            for ndc in ("00000000001", "00000000002")
        ],
    }
    return {table: [usual | row for row in special.get(table, [{}])] for table, usual in layout.items()}


def plain_select(rows):
    """A rule as the paper explains it, with no help from detl. No made-up key has rows that differ."""
    (primary,) = (row for row in rows if row["map_type"] == "PRIMARY")
    values = {row["target_column"]: row["source_value"] for row in rows if row["map_type"] == "VALUE"}
    joins = "".join(
        f" JOIN {row['source_schema']}.{row['source_table']} ON {row['source_value']}"
        for row in rows
        if row["map_type"] == "JOIN"
    )
    where = " AND ".join(f"({row['source_value']})" for row in rows if row["map_type"] == "WHERE") or "true"
    return list(values), (
        f"SELECT ROW({primary['source_value']})::text, {', '.join(f'({value})::text' for value in values.values())} "
        f"FROM raw.{primary['source_table']}{joins} WHERE {where}"
    )


def test_each_of_rositas_39_claims_rules_yields_the_rows_of_its_plain_select(site, shared_data):
    path = shared_data / "rosita/vt-medicaid-etl-rules-2013-09-17.csv"
    layout, rules = defaultdict(dict), defaultdict(list)
    spec = shared_data / "rosita/vt-medicaid-spec-2013-09-17.csv"
    for table, column, type_, length in re.findall(r"^(vt_\w+)\|(\w+)\|(\w+)\|(\d+)", spec.read_text(), re.MULTILINE):
        number = str(len(layout[table]) + 1)[-int(length) :]
        layout[table][column] = {"date": "2012-03-04", "decimal": "12.5"}.get(type_, number)
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            rules[row["rule_order"]].append(row)
    site.partner(staging="text")
    write_rules(site, path)
    shutil.copyfile(spec, site.home / "include/rules/own/layout.csv")
    site.query(f"{V4_VOCABULARY} CREATE SCHEMA raw; CREATE SCHEMA std")
    # One target exists, with types that a bare NULL and '1880' have to fit. detl creates the others.
    types = {row["target_column"]: "text" for row in rules["21"] if row["map_type"] == "VALUE"}
    types |= dict.fromkeys(("year_of_birth", "month_of_birth", "day_of_birth"), "numeric(4)")
    site.query(f"CREATE TABLE std.x_demographic ({', '.join(map(' '.join, types.items()))})")
    for table, rows in made_up(layout).items():
        site.write(f"data/p/{table}.csv", "\n".join("|".join(row) for row in [rows[0], *map(dict.values, rows)]))
        values = ", ".join(str(tuple(row.values())) for row in rows)
        site.query(f"CREATE TABLE raw.{table} ({', '.join(rows[0])}) AS VALUES {values}")

    report = site.run()["rules"]

    assert len(rules) == len(report) == 39
    for name, rows in rules.items():
        columns, select = plain_select(rows)
        by_key = defaultdict(list)
        for key, *values in site.query(select):
            by_key[key].append(tuple(values))
        actual = site.query(
            f"SELECT {', '.join(f'{column}::text' for column in columns)} FROM std.{rows[0]['target_table']} "
            "WHERE detl_rule = %s",
            [name],
        )
        assert actual, name
        assert Counter(actual) == Counter(versions[-1] for versions in by_key.values()), name
    assert site.query("SELECT DISTINCT x_provider_first, x_provider_middle, x_provider_last FROM std.provider") == [
        ("Jo", "Q", "Doe")
    ]
    assert site.query("SELECT DISTINCT x_drug_name, drug_exposure_start_date FROM std.drug_exposure") == [
        ("Aspirin 81 mg", date(2012, 3, 4))
    ]
