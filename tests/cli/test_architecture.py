"""What the architecture page promises of the code, beyond the layers that import-linter holds."""

import ast
import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text()
MODULES = sorted((ROOT / "plugins/detl").rglob("*.py"))
STATEMENTS = sorted(path for path in (ROOT / "include/sql").rglob("*.sql") if path.parent.name != "migrations")
OF_THE_VOCABULARY = {"code", "concept_term", "concept_word", "local_concept", "local_name", "vocabulary_change"}
OF_THE_VOCABULARY |= {"mapping", "shown_mapping", "shown_relationship"}


def texts(path):
    """A file's SQL without comments, or a module's strings without docstrings."""
    if path.suffix == ".sql":
        return re.sub(r"--.*", "", path.read_text())
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)


def holding(pattern):
    return [path.relative_to(ROOT) for path in (*MODULES, *STATEMENTS) if re.search(pattern, texts(path))]


def test_the_page_lists_the_packages_in_their_layers():
    table = PAGE.partition("\n## Packages")[2].partition("\n## ")[0]
    listed = [" | ".join(re.findall(r"`(\w+)`", cell)) for cell in re.findall(r"(?m)^\| (`.*?) \|", table)]
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    assert ["__main__", *listed] == contracts[0]["layers"]


def test_the_files_that_the_page_names_exist():
    named = set(re.findall(r"`([\w/]+\.(?:py|sql))`", PAGE))
    assert named
    assert {name for name in named if not any(path.match(name) for path in (*MODULES, *STATEMENTS))} == set()


def test_only_the_state_names_its_tables_in_statements():
    scripts = "".join(path.read_text() for path in (ROOT / "include/sql/migrations").iterdir())
    tables = set(re.findall(r"CREATE TABLE detl\.(\w+)", scripts)) - OF_THE_VOCABULARY
    found = holding(rf"(FROM|JOIN|INTO|UPDATE|TABLE|USING|,)\s+detl\.({'|'.join(tables)})\b")
    assert found
    assert [path for path in found if "state" not in path.parts] == []


def test_temporary_tables_are_reached_only_through_handles():
    """But for those of an export's load script, which psql runs."""
    found = holding(r"pg_temp\.(?!ids)|CREATE TEMP TABLE")
    assert [path.name for path in found if "load" not in path.name] == ["temporary.py"]


def test_each_sql_file_says_what_it_is_for():
    assert [path.name for path in STATEMENTS if not path.read_text().startswith("-- ")] == []
