"""A research network's tables: orders with their results, a column for each vital sign, and reversed fills."""

from random import Random

from made_up import DIAGNOSES, DRUGS, PATIENTS, TESTS, Tables, born, result, rows, stays

KEY = """
demographic -> person: birth=birth_date gender=sex race=race ethnicity=hispanic
death -> death: person=patid start=death_date
provider -> provider:
encounter -> visit_occurrence: person=patid start=admit_date end=discharge_date kind=enc_type provider=providerid
diagnosis -> stem: person=patid visit=encounterid concept=dx start=dx_date provider=providerid
procedures -> stem: person=patid visit=encounterid concept=px start=px_date
lab_order -> none
lab_result -> stem: person=lab_order.patid visit=lab_order.encounterid concept=lab_loinc start=specimen_date value=raw_result unit=result_unit
vital -> stem: person=patid visit=encounterid concept=systolic start=measure_date value=systolic
dispensing -> stem: person=patid concept=ndc|rxnorm_cui start=dispense_date quantity=dispense_amt days_supply=days_supply
enrollment -> none
"""  # noqa: E501


def tables(chance: Random) -> Tables:
    visits = [
        (f"E{s.number:05}", f"P{s.patient:04}", s.start.date(), s.end.date(), f"D{s.number % 6:03}")
        for s in stays(chance)
    ]
    fills = [(v[1], v[2], drug[1], drug[2], 30) for v in visits for drug in chance.sample(DRUGS, 1)]
    fills += [(*each[:4], -30) for each in fills[:5]]
    return {
        "demographic": rows(
            "patid birth_date sex race hispanic",
            [(f"P{n:04}", born(chance), "FM"[n % 2], f"0{n % 5 + 1}", "YN"[n % 3 > 0]) for n in PATIENTS],
        ),
        "death": rows("patid death_date death_source", [(f"P{n:04}", "2024-02-01", "L") for n in (3, 9)]),
        "provider": rows(
            "providerid provider_sex provider_npi", [(f"D{n:03}", "FM"[n % 2], 1_999_999_900 + n) for n in range(6)]
        ),
        "encounter": rows(
            "encounterid patid admit_date discharge_date providerid enc_type primary_dx",
            [(*v, chance.choice(["IP", "AV", "ED"]), "E11.9") for v in visits],
        ),
        "diagnosis": rows(
            "diagnosisid encounterid patid dx_date providerid dx dx_type pdx",
            [
                (
                    f"X{n}",
                    *v[:3],
                    v[4],
                    *chance.choice([("E11.9", "10"), (chance.choice([*DIAGNOSES.values()]), "09")]),
                    "P",
                )
                for n, v in enumerate(visits * 2, 100)
            ],
        ),
        "procedures": rows(
            "proceduresid encounterid patid px_date px",
            [(f"Y{n}", *v[:3], chance.choice(["45378", "93000", "G0008"])) for n, v in enumerate(visits, 100)],
        ),
        "lab_order": rows(
            "order_id encounterid patid order_date test_code", [(f"O{v[0]}", *v[:3], "BMP") for v in visits]
        ),
        "lab_result": rows(
            "order_id specimen_date lab_loinc raw_lab_name raw_result result_unit specimen_source",
            [(f"O{v[0]}", v[2], t[1], t[0], result(chance, t[3]), t[2], "Serum") for v in visits for t in TESTS],
        ),
        "vital": rows(
            "vitalid encounterid patid measure_date ht wt systolic diastolic",
            [(f"V{n}", *v[:3], 68, 150 + n % 50, 100 + n % 60, 80) for n, v in enumerate(visits, 100)],
        ),
        "dispensing": rows(
            "dispensingid patid dispense_date ndc rxnorm_cui days_supply dispense_amt",
            [(f"F{n}", *fill, 2 * fill[4]) for n, fill in enumerate(fills, 100)],
        ),
        "enrollment": rows("patid enr_start_date plan_code", [(f"P{n:04}", "2020-01-01", "HMO") for n in PATIENTS]),
    }
