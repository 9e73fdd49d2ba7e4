"""What drafts load from tables that are shaped like real hospitals'. All values are invented."""

import pytest

from small_lab import GLUCOSE, listed

PATIENTS = "subject_id,gender,birth_year\n9001,F,1950\n9002,M,1960\n"
LESS_THAN = 4171756


def load(site, **files):
    for name, text in {"patients": PATIENTS, **files}.items():
        site.write(f"data/p/{name}.csv", text)
    done = site.cli("scaffold", site.home / "data/p")
    assert done.returncode == 0, done.stderr
    site.run()
    return done.stdout


def test_several_codes_of_one_drug_load_it_once_and_an_ndc_gets_its_zeros_back(site):
    load(
        site,
        prescriptions="""
        subject_id,starttime,drug,formulary_drug_cd,ndc
        9001,2024-01-02 08:00:00,Celecoxib,CELE200,00025152531
        9002,2024-01-03 08:00:00,Diclofenac,DICL75,781178901
        9002,2024-01-04 08:00:00,Heparin,HEPA5,
        """,
    )
    assert site.count("drug_exposure") == 3
    assert {each.code: each.name for each in listed(site).codes if each.is_event} == {
        "00025152531": "Celecoxib",
        "00781178901": "Diclofenac",
        "HEPA5": "Heparin",
    }


def test_a_comparator_and_a_pressure_keep_their_meaning(site):
    load(
        site,
        labs="""
        lab_id,subject_id,lab_date,loinc,result,unit
        1,9001,2023-03-01,2339-0,110,mg/dL
        2,9001,2023-03-04,2339-0,<0.2,mg/dL
        """,
        omr="""
        subject_id,chartdate,result_name,result_value
        9001,2024-01-02,Blood Pressure,120/80
        9002,2024-01-03,Weight (Lbs),150
        """,
    )
    query = "SELECT value_as_number::float, operator_concept_id FROM measurement WHERE measurement_concept_id = %s"
    assert {number: operator == LESS_THAN for number, operator in site.query(query, [GLUCOSE])} == {
        110: False,
        0.2: True,
    }
    query = "SELECT concept_code, value_as_number FROM measurement JOIN concept ON concept_id = measurement_concept_id"
    assert sorted(site.query(f"{query} WHERE concept_code LIKE '84%'")) == [("8462-4", 80), ("8480-6", 120)]
    assert [(each.code, each.unit) for each in listed(site).codes if each.is_event] == [("Weight (Lbs)", "Lbs")]
    assert site.count("measurement WHERE unit_source_value = 'mm[Hg]'") == 2


def test_a_reversal_goes_with_what_it_undoes(site):
    load(
        site,
        prescriptions="""
        rx_id,subject_id,fill_date,ndc,days_supply,quantity
        1,9001,2023-03-01,13668021990,30,30
        2,9002,2023-03-01,13668021990,-30,-30
        3,9001,2023-04-01,13668021990,90,90
        4,9001,2023-04-01,13668021990,-90,-90
        """,
    )
    assert site.query("SELECT days_supply, drug_exposure_start_date::text FROM drug_exposure") == [(30, "2023-03-01")]


def test_events_are_dated_by_their_stay_and_a_version_picks_the_vocabulary(site):
    load(
        site,
        admissions="""
        subject_id,hadm_id,admittime,dischtime
        9001,2000001,2024-01-02 08:00:00,2024-01-05 08:00:00
        9002,2000002,2014-02-02 08:00:00,2014-02-05 08:00:00
        """,
        transfers="""
        subject_id,hadm_id,transfer_id,careunit,intime,outtime
        9001,2000001,3000001,ICU,2024-01-02 08:00:00,2024-01-03 08:00:00
        9001,2000001,3000002,Medicine,2024-01-03 08:00:00,2024-01-05 08:00:00
        """,
        diagnoses_icd="""
        subject_id,hadm_id,seq_num,icd_code,icd_version
        9001,2000001,1,E119,10
        9002,2000002,1,4019,9
        """,
    )
    assert (site.count("visit_occurrence"), site.count("visit_detail")) == (2, 2)
    query = "SELECT condition_source_value, condition_start_date::text FROM condition_occurrence"
    assert sorted(site.query(f"{query} WHERE visit_occurrence_id > 0")) == [
        ("4019", "2014-02-02"),
        ("E119", "2024-01-02"),
    ]
    assert {each.code: each.vocabulary for each in listed(site).codes if each.is_event} == {
        "4019": "ICD9CM",
        "E119": "ICD10CM",
    }


def test_a_dictionary_names_the_codes_and_the_profile_shows_those_that_many_share(site):
    people = range(9000, 9012)
    results = "".join(f"{n},{n},50912,2024-01-02 08:00:00,1.{n % 10},mg/dL\n" for n in people)
    load(
        site,
        patients="subject_id,gender,birth_year\n" + "".join(f"{n},F,1950\n" for n in people),
        labevents=f"labevent_id,subject_id,itemid,charttime,valuenum,valueuom\n{results}",
        d_labitems="itemid,label,fluid\n50912,Creatinine,Blood\n50971,Potassium,Blood\n",
    )
    (code,) = (each for each in listed(site).codes if each.is_event)
    assert (code.code, code.name, code.unit, code.specimen, code.rows) == ("50912", "Creatinine", "mg/dL", "Blood", 12)
    profile = site.cli("profile", "p").stdout
    assert ("50912 (12)" in profile, "mg/dL (12)" in profile, "9003" in profile) == (True, True, False)


@pytest.mark.parametrize(
    ("text", "lacking"),
    [
        ("seen,loinc\n2024-01-02,2339-0\n", "patient"),
        ("subject_id,loinc\n9001,2339-0\n", "date"),
        ("subject_id,seen\n9001,2024-01-02\n", "code"),
    ],
)
def test_a_table_that_is_passed_over_says_what_it_lacks(project, text, lacking):
    project.write("data/p/patients.csv", PATIENTS), project.write("data/p/things.csv", text)
    (line,) = (x for x in project.cli("scaffold", project.home / "data/p").stdout.splitlines() if "reads things" in x)
    assert f"no {lacking} was found" in line


def test_a_culture_loads_once_and_takes_no_antibiotics_number(site):
    load(
        site,
        microbiology="""
        micro_id,subject_id,specimen_id,charttime,test_itemid,test_name,org_name,ab_name,dilution_value
        1,9001,501,2024-01-02 08:00:00,90039,URINE CULTURE,E. COLI,AMPICILLIN,32
        2,9001,501,2024-01-02 08:00:00,90039,URINE CULTURE,E. COLI,GENTAMICIN,1
        3,9002,502,2024-01-03 08:00:00,90039,URINE CULTURE,,,
        """,
    )
    assert site.column("SELECT value_as_number FROM measurement") == [None, None]
    assert ("local_organism", "E. COLI") in [(each.vocabulary, each.code) for each in listed(site).codes]


def test_a_comparator_in_a_column_of_its_own_stays_with_its_number(site):
    load(
        site,
        labs="subject_id,lab_date,loinc,result_modifier,result_num\n9001,2023-03-01,2339-0,LT,5\n9002,2023-03-01,2339-0,EQ,6",
    )
    assert site.column("SELECT value_as_number FROM measurement WHERE operator_concept_id = %s", [LESS_THAN]) == [5]


def test_only_doses_that_were_given_load_and_they_are_told_from_orders(site):
    entries = ("Administered", "Not Given", "Hold Dose", "Not Flushed", "Stopped", "Started")
    load(
        site,
        emar="subject_id,charttime,medication,event_txt\n"
        + "".join(f"9001,2024-01-02 0{n}:00:00,Heparin,{entry}\n" for n, entry in enumerate(entries)),
        prescriptions="subject_id,starttime,drug,status\n9001,2024-01-01 09:00:00,Heparin,Stopped",
    )
    query = (
        "SELECT drug_type_concept_id, extract(hour FROM drug_exposure_start_datetime) FROM drug_exposure ORDER BY 1, 2"
    )
    assert site.query(query) == [(32818, 0), (32818, 5), (32838, 9)]


def test_a_stays_id_that_is_unique_elsewhere_too_leads_to_the_stay_and_shifted_dates_give_periods(site):
    stays = "".join(f"9001,200000{n},216{n}-01-02 08:00:00,216{n}-01-05 08:00:00,WHITE\n" for n in range(3))
    report = load(
        site,
        admissions=f"subject_id,hadm_id,admittime,dischtime,race\n{stays}",
        scores="subject_id,hadm_id,charttime,loinc,value\n9001,2000001,2161-01-03 08:00:00,2339-0,7",
        labs="subject_id,hadm_id,charttime,loinc,value\n" + "9001,2000001,2161-01-03 08:00:00,2339-0,8\n" * 2,
    )
    assert site.count("measurement WHERE visit_occurrence_id > 0") == 3
    assert site.value("SELECT max(observation_period_end_date)::text FROM observation_period") == "2162-01-05"
    assert "Of admissions, no rule reads race." in report
