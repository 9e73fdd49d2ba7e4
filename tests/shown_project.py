"""The project that the tests of the pages look at."""

import re

import pytest

from detl.errors import Refused
from detl.sample.hospital import Hospital
from site_under_test import Site
from small_lab import set_up

MARKUP = "<img src=x onerror=window.hacked=1>"
FORMULA = "=1+1 <b>x.csv"
PATIENTS = 30
SETTINGS = "web_saving: true\ncohorts: {readers: {only_north: other}, look_up: {editor: trial}}"
TRIAL = f'SELECT person_id, gender_concept_id = 8532 AS "{MARKUP}" FROM person'


def shown_site(folder, warehouse):
    """north has codes of its own, and south is the sample clinic, whose last delivery was refused."""
    site = Site(folder / "my project", warehouse)
    site.write("detl.yaml", SETTINGS)
    site.write("include/cohorts/trial.sql", TRIAL)
    glucose = ("GLU", "Glucose [Mass/volume] in Blood")
    set_up(site, glucose, glucose, ("=X", MARKUP), partner="north")
    Hospital(PATIENTS).write_csv(site.home / "data/south")
    site.partner("south", "synthea-csv")
    assert [site.cli("run", name).returncode for name in ("north", "south")] == [0, 0]
    header, first, *_ = (site.home / "data/south/patients.csv").read_text().splitlines()
    bad = re.sub(r",[\d-]+,", ",never,", first, count=1)
    site.write(f"data/south/{FORMULA.removesuffix('.csv')}/patients.csv", f"{header}\n{first}\n{bad}")
    with pytest.raises(Refused):
        site.run("south")
    site.partner("new", "fhir-r4")
    return site
