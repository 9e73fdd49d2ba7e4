"""The right rules for two public claims layouts, and invented rows for the one that has none."""

import re
from pathlib import Path
from random import Random

from made_up import DIAGNOSES, DRUGS, Tables, stays

_CLAIM = "person=desynpuf_id start=clm_from_dt|clm_admsn_dt"
_SERIES = {
    "carrier_claims": "icd9_dgns_cd_1 hcpcs_cd_1",
    "inpatient_claims": "admtng_icd9_dgns_cd icd9_dgns_cd_1 icd9_prcdr_cd_1",
    "outpatient_claims": "admtng_icd9_dgns_cd icd9_dgns_cd_1 icd9_prcdr_cd_1 hcpcs_cd_1",
}
SYNPUF = "\n".join(
    [
        "beneficiary_summary -> person: birth=bene_birth_dt gender=bene_sex_ident_cd race=bene_race_cd",
        "beneficiary_summary -> death: person=desynpuf_id start=bene_death_dt",
        *(f"{table} -> visit_occurrence: {_CLAIM} end=clm_thru_dt|nch_bene_dschrg_dt" for table in _SERIES),
        *(
            f"{t} -> stem: {_CLAIM} visit=clm_id concept={code}"
            for t, codes in _SERIES.items()
            for code in codes.split()
        ),
        "prescription_drug_events -> stem: person=desynpuf_id start=srvc_dt concept=prod_srvc_id "
        "quantity=qty_dspnsd_num days_supply=days_suply_num",
    ]
)
_MEDICAL = "person=recipient_unique_id start=claim_begin_date_of_service provider=attending_provider_id"
ROSITA = f"""
medical_claims -> person: birth=recipient_date_of_birth
medical_claims -> visit_occurrence: {_MEDICAL} end=claim_end_date_of_service kind=place_of_service_code|claim_type_code
medical_claims -> stem: {_MEDICAL} visit=icn_number|claim_begin_date_of_service concept=diagnosis_code
medical_claims -> stem: {_MEDICAL} visit=icn_number|claim_begin_date_of_service concept=procedure_code
pharmacy_claims -> stem: person=re_unique_id start=from_date_of_service end=to_date_of_service concept=ndc quantity=units_of_service days_supply=drug_day_of_supply provider=prescribing_provider_id
icn_procedure -> stem: person=recipient_unique_id start=surgical_procedure_date concept=surgical_procedure_code
provider -> provider:
tpl -> none
tpl_data_carrier_codes -> none
"""  # noqa: E501


def rosita(folder: Path, chance: Random) -> Tables:
    """Each cell follows from its column's name and type."""
    lines = (folder / "vt-medicaid-spec-2013-09-17.csv").read_text(encoding="utf-8-sig").splitlines()
    columns = [line.split("|") for line in lines if line.startswith("vt_")]
    found: Tables = {}
    for stay in stays(chance):
        cells = {
            "unique_id|medicaid_id": f"R{stay.patient:06}",
            "birth": f"{1940 + stay.patient}-03-04",
            "(end|to|stop|paid)_date": stay.end.date(),
            "date": stay.start.date(),
            "^provider_id$": f"100{stay.number:04}",
            "provider_id$": f"100{chance.randrange(1, 9):04}",
            "^icn": f"2021{stay.number // 2:08}",
            "diagnosis": chance.choice([*DIAGNOSES.values()]).replace(".", ""),
            "^procedure_code": chance.choice(["99213", "45378", "G0008"]),
            "surgical_procedure_code$": chance.choice(["4523", "3961"]),
            "ndc": f"{chance.choice(DRUGS)[1]:011}",
            "supply|units": 30,
            "amount|fee": f"{chance.uniform(5, 500):.2f}",
        }
        for table, column, type_, *_ in columns:
            other = chance.randrange(1, 4) if type_ != "varchar" else chance.choice("ABC")
            own = found.setdefault(table, [])
            own += [{}] * (len(own) < stay.number)
            own[-1][column] = next((cell for name, cell in cells.items() if re.search(name, column)), other)
    return found
