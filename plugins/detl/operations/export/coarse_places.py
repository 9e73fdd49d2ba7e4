"""What a de-identified extract keeps of places and providers. Rows that agree in it become one."""

from detl.cdm.tables import Table
from detl.db.sql import literal

# The ZIP3 areas with at most 20,000 people in the census of 2000, 2010 or 2020.
_SMALL_AREAS = "036 059 063 102 202 203 204 205 369 556 692 753 772 790 821 823 830 831 878 879 884 890 893"
_STATES = (
    "AK AL AR AZ CA CO CT DC DE FL GA HI IA ID IL IN KS KY LA MA MD ME MI MN MO MS MT NC ND NE NH NJ NM NV NY OH OK OR "
    "PA PR RI SC SD TN TX UT VA VT WA WI WV WY"
)
_UNITED_STATES = 42046186, 4330442


def coarse(table: Table) -> dict[str, str]:
    """Expressions over the row `t`, by column. All other columns are emptied."""
    if table.name == "provider":
        return {"specialty_concept_id": "t.specialty_concept_id"}
    if table.name == "care_site":
        return {"place_of_service_concept_id": "t.place_of_service_concept_id"}
    has_country, is_us = "country_concept_id" in table.columns, f"upper(t.state) = ANY({_array(_STATES)})"
    if has_country:
        named = "t.country_source_value ~* '^(u[.]?s[.]?(a[.]?)?|united states.*)$'"
        is_us = f"coalesce(nullif(t.country_concept_id, 0) IN {_UNITED_STATES}, {named}, {is_us})"
    area = "substring(t.zip FROM '^[0-9]{3}')"
    # Where the country is another or unknown, so are the small areas. Two characters are a region everywhere.
    zip_ = f"CASE WHEN {area} = ANY({_array(_SMALL_AREAS)}) AND {is_us} THEN '000' WHEN {is_us} THEN {area} "
    zip_ += "ELSE substring(upper(t.zip) FROM '^[0-9A-Z]{2}') END"
    found = {"state": "substring(upper(t.state) FROM '^[A-Z]{2}$')", "zip": zip_}
    return found | ({"country_concept_id": "t.country_concept_id"} if has_country else {})


def _array(words: str) -> str:
    return f"string_to_array({literal(words)}, ' ')"
