"""A screening list as the FHIR R4 transaction that MIRACUM's recruIT reads.

The List is replaced at each upload. The rest is created only where it is new, so what trial staff have noted stays.
"""

import json
import uuid
from typing import Any
from urllib.parse import quote

from detl.cohorts.lists import GENDERS, ScreeningList, require_current

_RECRUIT = "https://miracum.github.io/recruit/fhir"
_PERSON_ID = "http://ohdsi.org/omop/fhir/subject-identifier"
_COHORT_ID = "http://ohdsi.org/omop/fhir/cohort-identifier"
_ACRONYM = "https://fhir.miracum.org/uc1/StructureDefinition/studyAcronym"
_OF_STUDY = ("belongs-to-study", "screening-list-belongs-to-study")  # versions of recruIT differ in this name

Json = dict[str, Any]


def as_bundle(found: ScreeningList) -> bytes:
    require_current(summary := found.summary)
    name, entries = summary.name, list[Json]()

    def add(type_: str, system: str, value: object, **elements: Any) -> Json:
        """Returns a reference to it."""
        known_by = f"identifier={quote(f'{system}|{value}', safe=':/')}"
        request = {"method": "POST", "url": type_, "ifNoneExist": known_by}
        url = f"urn:uuid:{uuid.uuid5(uuid.NAMESPACE_URL, known_by)}"
        resource = {"resourceType": type_, "identifier": [{"system": system, "value": str(value)}], **elements}
        request = {"method": "PUT", "url": f"List?{known_by}"} if type_ == "List" else request
        entries.append({"fullUrl": url, "resource": resource, "request": request})
        return {"reference": url}

    acronym = [{"url": _ACRONYM, "valueString": name}]
    study = add("ResearchStudy", _COHORT_ID, name, status="active", title=name, extension=acronym)
    items = []
    for each in found.members:
        born = {"birthDate": f"{each.year_of_birth:04}"} if 0 < each.year_of_birth < 10_000 else {}
        patient = add(
            "Patient", _PERSON_ID, each.person_id, gender=GENDERS.get(each.gender_concept_id, "unknown"), **born
        )
        system, value = f"{_RECRUIT}/identifiers/research-subject-id", f"{name}-{each.person_id}"
        subject = add("ResearchSubject", system, value, status="candidate", study=study, individual=patient)
        items.append({"item": subject, "date": each.entered_at.isoformat(timespec="seconds")})
    of_study = {**study, "display": name}
    add(
        "List",
        f"{_RECRUIT}/identifiers/screening-list-id",
        name,
        extension=[{"url": f"{_RECRUIT}/StructureDefinition/{each}", "valueReference": of_study} for each in _OF_STUDY],
        status="current",
        mode="working",
        title=name,
        code={
            "coding": [{"system": f"{_RECRUIT}/CodeSystem/screening-list-type", "code": "screening-recommendations"}]
        },
        **({"entry": items} if items else {}),
    )
    return json.dumps({"resourceType": "Bundle", "type": "transaction", "entry": entries}, indent=1).encode()
