"""Load health data into the OMOP Common Data Model."""
