"""FHIR as data: views, FHIRPath, references and Bundles. Nothing here reads or writes anything."""
