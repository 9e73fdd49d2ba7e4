import csv
import gzip

import openpyxl
import pytest

from detl.authoring.drafting.scaffold import scaffold
from detl.errors import DetlError, Refused, UsageError
from detl.project.folder import Project

PATIENTS = "patient_id,birth_date,sex\n1,1950-01-31,F\n2,1960-02-28,M\n3,1970-03-15,F\n"


def draft(site, files=None, folder=None, **options):
    for name, text in (files or {}).items():
        site.write(f"data/p/{name}", text)
    return scaffold(Project.open(site.home), folder or site.home / "data" / "p", "p", **options)


def layout(site):
    setup = site.setup()
    setup.plan.all()
    tables = setup.plan.names.rule_set.layout.values()
    return {f"{table.name}.{column.name}": column for table in tables for column in table.columns}


def records(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return list(csv.DictReader(file))


def test_drafts_for_synthea_load_as_they_are(site, shared_data):
    folder = shared_data / "synthea-csv"
    draft(site, folder=folder)
    columns, report = layout(site), site.run()
    assert columns["observations.encounter"].references == ("encounters", "id")
    assert columns["claims.appointmentid"].references == ("encounters", "id")
    assert not any(column.key for name, column in columns.items() if name.startswith("devices."))
    for name in ("ssn", "drivers", "passport", "first", "last", "maiden", "birthplace", "address", "zip", "lat", "lon"):
        assert columns[f"patients.{name}"].identifier, name
    for name in ("encounters", "conditions", "medications", "observations", "procedures", "providers"):
        assert report["rules"][name]["loaded"] == len(records(folder / f"{name}.csv"))
    patients = records(folder / "patients.csv")
    expected = [(int(row["BIRTHDATE"][:4]), {"M": 8507, "F": 8532}[row["GENDER"]]) for row in patients]
    assert sorted(site.query("SELECT year_of_birth, gender_concept_id FROM person")) == sorted(expected)
    everything = str(site.tables())
    assert not any(row[column] in everything for row in patients for column in ("Id", "SSN", "LAST", "ADDRESS"))


def test_drafts_for_synpuf_join_its_yearly_files_and_do_not_guess_numbered_sexes(site, shared_data):
    files = sorted((shared_data / "synpuf").iterdir())
    for path in files:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
            lines = file.readlines()[: 600 if "Beneficiary" in path.name else 100]
        site.write(f"data/p/{path.name.removesuffix('.gz')}", "".join(lines))
    report = draft(site).report
    tables = site.setup().plan.names.rule_set.layout
    assert list(tables) == [
        "beneficiary_summary",
        "carrier_claims",
        "inpatient_claims",
        "outpatient_claims",
        "prescription_drug_events",
    ]
    site.run()
    assert site.query("SELECT gender_concept_id, count(*) FROM person GROUP BY 1") == [(0, 500)]
    assert "bene_sex_ident_cd has values that give concept 0" in report
    drugs = records(next((site.home / "data" / "p").glob("*Drug*")))
    assert sorted(site.column("SELECT drug_source_value FROM drug_exposure")) == sorted(
        row["PROD_SRVC_ID"] for row in drugs
    )
    claims = records(next((site.home / "data" / "p").glob("*Inpatient*")))
    diagnoses = sum(bool(cell) for row in claims for name, cell in row.items() if "DGNS" in name)
    query = "SELECT count(*) FROM condition_occurrence JOIN visit_occurrence USING (visit_occurrence_id) WHERE visit_concept_id = 9201"
    assert site.value(query) == diagnoses


def test_a_german_export_with_awkward_names_loads(site):
    long = "Ein sehr langer Name für eine Spalte, die niemand je lesen wird"
    files = {
        "2024/Patienten.csv": f"Export vom 1.2.2024\n\nPatientenNr;Geburtsdatum;Geschlecht;Straße;=1+1 x;{long}\n007;31.01.1950;w;Am Weg 1;a;b\n008;28.02.1960;m;Am Weg 2;a;b\n",
        "2024/Fälle.csv": "FallNr;PatientenNr;Aufnahme;Entlassung;Fallart\n1;007;01.03.2024 08:00;NULL;ambulant\n2;008;02.03.2024 09:30;05.03.2024 10:00;stationär\n",
        "2024/order.txt": "FallNr|LOINC|Wert|Einheit\n1|2339-0|101,5|mg/dL\n2|2339-0|NA|mg/dL\n",
        "README.txt": "Dear colleagues,\nhere are the files.\nWith thanks, and regards, the clinic\n",
    }
    for name, text in files.items():
        site.write(f"data/p/{name}", "").write_bytes(text.replace("\n", "\r\n").encode("cp1252"))
    with pytest.raises(Refused, match="--encoding"):
        draft(site)
    assert "not read: README.txt" in draft(site, encoding="cp1252").report
    assert [each for each in site.run()["problems"] if each["severity"] != "note"] == []
    assert site.query(
        "SELECT year_of_birth, gender_concept_id, visit_concept_id, visit_end_date::text, measurement_concept_id, value_as_number::float "
        "FROM person JOIN visit_occurrence USING (person_id) JOIN measurement USING (visit_occurrence_id) ORDER BY 1"
    ) == [(1950, 8532, 9202, "2024-03-01", 3000483, 101.5), (1960, 8507, 9201, "2024-03-05", 3000483, None)]


def test_visits_of_two_tables_that_both_count_from_one_stay_apart(site):
    header = "id,patient_id,start,diagnosis\n"
    files = {
        "inpatient_visits.csv": header + "1,1,2020-01-01,44054006\n",
        "outpatient_visits.csv": header + "1,2,2020-01-02,59621000\n",
    }
    draft(site, {"patients.csv": PATIENTS, **files})
    site.run()
    query = "SELECT visit_concept_id, condition_concept_id FROM visit_occurrence JOIN condition_occurrence USING (visit_occurrence_id, person_id)"
    assert sorted(site.query(query)) == [(9201, 201826), (9202, 320128)]


@pytest.mark.parametrize(
    ("name", "cells", "type_", "settings"),
    [
        ("x", ["1", "-20"], "integer", {}),
        ("x", ["1", "020"], "varchar", {}),
        ("dx_code", ["4019", "250.00"], "varchar", {}),
        ("x", ["1", "2.5", "N/A"], "decimal", {"missing": ("N/A",)}),
        ("x", ["NA", "K"], "varchar", {}),
        ("x", ["1,250", "3"], "varchar", {}),
        ("x", ["1,250", "0,5"], "decimal", {"decimal": ","}),
        ("x", ["20200131", "19991231"], "date", {}),
        ("x", ["2020-01-31 00:00:00"], "date", {}),
        ("x", ["2020-01-31", "2020-01-31T08:00:00Z"], "timestamp", {}),
        ("x", ["01/02/2020", "01/31/2020"], "date", {"date_format": "%m/%d/%Y"}),
        ("x", ["01/02/2020", "31/01/2020 08:00"], "timestamp", {"date_format": "%d/%m/%Y"}),
        ("x", ["01/02/2020"], "date", {}),
        ("x", ["01/31/20"], "date", {}),
        ("x", ["true", "FALSE"], "boolean", {}),
        ("x", ["a" * 900], "text", {}),
    ],
)
def test_types_and_settings_follow_only_from_what_can_be_read_one_way(project, name, cells, type_, settings):
    draft(
        project, {"patients.csv": PATIENTS, "things.csv": f"kind;{name}\n" + "".join(f"a;{cell}\n" for cell in cells)}
    )
    assert layout(project)[f"things.{name}"].type == type_
    assert project.setup().partner.source.model_dump(exclude_unset=True) == {
        "type": "csv",
        "path": "data/p",
        **settings,
    }


def test_keys_need_more_than_chance(project):
    files = {
        "patients.csv": "row_id,mrn,dob,contact_by\n1,A7,1950-01-31,a@example.org\n2,B8,1960-02-28,\n",
        "visits.csv": "id,mrn,date,room_id\n1,A7,2020-01-01,1\n2,B8,2020-01-02,2\n",
        "labs.csv": "visit_id,provider_id,code\n1,1,X\n2,2,Y\n",
        "lines.csv": "bill_id,line,amount\n1,1,5\n1,2,5\n",
        "meds.csv": "med_id,mrn,code\n1,A7,X\n1,A7,Y\n",
    }
    draft(project, files)
    columns = layout(project)
    assert {name for name, column in columns.items() if column.key} == {
        "patients.mrn",
        "visits.id",
        "lines.bill_id",
        "lines.line",
    }
    assert {name: column.references for name, column in columns.items() if column.references} == {
        "visits.mrn": ("patients", "mrn"),
        "meds.mrn": ("patients", "mrn"),
        "labs.visit_id": ("visits", "id"),
    }
    assert columns["patients.contact_by"].identifier


def test_each_file_is_read_as_the_table_that_it_was_drafted_for(project):
    codes = "patient_id,date,code\n1,2020-01-01,X\n"
    files = {
        "site_patients.csv": PATIENTS,
        "site_lab_2020_01.csv": codes,
        "site_lab_2020_02.csv": "patient_id,date,code,flag\n2,2020-02-01,Y,H\n",
        "site_lab_orders.csv": codes,
        "site_diagnoses [new].csv": codes,
    }
    draft(project, files)
    assert layout(project)["lab.flag"].optional
    assert [project.setup().source.feed_of(name, project.home / "data/p" / name) for name in files] == [
        "patients",
        "lab",
        "lab",
        "lab_orders",
        "diagnoses_new",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Smith,1950-01-31,F\nJones,1960-02-28,M\n", "line 1: this line looks like data"),
        ("id,Name,name\n1,Smith,Smith\n", "columns 2, 3 repeat a name"),
        ('id,name\n1,"Smith\n', "line 2: a quoted cell does not end"),
        ("", "the file is empty"),
    ],
)
def test_a_file_that_cannot_be_read_leaves_nothing_behind(project, text, message):
    with pytest.raises(Refused, match=message) as refusal:
        draft(project, {"patients.csv": PATIENTS, "other.csv": text})
    assert "Smith" not in str(refusal.value)
    assert not list((project.home / "include" / "rules").iterdir())
    assert not Project.open(project.home).partner_files()


@pytest.mark.parametrize("existing", ["partners/p.yaml", "partners/p.yml", "rules/p/rules.csv"])
def test_nothing_is_overwritten(project, existing):
    project.write(f"include/{existing}", "mine")
    before = {path: path.read_bytes() for path in (project.home / "include").rglob("*.*")}
    with pytest.raises(UsageError, match="exists already"):
        draft(project, {"patients.csv": PATIENTS})
    assert {path: path.read_bytes() for path in (project.home / "include").rglob("*.*")} == before


def test_what_cannot_be_drafted_is_said(project):
    folder = project.write("data/synthea-csv/notes.pdf", "").parent
    with pytest.raises(UsageError, match="built-in rule set"):
        scaffold(Project.open(project.home), folder)
    with pytest.raises(UsageError, match="name is 1 to 40"):
        scaffold(Project.open(project.home), folder, "../p")
    with pytest.raises(DetlError, match="holds no CSV file"):
        draft(project, folder=folder)
    assert "no rule is drafted" in draft(project, {"prices.csv": "item,price\na,1\n"}).report


@pytest.mark.parametrize(
    ("name", "cells", "note"),
    [
        ("seen", "2020-01-31|2020-02-28|0000-00-00", "look like dates"),
        ("seen", "2020-01-31|2020-02-28|unknown", "look like dates"),
        ("cost", "12.5|(3.25)|7", "look like numbers"),
        ("cost", "12.5 EUR|3 EUR|7 EUR", "look like numbers"),
        ("cost", "12.5|#DIV/0!|7", "look like numbers"),
        ("visit_date", "45296|45368|45291", "day numbers"),
        ("ward", "001|102|103", None),
        ("cost", "45296|45368|NULL", None),
    ],
)
def test_a_column_that_nearly_has_a_type_gets_a_note(project, name, cells, note):
    rows = "".join(f"{n},{cell}\n" for n, cell in enumerate(cells.split("|"), 1))
    report = draft(project, {"patients.csv": PATIENTS, "things.csv": f"patient_id,{name}\n{rows}"}).report
    lines = [line for line in report.splitlines() if f"things.{name}" in line]
    assert [note in line for line in lines] == [True] * bool(note)


def test_a_first_line_with_an_id_like_those_below_is_no_header(project):
    contacts = "".join(f"P{number},Secret,Mary\n" for number in range(5))
    with pytest.raises(Refused, match="looks like data"):
        draft(project, {"patients.csv": PATIENTS, "contacts.csv": contacts})


def test_what_a_draft_could_get_wrong_is_noted(project):
    files = {
        "patients.csv": "patient_id,birth_date\n1,20000\n2,20001\n3,20002\n",
        "family_history.csv": "patient_id,date,snomed\n1,3/28/2020,44054006\n",
        "problems.csv": "patient_id,date,stop_date,snomed,status\n1,28/03/2020,,44054006,entered-in-error\n",
    }
    report = draft(project, files).report
    for words in ("of relatives", "problems.stop_date have no", "not all in one form"):
        assert words in report
    plan = project.setup().plan
    assert [name for name in plan.rules if "family" in name] == []
    assert "entered-in-error" in plan.compiled("problems").select
    assert "year_of_birth" in plan.compiled("person").blanks


def test_a_workbooks_other_sheets_are_noted(project):
    book = openpyxl.Workbook()
    for line in PATIENTS.split():
        book.active.append(line.split(","))
    book.create_sheet("Diagnoses").append(["who", "what"])
    (project.home / "data/p").mkdir(parents=True)
    book.save(project.home / "data/p/patients.xlsx")
    assert "patients.xlsx: sheet 2" in draft(project).report


def test_an_id_is_the_key_of_the_table_that_it_is_named_for(project):
    rows = "patient_id,stay_id,seen\n1,3000001,2020-01-01\n2,3000002,2020-01-02\n"
    draft(project, {"patients.csv": PATIENTS, "alarms.csv": rows, "icustays.csv": rows})
    columns = layout(project)
    assert (columns["alarms.stay_id"].references, columns["alarms.stay_id"].key) == (("icustays", "stay_id"), False)
