"""The built-in rule sets, on the public data, fail none of the fatal quality checks."""

import pytest

from detl.project.folder import Project
from detl.reports.quality.choosing import choose, project_checks
from detl.reports.quality.inspecting import inspect
from detl.reports.quality.results import failures
from detl.reports.reading import snapshot
from public_folders import FOLDERS

# Concepts that rules write as constants and that the small vocabulary lacks.
STAND_INS = [
    4188539,  # yes
    4230359,  # a confirmed diagnosis
    *(4137157, 4141311, 4197258, 45888271),  # sides of the body
    *(4181514, 4077563, 4106767),  # the qualifiers for side, severity and stage
]


# Those left out are large, and made like synthea-ndjson.
KINDS = [name for name in FOLDERS if name not in ("synthea-bundles", "smart-bulk-export")]


@pytest.mark.parametrize(("version", "folders"), [("5.4", KINDS), ("5.3", ["mii-testdata"])], ids=["5.4", "5.3"])
def test_the_public_data_fails_no_fatal_check(new_site, shared_data, version, folders):
    site = new_site(shared_data / "vocabulary", version)
    site.query(
        "INSERT INTO concept SELECT id, 'Stand-in', 'Observation', 'None', 'Undefined', 'S', id, '1970-01-01', "
        "'2099-12-31' FROM unnest(%s::integer[]) AS id",
        [STAND_INS],
    )
    for folder in folders:
        rules = FOLDERS[folder]
        site.partner(folder, rules, {"path": str(shared_data / folder)}, options=["notes"] * rules.startswith("fhir"))
        assert site.run(folder)["tables"]["person"]["created"]
    project = Project.open(site.home)
    with site.db() as db, snapshot(db, project.settings) as cdm:
        results = inspect(db, cdm, choose(project_checks(project), ["fatal"])).results
    assert list(map(str, failures(results))) == []
    judged = {each.check.table for each in results if each.check.name == "isForeignKey" and each.status == "passed"}
    assert judged >= {"person", "visit_detail", "measurement", "note", "fact_relationship"}
