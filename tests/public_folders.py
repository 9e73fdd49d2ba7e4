"""The folders of the public test data, each with the rule set that reads it."""

FHIR_FOLDERS = {
    "synthea-ndjson": "fhir-r4",
    "smart-bulk-export": "fhir-r4",
    "synthea-bundles": "fhir-r4",
    "hl7-examples": "fhir-r4",
    "mii-heidelberg": "fhir-mii",
    "mii-wuerzburg": "fhir-mii",
    "mii-testdata": "fhir-mii",
}
FOLDERS = {"synthea-csv": "synthea-csv", "synpuf": "synpuf", **FHIR_FOLDERS}
