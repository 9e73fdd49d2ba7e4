extends: fhir-r4
