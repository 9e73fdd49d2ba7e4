"""The command `init`."""

from pathlib import Path
from typing import Annotated

import typer

from detl.errors import UsageError
from detl.system.resources import DAG_FILES

_SAMPLE_VOCABULARY = "data/sample-vocabulary"
_SETTINGS = """\
# Every key is optional.
cdm_version: "5.4"   # or "5.3"
# connection: omop   # an Airflow connection to the warehouse; without one, an embedded PostgreSQL is used
"""
_EXAMPLE = """\
# Copy this to <name>.yaml, and it becomes the DAG detl_<name>.
source:
  type: csv
  path: data/north
rules: synthea-csv
schedule: "0 2 * * *"
# timezone: America/Chicago
"""


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    sample_vocabulary: Annotated[
        bool, typer.Option("--sample-vocabulary", help="Also write a tiny vocabulary, to try detl with.")
    ] = False,
) -> None:
    """Make a new project, without partners."""
    create_project(folder)
    vocabulary = "PATH    with a download from https://athena.ohdsi.org"
    if sample_vocabulary:
        from detl.sample.vocabulary import write_vocabulary

        write_vocabulary(folder / _SAMPLE_VOCABULARY)
        vocabulary = _SAMPLE_VOCABULARY
    print(
        f"Made a project in {folder}. Next, in that folder:\n"
        f"  1. detl vocab load {vocabulary}\n"
        "  2. detl scaffold FOLDER    to draft a partner from its CSV files,\n"
        "     or copy include/partners/example.yaml.txt to include/partners/<name>.yaml, and edit it\n"
        "  3. detl run <name>         or `detl up` for Airflow"
    )


def create_project(folder: Path) -> None:
    if (folder / "detl.yaml").exists():
        raise UsageError(f"{folder} is a detl project already.")
    files = {
        **{f"dags/{path.name}": path.read_text(encoding="utf-8") for path in DAG_FILES.glob("detl_*.py")},
        "include/partners/example.yaml.txt": _EXAMPLE,
        ".gitignore": "# These hold patient data.\n.detl/\ndata/\n*.dump\n",
        "detl.yaml": _SETTINGS,
    }
    for name in ("rules", "cohorts"):
        (folder / "include" / name).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
