"""A seeded synthetic hospital of any size, as Synthea-shaped CSV and as FHIR R4, with a vocabulary of its own."""
