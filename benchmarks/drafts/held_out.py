"""An invented hospital warehouse extract and its answer key, held out from the tuning of the rule drafter."""

import random
from datetime import date, datetime, timedelta

COLUMNS = {
    "pt_registry": "pt_key mrn surname given_name birth_dt admin_sex race_desc ethnic_grp zip5 expired_dt reg_dt",
    "practitioner": "pract_key npi display_name credential specialty_desc home_loc_key active_ind",
    "service_location": "loc_key loc_name loc_type city state_cd",
    "case_abstract": "case_no pt_key pt_class arrive_dttm depart_dttm attend_pract_key loc_key admit_dx_cd disch_disp",
    "bed_history": "move_key case_no loc_key level_of_care room_bed in_dttm out_dttm",
    "case_dx": "case_no rank_no dx_cd icd_rev poa_ind",
    "surgical_log": "log_no case_no pt_key surgeon_key incision_dttm closure_dttm cpt_1 cpt_2 asa_class",
    "charted_result": "result_key pt_key case_no catalog_key performed_dttm filed_dttm result_txt uom norm_lo norm_hi",
    "result_catalog": "catalog_key mnemonic long_name loinc_num section",
    "rx_claim": "claim_no pt_key prescriber_key fill_dt ndc11 rxcui label_name qty_disp days_sup rte txn_type paid_amt",
    "pt_coverage": "coverage_key pt_key carrier_name fin_class policy_no eff_dt term_dt",
    "chart_access": "audit_key pt_key login_name access_dttm action_cd workstation",
}

KEY = """\
pt_registry -> person: birth=birth_dt gender=admin_sex race=race_desc ethnicity=ethnic_grp
pt_registry -> death: person=pt_key start=expired_dt
practitioner -> provider:
service_location -> care_site:
case_abstract -> visit_occurrence: person=pt_key start=arrive_dttm end=depart_dttm kind=pt_class \
provider=attend_pract_key care_site=loc_key
case_abstract -> stem: person=pt_key visit=case_no provider=attend_pract_key concept=admit_dx_cd start=arrive_dttm
bed_history -> visit_detail: person=case_abstract.pt_key visit=case_no start=in_dttm end=out_dttm \
kind=level_of_care|service_location.loc_type care_site=loc_key
case_dx -> stem: person=case_abstract.pt_key visit=case_no concept=dx_cd \
start=case_abstract.arrive_dttm|case_abstract.depart_dttm
surgical_log -> stem: person=pt_key|case_abstract.pt_key visit=case_no provider=surgeon_key concept=cpt_1|cpt_2 \
start=incision_dttm end=closure_dttm
charted_result -> stem: person=pt_key|case_abstract.pt_key visit=case_no concept=result_catalog.loinc_num \
start=performed_dttm value=result_txt unit=uom low=norm_lo high=norm_hi
result_catalog -> none
rx_claim -> stem: person=pt_key provider=prescriber_key concept=ndc11|rxcui start=fill_dt quantity=qty_disp \
days_supply=days_sup route=rte
pt_coverage -> none
chart_access -> none
"""

SURNAMES = ["Ashgrove", "Brindlow", "Corvane", "Dellacott", "Eskerly", "Fenmoor", "Galdero", "Hollowin", "Imbrey"]
GIVEN = {"F": ["Alma", "Denise", "Ines", "Nora", "Priya"], "M": ["Colin", "Felix", "Omar", "Ruben", "Walter"]}
RACES = ["White", "White", "White", "Black or African American", "Asian", "Other", "Declined"]
ETHNICITIES = ["Not Hispanic or Latino"] * 4 + ["Hispanic or Latino", None]
SPECIALTIES = ["General Surgery", "Internal Medicine", "Cardiology", "Emergency Medicine", "Family Medicine"]
CARRIERS = [("Medicare", "MCR"), ("State Medicaid", "MCD"), ("Larkfield Mutual", "COM"), ("Tern Health HMO", "COM")]
LOCATIONS = {
    310: ("Emergency Department", "Emergency"),
    320: ("Eastgate Family Practice", "Clinic"),
    330: ("Heart and Vascular Clinic", "Clinic"),
    410: ("4 North", "Med/Surg"),
    420: ("5 South", "Telemetry"),
    430: ("Medical ICU", "Intensive Care"),
}
DIAGNOSES = [  # ICD-9-CM, ICD-10-CM
    ("401.9", "I10"),
    ("250.00", "E11.9"),
    ("486", "J18.9"),
    ("428.0", "I50.9"),
    ("599.0", "N39.0"),
    ("272.4", "E78.5"),
    ("427.31", "I48.91"),
    ("584.9", "N17.9"),
    ("530.81", "K21.9"),
]
SYMPTOMS = [("786.50", "R07.9"), ("786.05", "R06.02"), ("780.60", "R50.9"), ("789.00", "R10.9"), ("780.2", "R55")]
OPERATIONS = [("47562", None), ("44970", None), ("27447", None), ("43239", "45380"), ("49505", "55520")]
CATALOG = [  # mnemonic, name, LOINC, section, unit, normal range, mean, spread, decimals
    ("BP", "Blood pressure", "85354-9", "VITALS", "mmHg", (None, None), 130, 15, 0),
    ("HR", "Heart rate", "8867-4", "VITALS", "/min", (60, 100), 80, 12, 0),
    ("TEMP", "Body temperature", "8310-5", "VITALS", "degC", (None, None), 37, 0.5, 1),
    ("NA", "Sodium, serum", "2951-2", "CHEM", "mmol/L", (135, 145), 139, 4, 0),
    ("K", "Potassium, serum", "2823-3", "CHEM", "mmol/L", (3.5, 5.1), 4.2, 0.5, 1),
    ("CREAT", "Creatinine, serum", "2160-0", "CHEM", "mg/dL", (0.6, 1.3), 1.1, 0.2, 2),
    ("TBIL", "Bilirubin, total", "1975-2", "CHEM", "mg/dL", (0.2, 1.2), 0.5, 0.4, 1),
    ("HGB", "Hemoglobin", "718-7", "HEME", "g/dL", (12, 16.5), 13, 1.7, 1),
    ("UPROT", "Urine protein, dipstick", "20454-5", "URINE", None, (None, None), 0, 0, 0),
]
DRUGS = [  # an invented NDC, RxNorm, label, units a day, route
    ("00417228101", 314076, "LISINOPRIL 10 MG TAB", 1, "PO"),
    ("00952614310", 861007, "METFORMIN HCL 500 MG TAB", 2, "PO"),
    ("61873040590", 617310, "ATORVASTATIN 20 MG TAB", 1, "PO"),
    ("00286731205", 310429, "FUROSEMIDE 20 MG TAB", 1, "PO"),
    ("57329118830", 197361, "AMLODIPINE 5 MG TAB", 1, "PO"),
    ("00038490233", 311041, "INSULIN GLARGINE 100 UNIT/ML VIAL", 1 / 3, "SUBQ"),
]


class Extract:
    """The tables, filled a patient at a time."""

    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.rows: dict[str, list[dict[str, object]]] = {name: [] for name in COLUMNS}

    def add(self, table: str, *values: object) -> None:
        cells = [str(value) if isinstance(value, date) else value for value in values]
        self.rows[table].append(dict(zip(COLUMNS[table].split(), cells, strict=True)))

    def numbered(self, table: str, first: int, *values: object) -> int:
        key = first + len(self.rows[table])
        self.add(table, key, *values)
        return key

    def patient(self) -> None:
        pick, between = self.chance.choice, self.chance.randint
        pt, sex = 104200 + len(self.rows["pt_registry"]), pick("FM")
        end = datetime(2014, 1, 1) + timedelta(days=between(0, 800))
        registered, died = end.date(), None
        for _ in range(between(1, 6)):
            start = end + timedelta(days=between(35, 240))
            start, kind = start.replace(hour=between(7, 16), minute=between(0, 59)), pick("IIEOOO")
            end = start + timedelta(minutes=between(*{"I": (1800, 12000), "E": (90, 480), "O": (20, 70)}[kind]))
            if kind == "I" and self.chance.random() < 0.1:
                died = end.date()
            self.case(pt, kind, start, end, "Expired" if died else pick(["Home", "Home", "Home Health"]))
            if died:
                break
            for drug in self.chance.sample(DRUGS, between(0, 3)):
                self.fill(pt, end.date() + timedelta(days=between(0, 20)), *drug)
        who = (f"{between(10000, 9999999):08}", pick(SURNAMES), pick(GIVEN[sex]))
        born = date(1932, 1, 1) + timedelta(days=between(0, 22000))
        self.add("pt_registry", pt, *who, born, sex, pick(RACES), pick(ETHNICITIES), 43000 + pt % 9, died, registered)
        self.numbered("pt_coverage", 66000, pt, *pick(CARRIERS), f"P{between(10**7, 10**8)}", registered, died)

    def case(self, pt: int, kind: str, start: datetime, end: datetime, disposition: str) -> None:
        pick, between = self.chance.choice, self.chance.randint
        icd10, length = end >= datetime(2015, 10, 1), end - start
        minutes = int(length.total_seconds() // 60)
        places = self.chance.sample([410, 420, 430], between(1, 3))
        place = {"I": places[0], "E": 310, "O": pick([320, 330])}[kind]
        reason = None if kind == "O" else pick(SYMPTOMS)[icd10]
        label = {"I": "Inpatient", "E": "Emergency", "O": "Outpatient"}[kind]
        case = self.numbered(
            "case_abstract", 70315000, pt, label, start, end, between(5101, 5115), place, reason, disposition
        )
        for rank, codes in enumerate(self.chance.sample(DIAGNOSES, between(1, 5 if kind == "I" else 2)), 1):
            self.add("case_dx", case, rank, codes[icd10], 10 if icd10 else 9, pick("YYYN") if kind == "I" else None)
        if kind == "I":
            times = [start + timedelta(minutes=minutes * n // len(places)) for n in range(len(places) + 1)]
            for n, unit in enumerate(places):
                bed = f"{unit + between(0, 9)}-{pick('AB')}"
                self.numbered("bed_history", 881000, case, unit, LOCATIONS[unit][1], bed, times[n], times[n + 1])
            if self.chance.random() < 0.55:
                cut = start + timedelta(minutes=between(180, 1200))
                closed, surgeon = cut + timedelta(minutes=between(30, 180)), pick([5101, 5106, 5111])
                self.numbered("surgical_log", 24500, case, pt, surgeon, cut, closed, *pick(OPERATIONS), between(1, 4))
        for item in self.chance.sample(range(len(CATALOG)), between(5, 9) if kind == "I" else between(1, 4)):
            self.result(pt, case, item, start + timedelta(minutes=between(5, minutes - 5)))
        for _ in range(between(0, 3)):
            login, when = f"{pick(SURNAMES).lower()}{between(1, 3)}", end + timedelta(seconds=between(0, 400000))
            action = pick(["VIEW", "VIEW", "EDIT", "PRINT"])
            self.numbered("chart_access", 15600000, pt, login, when, action, f"WS-{between(100, 140)}")

    def result(self, pt: int, case: int, item: int, when: datetime) -> None:
        mnemonic, _, _, _, unit, normal, mean, spread, decimals = CATALOG[item]
        number = self.chance.gauss(mean, spread)
        text = f"{number:.{decimals}f}"
        if mnemonic == "BP":
            text += f"/{round(number * 0.6) + self.chance.randint(-6, 6)}"
        elif mnemonic == "UPROT":
            text = self.chance.choice(["Negative", "Negative", "Trace", "1+"])
        elif number < 0.2:
            text = "<0.2"
        filed = when + timedelta(minutes=self.chance.randint(2, 90))
        self.numbered("charted_result", 39020000, pt, case, 2010 + 10 * item, when, filed, text, unit, *normal)

    def fill(self, pt: int, day: date, ndc: str, rxcui: int, label: str, daily: float, route: str) -> None:
        days, paid = self.chance.choice([30, 30, 90]), round(self.chance.uniform(4, 120), 2)
        quantity, prescriber = round(days * daily), self.chance.randint(5101, 5115)
        claim = (pt, prescriber, day, int(ndc), rxcui if self.chance.random() < 0.85 else None, label)
        number = self.numbered("rx_claim", 552100000, *claim, quantity, days, route, "PAID", paid)
        if self.chance.random() < 0.07:
            self.add("rx_claim", number, *claim, -quantity, -days, route, "REVERSAL", -paid)


def tables(chance: random.Random) -> dict[str, list[dict[str, object]]]:
    """Each table's name and rows."""
    extract, pick = Extract(chance), chance.choice
    for key, (name, kind) in LOCATIONS.items():
        extract.add("service_location", key, name, kind, "Marlow Ferry", "OH")
    for n in range(15):
        npi, name = chance.randint(9 * 10**9, 10**10 - 1), f"{pick(SURNAMES)}, {pick(GIVEN[pick('FM')])}"
        job = (pick(["MD", "MD", "DO"]), SPECIALTIES[n % 5], pick(list(LOCATIONS)))
        extract.numbered("practitioner", 5101, npi, name, *job, pick("YYYYN"))
    for n, entry in enumerate(CATALOG):
        extract.add("result_catalog", 2010 + 10 * n, *entry[:4])
    for _ in range(60):
        extract.patient()
    return extract.rows
