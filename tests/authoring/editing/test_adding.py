"""Adding a partner and a file, and changing settings, as the pages do."""

import pytest

from detl.authoring.editing import adding
from detl.authoring.editing.partner_file import change_settings
from detl.errors import DetlError
from detl.project.folder import Project
from detl.sample.hospital import Hospital


@pytest.mark.parametrize("folder", ["/etc", "data/../include", "data/out", "data", "data/.hidden", "data/p/../.."])
def test_no_folder_outside_the_projects_data_can_be_named(project, tmp_path, folder):
    project.write("data/p/a.csv", "a"), project.write("data/.hidden/a.csv", "a")
    (project.home / "data/out").symlink_to(tmp_path)
    with pytest.raises(DetlError, match="Choose one of the folders"):
        adding.add_partner(Project.open(project.home), "p", folder, "synthea-csv", "utf-8")


def test_a_new_file_joins_a_built_in_layout_and_keeps_its_marks(site):
    Hospital(3).write_csv(site.home / "data/p")
    adding.add_partner(Project.open(site.home), "p", "data/p", "synthea-csv", "utf-8")
    with pytest.raises(DetlError, match="exists already"):
        adding.add_partner(Project.open(site.home), "p", "data/p", "fhir-r4", "utf-8")
    site.write("data/p/scores.csv", "PATIENT,Day,Score\nx1,2024-01-02,3\nx2,2024-01-03,4")
    assert adding.declare_file(site.setup(), "scores.csv") == ("p/layout.csv", 2)
    columns = site.setup().plan.names.rule_set.layout["scores"].columns
    assert [(each.name, each.type, each.identifier) for each in columns] == [
        ("patient", "varchar", True),
        ("day", "date", False),
        ("score", "integer", False),
    ]
    site.run()
    assert (site.count("person"), "scores.csv" in adding.undeclared_files(site.setup())) == (3, False)
    with pytest.raises(DetlError, match="no such file"):
        adding.declare_file(site.setup(), "../../detl.yaml")


@pytest.mark.parametrize(
    "text",
    [
        "source: {type: csv, path: data/p}\nrules: own # kept",
        "\ufeff# kept\r\nsource:\r\n    type: csv\r\n    date_format:\r\n    path: data/p\r\nrules: own\r\ntimezone: UTC\r\n",
    ],
)
def test_settings_change_in_a_file_as_people_write_it_and_faulty_ones_are_refused(project, text):
    (path := project.write("include/partners/p.yaml", "")).write_bytes(text.encode())
    opened = Project.open(project.home)
    change_settings(opened, "p", {"source.date_format": "%d/%m/%Y", "timezone": "Europe/Berlin"})
    partner, saved = Project.open(project.home).partner("p"), path.read_bytes()
    assert (partner.source.date_format, partner.timezone, b"# kept" in saved) == ("%d/%m/%Y", "Europe/Berlin", True)
    for faulty in ({"schedule": "every day"}, {"timezone": 'UTC"\nallow_identifiers: true'}):
        with pytest.raises(DetlError, match=next(iter(faulty))):
            change_settings(opened, "p", faulty)
    assert path.read_bytes() == saved
