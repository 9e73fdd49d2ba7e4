"""Columns that probably identify a patient, going by their names and by what their values look like."""

import re

from detl.rules.sheets.wording import PATIENT_ID, PEOPLE, says

# An e-mail address, a US social security number, a phone number, a street address.
VALUE_PATTERN = re.compile(
    r"\w@[\w-]+\.\w|\b\d{3}-\d\d-\d{4}\b|\b\d{3}\)?[ .-]\d{3}[ .-]\d{4}\b|^\+\d[\d ()/-]{8,}$"
    r"|^\d+ [\w .]+ (street|st|road|rd|avenue|ave|lane|ln|drive|boulevard|blvd)\b|(stra(ß|ss)e|str\.) \d",
    re.IGNORECASE,
)

_NUMBERS = (
    r"^((pat|pt|patient|member|bene|device) )?(sin|nhs|mbi|hicn?|udi|vin|iban)( (id|no|nr|num|number))?$",
    r"social sec|passport|drivers",
    r"(member|subscriber|insurance|policy|medicare|medicaid|\bnational|versicherten|account|acct)"
    r" ?(id|no|nr|num|number|nummer)\b",
    PATIENT_ID,
)
_NAMES = (
    r"name\b|^(first|last|middle|maiden|given|family|initials)$|\b(first|last) nm\b",
    r"addr|adress|street|stra(ß|ss)e|\bzip|postal|post ?code|\b(plz|lat|lon|lng)\b|latitude|longitude|birth ?place",
    r"phone|telefon|mobile|\b(tel|fax|url|ip address|contact|kin|guarantor|employer)\b|\be ?mail",
    r"\b(ssn|sin|nhs|mbi|hicn?|kvnr|udi|vin|iban)\b|licen[cs]e|serial|account|\bacct\b",
    r"record ?(id|no|nr|num)|identifier",
)
_NAMES_OF_THINGS = (
    r"\b(test|lab|drug|med|medication|generic|brand|product|diagnosis|dx|problem|procedure|proc|vaccine|component"
    r"|analyte|item|code|concept|unit|file|plan|payer|department|specialty|result|organism|org|ab|antibiotic"
    r"|specimen|spec|panel|order|event|measure|vital|allergen|device|dept|ward|clinic|facility|hospital|site|carrier"
    r"|category|type|status|route|table|column|field|short|long|display) ?name$|(category|type)name$"
)
_OWN = r"(pat|pt|patient|member)"
_ANYWHERE = r"\b(ssn|mrn|kvnr)$|^(social security|medical record|chart|nhs) ?(no|nr|num|number)$"
_DETAIL = (
    r"(home )?((first|last|middle|maiden|given|family|full|sur|vor|nach)? ?name|first|last|maiden"
    r"|(street )?addr(ess)?( line)?|street|stra(ß|ss)e|zip ?(code)?|post(al)? ?code|plz"
    r"|(tele|mobile |cell )?phone( number)?|telefon|e ?mail( address)?|passport)( [12])?$"
)


def is_surely_identifying(table: str, name: str) -> bool:
    """A name or an address may be a clinician's or a site's."""
    is_about_people = says(table, rf"({PEOPLE})\w*( (dimension|dim|master))?$")
    return says(name, _ANYWHERE, rf"^{_OWN} {_DETAIL}") or (is_about_people and says(name, f"^{_DETAIL}"))


def is_name(name: str) -> bool:
    return says(name, _NAMES[0]) and not says(name, _NAMES_OF_THINGS)


def is_patients_number(name: str) -> bool:
    """Or else a pseudonym that stands for one."""
    return says(name, *_NUMBERS) and not says(name, "provider|type|status|desc")


def is_identifying(name: str) -> bool:
    return says(name, *_NUMBERS, *_NAMES) and not says(name, _NAMES_OF_THINGS)
