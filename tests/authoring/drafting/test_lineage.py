"""`detl fills`."""

import pytest


@pytest.mark.parametrize(
    ("rules", "column", "source"),
    [
        ("synthea-csv", "measurement.value_as_number", "the column value of observations.csv"),
        ("synthea-csv", "CDM.person.year_of_birth", "the column birthdate of patients.csv"),
        ("fhir-r4", "measurement.value_as_number", "Observation → "),
        ("fhir-r4", "person.year_of_birth", "Patient → birthDate"),
        ("synthea-csv", "drug_era.gap_days", "derives"),
    ],
)
def test_a_column_of_the_cdm_is_followed_to_its_source(project, rules, column, source):
    project.partner(rules=rules)
    told = project.cli("fills", "p", column).stdout
    assert (source in told, "stem" in told.split()) == (True, False)


def test_a_misspelt_column_gets_a_suggestion(project):
    project.partner(rules="synthea-csv")
    done = project.cli("fills", "p", "measurement.value_as_numbr")
    assert (done.returncode, 'Did you mean "measurement.value_as_number"?' in done.stderr) == (2, True)
