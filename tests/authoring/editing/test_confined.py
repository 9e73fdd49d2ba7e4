"""What a draft rule can and cannot do in a preview or a check."""

import re
from dataclasses import replace

import psycopg
import pytest

from detl.authoring.checking.check import check
from detl.authoring.editing import confined
from detl.errors import DetlError
from detl.sample.hospital import Hospital
from small_clinic import PEOPLE

CARDS = """
rule cards holders
PRIMARY cards | cards.ssn
ssn = cards.ssn
kind = cards.kind
"""
TRIAL = "rule trial tried\nPRIMARY people | people.id\n"


@pytest.fixture
def clinic(site):
    site.layout(people="*id born:integer ssn! pin!:integer phone!", cards="ssn! kind")
    site.rules(PEOPLE + "WHERE people.ssn <> '' AND people.pin > 0\n" + CARDS)
    for name in ("p", "other"):
        site.partner(name)
        site.write(f"data/{name}/people.csv", "id,born,ssn,pin,phone\na,1980,SECRET-1,4711,SECRET-2")
        site.write(f"data/{name}/cards.csv", "ssn,kind\nSECRET-1,gold\nSECRET-3,grey")
        site.run(name)
    return site


def drafted(site, rules):
    site.rules(PEOPLE + rules, "draft")
    sheets = [site.home / f"include/rules/{name}/rules.csv" for name in ("own", "draft")]
    return replace(site.setup(), drafts=dict([sheets]))


def tried(site, lines, before=CARDS):
    with site.db() as db:
        found = confined.sample(site.setup(), drafted(site, before + TRIAL + lines), db, "trial")
    return [dict(zip(found.columns, row, strict=True)) for row in found.rows], found


def test_identifiers_are_stand_ins_that_still_join(clinic):
    joins = "JOIN cards | cards.ssn = people.ssn\nJOIN holders | holders.ssn = people.ssn\n"
    values = "a = people.born\nb = holders.kind\nc = people.phone\nd = concat(people, cards, holders)\n"
    (row,), found = tried(clinic, joins + values + "e = concept('SNOMED', '44054006')\nf = people._file")
    assert [row[name] for name in "abcef"] == ["1980", "gold", None, "201826", "people.csv"]
    assert not re.search("SECRET|,4711,", str(row))
    assert sorted(found.stand_ins) == ["cards.ssn", "holders.ssn", "people.phone", "people.ssn"]
    assert clinic.column("SELECT nspname FROM pg_namespace WHERE nspname ~ 'preview'") == []


def test_a_draft_cannot_declare_a_stored_column_harmless(clinic):
    (row,), _ = tried(
        clinic, "JOIN holders | holders.kind = 'gold'\na = holders.ssn", CARDS.replace("= cards.ssn", "= 1")
    )
    assert "SECRET" not in row["a"]


def test_pseudonyms_are_not_the_warehouses(clinic):
    real = clinic.value("SELECT detl.pseudonym('a', inner_key, outer_key) FROM detl.secret")
    (row,), _ = tried(clinic, "a = pseudonym('a')")
    assert len(row["a"]) == len(real)
    assert row["a"] != real


def test_it_reads_nothing_else_and_writes_nothing(clinic):
    clinic.query("CREATE SEQUENCE public.counter; GRANT ALL ON public.counter TO public")
    tables = ("detl_p.people", "detl_other.people", "detl.secret", "detl.part", "cdm.person", "pg_authid")
    refusals = {f"query_to_xml('TABLE {table}', true, true, '')": "permission denied" for table in tables} | {
        "set_config('role', 'none', true)": "within security-definer function",
        "set_config('session_authorization', 'detl', true)": "within security-definer function",
        "pg_read_file('postgresql.conf')": "permission denied",
        "query_to_xml('SELECT nextval(''public.counter'')', true, true, '')": "read-only",
    }
    for value, message in refusals.items():
        with pytest.raises(DetlError, match=message):
            tried(clinic, f"a = {value}")


def test_rows_and_time_are_limited(clinic, monkeypatch):
    rows, found = tried(clinic, "JOIN unnest(array_fill(1, ARRAY[500])) AS u (n) | true\na = repeat('x', 999)")
    assert (len(rows), found.has_more, len(rows[0]["a"])) == (confined.ROWS, True, 200)
    monkeypatch.setattr(confined, "SECONDS", 0.2)
    with pytest.raises(DetlError, match=r"took more than 0\.2 seconds"):
        tried(
            clinic,
            "a = query_to_xml('SELECT set_config(''statement_timeout'', ''0'', true), pg_sleep(30)', true, true, '')",
        )


def test_a_check_of_a_draft_calls_none_of_its_functions(clinic):
    """Planning would, and whether that fails would tell what they read."""
    draft = drafted(
        clinic, TRIAL + "a = 1\nWHERE people.born = length(table_to_xml('detl.secret', true, true, '')::text) / 0"
    )
    with clinic.db() as db:
        assert [len(check(draft, db, is_trusted=trusted).problems) for trusted in (True, False)] == [1, 0]
        assert db.objection("SELECT 1; SELECT 2")


def test_a_user_who_may_not_make_roles_is_told_what_to_ask_for(new_site, databases, sample_vocabulary):
    site = new_site()
    site.url = databases.empty()
    site.query(f"CREATE ROLE author LOGIN PASSWORD 'a'; ALTER DATABASE {site.url.rpartition('/')[2]} OWNER TO author")
    admin, site.url = site.url, re.sub("//.*@", "//author:a@", site.url)
    site.layout(people="*id born:integer"), site.rules(PEOPLE), site.partner()
    site.write("data/p/people.csv", "id,born\na,1980")
    assert site.cli("vocab", "load", sample_vocabulary).returncode == 0
    with pytest.raises(DetlError, match=f'GRANT {confined.ROLE} TO "author"'):
        tried(site, "a = 1", "")
    with site.db() as db, psycopg.connect(admin, autocommit=True) as connection:
        if not db.value("SELECT to_regrole(%s)", [confined.ROLE]):
            connection.execute(f"CREATE ROLE {confined.ROLE}")
        connection.execute(f"GRANT {confined.ROLE} TO author")
    assert tried(site, "a = concept('SNOMED', '44054006') + people.born", "")[0][0]["a"] == str(201826 + 1980)


@pytest.mark.parametrize("rules", ["synthea-csv", "fhir-r4"])
def test_every_built_in_rule_gives_as_many_rows_as_in_a_run(site, rules, monkeypatch):
    monkeypatch.setattr(confined, "ROWS", 10_000)
    getattr(Hospital(3), "write_csv" if rules == "synthea-csv" else "write_fhir")(site.home / "data/p")
    site.partner(rules=rules, match=["ssn", "birth_date"])
    site.run()
    setup, expected = site.setup(), dict(site.query("SELECT rule, kept FROM detl.work WHERE kept > 0"))
    with site.db() as db:
        expected.pop("patient_street", None)  # a stand-in is no street
        assert {name: len(confined.sample(setup, setup, db, name).rows) for name in expected} == expected
