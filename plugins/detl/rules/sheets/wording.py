"""What a table's or column's name suggests. Patterns are matched against its words, joined by spaces."""

import re
from functools import cache

from detl.rules.sheets.sheet import sql_name

_NUMBER = r"(id|uuid|guid|key|no|nr|num|number|nummer|ref|sk)"
_PATIENT = (
    r"(pat|pt|patient|patienten|person|member|mbr|bene|beneficiary|subject|client|participant|enrollee|desynpuf"
    r"|recipient)"
)
_VISIT = r"(visit|encounter|encntr|enc|stay|admission|adm|hadm|appointment|appt|episode|spell|case|fall)"

PATIENT_ID = (
    rf"^{_PATIENT}( unique| master| durable)?( ?{_NUMBER})?$|\bmrn\b|^pid$|^(chart|medical record|nhs) ?{_NUMBER}$"
)
VISIT_ID = rf"^(pat )?{_VISIT}( csn)?( ?{_NUMBER})?$|^csn$"
PROVIDER_ID = rf"^(provider|prov|physician|doctor|clinician|attending)( ?{_NUMBER})?$"
SITE_ID = rf"^(organi[sz]ation|org|facility|clinic|hospital|care site|site)( ?{_NUMBER})?$"
ID = r"(?<!pa)(?<!val)(?<!flu)(?<!ac)(?<!ro)(?<!lip)(?<!cov)(?<!medica)id$|\b(key|no|nr|number|sk)$|nummer$"
SEQUENCE = (
    r"^(segment|seq|sequence|line|position|rank)( ?(no|nr|num|number|id))?$|\b(line|seq|detail) ?(no|nr|num|number)$"
)
CODE = r"code|\bcd\b|\b(icd|cpt|hcpcs|ndc|cvx|drg|npi|fips|atc|ops|dx)\b|loinc|snomed|rx ?(norm|cui)|diagnos"
BIRTH = r"birth(?! ?(place|weight|sex|order|country))|\b(dob|yob|born)\b|geburts ?(dat|tag|jahr)|\bgeb dat"
SEX = r"\bsex\b|gender|geschlecht"
DEATH = r"death|\b(dod|died|deceased)\b|sterbe|todes"
END = (
    r"\b(end|stop|thru|through|to|until|left|out|ende|bis)(ped|ed| ?date| ?time)?\b"
    r"|disch|dschrg|\bdc\b|depart|resolv|abate|entlass|discontinu"
)
FREE_TEXT = r"(?<!foot)note|comment|remark|narrative|\btext\b|memo|bemerkung|^(result|value|answer|wert)|\bvalue$"
LABEL = r"name$|\b(nm|label|title|display|desc|descr|description|bezeichnung)$"
UNIT = r"\b(units?|einheit)\b|uom"
SPECIMEN = r"specimen|\b(fluid|spec type|sample type|material)\b"
VERSION = r"\b(version|ver|system|sys|type|set|scheme|qualifier|qual|ind|indicator|vocabulary|katalog)\b"
RELATIVES = r"\bfam(ily|ilien?)? ?(hist|hx|anamnese)|\b(fhx|relatives?)\b"
VOID = (
    r"error|cancel|void|delet|refut|ruled? ?out|storn|revers|reject|refused|no ?show|\bheld\b"
    r"|not ?(done|given|performed|administered)"
)

PEOPLE = r"patient|person|people|member|beneficiar|demograph|client|subject|participant|\bpats?\b"
VISITS = (
    r"\b(visit|encounter|enc|stay|admission|appointment|episode|spell|hospitali[sz]ation|case|claim)s?"
    r"( (dimension|dim|fact|header|hsp|summary))?$|^f(ae|ä|a)lle?$|aufenthalt"
)
_LIST = r"( (dimension|dim|master|list|directory|ref|lookup|lkp))?$"
PROVIDERS = rf"\b(provider|physician|doctor|clinician|practitioner|caregiver|staff)s?{_LIST}"
SITES = rf"\b(organi[sz]ations?|facilit(y|ies)|(clinic|hospital|site|department|dept|ward|location)s?){_LIST}"
TABLES_OF_IDS = ((VISIT_ID, VISITS), (PROVIDER_ID, PROVIDERS), (SITE_ID, SITES))


@cache
def words(name: str) -> str:
    """For BirthDate2, "birth date 2"."""
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)|(?<=\d)(?=[^\W\d])", " ", name)
    return " ".join(sql_name(apart).replace("_", " ").split())


def says(name: str, *patterns: str) -> bool:
    return any(re.search(pattern, words(name)) for pattern in patterns)


def is_named_for(column: str, table: str) -> bool:
    """As `payer` is for payers, and `clm_id` for carrier_claims."""
    stem, name = re.sub(rf" ?{_NUMBER}$", "", words(column)).replace(" ", ""), words(table)
    if len(stem) < 2:
        return False
    is_short_for = len(stem) <= 4 and re.search(r"\b" + ".*".join(map(re.escape, stem)), name)
    singular = name.replace(" ", "").removesuffix("s")
    return bool(is_short_for) or singular.endswith((stem.removesuffix("s"), stem.removesuffix("y") + "ie"))
