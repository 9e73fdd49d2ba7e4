# Every key is optional: see docs/settings.md.
cdm_version: "5.4"
