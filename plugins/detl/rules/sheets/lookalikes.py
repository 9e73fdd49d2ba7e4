"""Columns that probably identify a patient, going by their names and by what their values look like."""

import re

from detl.rules.sheets.wording import PATIENT_ID, says

# An e-mail address, a US social security number, a phone number, a street address.
VALUE_PATTERN = re.compile(
    r"\w@[\w-]+\.\w|\b\d{3}-\d\d-\d{4}\b|\b\d{3}\)?[ .-]\d{3}[ .-]\d{4}\b|^\+\d[\d ()/-]{8,}$"
    r"|^\d+ [\w .]+ (street|st|road|rd|avenue|ave|lane|ln|drive|boulevard|blvd)\b|(stra(ß|ss)e|str\.) \d",
    re.IGNORECASE,
)

_NAMES = (
    r"name\b|^(first|last|middle|maiden|given|family|initials)$|\b(first|last) nm\b",
    r"addr|adress|street|stra(ß|ss)e|\bzip|postal|post ?code|\b(plz|lat|lon|lng)\b|latitude|longitude|birth ?place",
    r"phone|telefon|mobile|\b(tel|fax|url|ip address|contact|kin|guarantor|employer)\b|\be ?mail",
    r"\b(ssn|sin|nhs|mbi|hicn?|kvnr|udi|vin|iban)\b|social sec|passport|drivers|licen[cs]e|serial|account|\bacct\b",
    r"(member|subscriber|insurance|policy|medicare|medicaid|national|record|versicherten) ?(id|no|nr|num)|identifier",
)
_NAMES_OF_THINGS = (
    r"\b(test|lab|drug|med|medication|generic|brand|product|diagnosis|dx|problem|procedure|proc|vaccine|component"
    r"|analyte|item|code|concept|unit|file|plan|payer|department|specialty|result|organism|org|ab|antibiotic"
    r"|specimen|spec|panel|order|event|measure|vital|allergen|device|dept|ward|clinic|facility|hospital|site|carrier"
    r"|category|type|status|route|table|column|field|short|long|display) ?name$|(category|type)name$"
)


def is_identifying(name: str) -> bool:
    return says(name, PATIENT_ID, *_NAMES) and not says(name, _NAMES_OF_THINGS)
