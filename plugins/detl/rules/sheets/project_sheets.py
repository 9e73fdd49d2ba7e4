"""The sheets that belong to a project or to one of its partners, and not to a rule set."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from detl.errors import Problem, Refused
from detl.rules.sheets.mappings import Key, Mapped, Mappings, read_mappings
from detl.rules.sheets.ruleset import RuleSet, mapping_sheets, sheets_in


def mappings_folder(home: Path, partner: str | None) -> Path:
    """Without a partner, that of the mappings which all share."""
    return home / "include" / "partners" / partner if partner else home / "include"


def project_sheet(home: Path, folder: Path, stem: str) -> Path | None:
    paths = sheets_in(folder, stem)
    if len(paths) > 1:
        file = paths[1].relative_to(home).as_posix()
        raise Refused([Problem(file, None, f"{paths[0].name} is there too. Keep one of the two.")])
    return paths[0] if paths else None


def with_mappings(rule_set: RuleSet, home: Path, partner: str) -> RuleSet:
    """The partner's mappings go before the rule set's, and those before the shared ones."""
    warnings = list(rule_set.warnings)
    shared, own = (own_mappings(home, name, warnings.append) for name in (None, partner))
    return replace(rule_set, mappings={**shared, **rule_set.mappings, **own}, warnings=tuple(warnings))


def own_mappings(home: Path, partner: str | None, warn: Callable[[Problem], None] = lambda _: None) -> Mappings:
    project_sheet(home, folder := mappings_folder(home, partner), "mappings")
    mappings: dict[Key, Mapped] = {}
    for path in mapping_sheets(folder):
        mappings.update(read_mappings(path, path.relative_to(home).as_posix(), warn))
    return mappings
