"""A hospital's research extract: long tables with dictionaries, codes with versions, and transfers."""

from random import Random

from made_up import DIAGNOSES, DRUGS, PATIENTS, TESTS, Tables, result, rows, stays

KEY = """
patients -> person: birth=anchor_age gender=gender
patients -> death: person=subject_id start=dod
admissions -> visit_occurrence: person=subject_id start=admittime end=dischtime kind=admission_type
transfers -> visit_detail: person=subject_id visit=hadm_id start=intime end=outtime kind=careunit
diagnoses_icd -> stem: person=subject_id visit=hadm_id concept=icd_code start=admissions.admittime
d_icd_diagnoses -> none
labevents -> stem: person=subject_id visit=hadm_id concept=itemid start=charttime value=valuenum unit=valueuom low=ref_range_lower high=ref_range_upper
d_labitems -> none
prescriptions -> stem: person=subject_id visit=hadm_id concept=ndc start=starttime end=stoptime route=route
omr -> stem: person=subject_id concept=result_name start=chartdate value=result_value unit=result_name
microbiology -> stem: person=subject_id concept=test_itemid start=charttime
caregiver_log -> none
"""  # noqa: E501


def tables(chance: Random) -> Tables:
    visits = [(10_000 + s.patient, 200_000 + 7 * s.number, s.start, s.end) for s in stays(chance)]
    codes = [
        *((code.replace(".", ""), 10) for code in DIAGNOSES),
        *((c.replace(".", ""), 9) for c in DIAGNOSES.values()),
    ]
    tests = [(v, n, each, result(chance, each[3])) for v in visits for n, each in enumerate(TESTS)]
    return {
        "patients": rows(
            "subject_id gender anchor_age anchor_year dod",
            [(10_000 + n, "FM"[n % 2], 20 + n, 2020 + n % 3, "" if n % 9 else "2024-05-01") for n in PATIENTS],
        ),
        "admissions": rows(
            "subject_id hadm_id admittime dischtime admission_type insurance",
            [(*v, chance.choice(["EMERGENCY", "ELECTIVE", "URGENT"]), "Other") for v in visits],
        ),
        "transfers": rows(
            "subject_id hadm_id transfer_id eventtype careunit intime outtime",
            [
                (*v[:2], 3 * v[1] + n, "transfer", ward, *v[2:])
                for v in visits
                for n, ward in enumerate(["Medicine", "ICU"])
            ],
        ),
        "diagnoses_icd": rows(
            "subject_id hadm_id seq_num icd_code icd_version",
            [(*v[:2], n, *code) for v in visits for n, code in enumerate(chance.sample(codes, 2), 1)],
        ),
        "d_icd_diagnoses": rows(
            "icd_code icd_version long_title",
            [(*code, f"Disease number {n}") for n, code in enumerate([*codes, ("486", 10)])],
        ),
        "labevents": rows(
            "labevent_id subject_id hadm_id itemid charttime storetime value valuenum valueuom "
            "ref_range_lower ref_range_upper",
            [
                (
                    id_,
                    *v[:2],
                    50_900 + n,
                    v[2],
                    v[3],
                    text,
                    "" if "<" in text else text,
                    test[2],
                    test[3] / 2,
                    test[3] * 2,
                )
                for id_, (v, n, test, text) in enumerate(tests, 1)
            ],
        ),
        "d_labitems": rows(
            "itemid label fluid category", [(50_900 + n, test[0], "Blood", "Chemistry") for n, test in enumerate(TESTS)]
        ),
        "prescriptions": rows(
            "subject_id hadm_id starttime stoptime drug formulary_drug_cd gsn ndc dose_val_rx route",
            [
                (*v, name, name[:4].upper(), "004490", ndc, 5, "PO")
                for v in visits
                for name, ndc, _ in chance.sample(DRUGS, 2)
            ],
        ),
        "omr": rows(
            "subject_id chartdate result_name result_value",
            [
                (v[0], v[2].date(), *pair)
                for v in visits
                for pair in (
                    ("Blood Pressure", f"{chance.randrange(100, 160)}/80"),
                    ("Weight (Lbs)", chance.randrange(99, 250)),
                )
            ],
        ),
        "microbiology": rows(
            "subject_id charttime spec_itemid spec_type_desc test_itemid test_name org_itemid org_name",
            [
                (v[0], v[2], 70_012, "BLOOD", 90_201, "Blood Culture", *chance.choice([("", ""), (80_002, "E COLI")]))
                for v in visits
            ],
        ),
        "caregiver_log": rows("login at action", [("u7", v[2], "view") for v in visits]),
    }
