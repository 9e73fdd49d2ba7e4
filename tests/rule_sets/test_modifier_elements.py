"""Every element that FHIR R4 marks as a modifier is read by a rule, or is known to be harmless."""

import re

import pytest

from detl.rules.analysis.naming import uses_column
from detl.rules.sheets.marks import view_columns
from detl.rules.sheets.ruleset import load_rule_set
from detl.system.resources import INCLUDE

# As R4's StructureDefinitions have them, with those of the data types that the views read of each resource.
# detl itself sees to modifierExtension and implicitRules.
MODIFIERS = {
    **dict.fromkeys(("AllergyIntolerance", "Condition"), "clinicalStatus verificationStatus"),
    **dict.fromkeys(("Coverage", "Device", "DeviceUseStatement", "DiagnosticReport", "DocumentReference"), "status"),
    **dict.fromkeys(("Encounter", "Medication", "MedicationAdministration", "MedicationDispense"), "status"),
    **dict.fromkeys(("MedicationStatement", "Procedure", "Specimen"), "status"),
    **dict.fromkeys(("Observation", "QuestionnaireResponse"), "status comparator"),
    **dict.fromkeys(("Practitioner", "PractitionerRole"), ""),
    "Consent": "status scope",
    "Immunization": "status isSubpotent",
    "Location": "status use",
    "MedicationRequest": "status intent doNotPerform",
    "Organization": "active",
    "Patient": "active deceased link use",
    "Questionnaire": "status enableWhen",
    "RelatedPerson": "active use",
}
HARMLESS = {
    "Location.status": "A closed place is still where earlier visits were.",
    "Organization.active": "The same.",
    "Patient.active": "A record that is no longer used still holds what happened. A merged one has a link.",
    "Questionnaire.status": "It only lends its codes to the answers that were given.",
    "Questionnaire.enableWhen": "A question that was not asked has no answer.",
    "RelatedPerson.active": "A former relative's name is kept out all the same.",
}


def read_paths(rule_set, resource):
    for name, view in rule_set.views.items():
        if view.definition["resource"] == resource:
            yield from re.findall(r'"forEach(?:OrNull)?": "(.*)"', view.text)
            yield from (c["path"] for c in view_columns(view.definition) if uses_column(rule_set, name, c["name"]))


@pytest.mark.parametrize("name", ["fhir-r4", "fhir-mii"])
def test_each_is_read_or_harmless(name):
    rule_set, unread = load_rule_set(INCLUDE.parent, name), set()
    for resource in {view.definition["resource"] for view in rule_set.views.values()}:
        words = set(re.findall(r"\w+", " ".join(read_paths(rule_set, resource))))
        unread |= {f"{resource}.{element}" for element in MODIFIERS[resource].split() if element not in words}
    assert unread == set(HARMLESS)
