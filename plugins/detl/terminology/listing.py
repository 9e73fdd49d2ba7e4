"""The mappings that apply, each with its concepts and with where it stands."""

from dataclasses import dataclass
from pathlib import Path

from detl.db.session import Db
from detl.db.sql import ident
from detl.project.folder import Project
from detl.rules.plan import partner_plan
from detl.rules.sheets.concepts import read_concepts
from detl.rules.sheets.mappings import Link, Mappings
from detl.rules.sheets.project_sheets import own_mappings


@dataclass(frozen=True)
class Listed:
    vocabulary: str
    code: str
    name: str
    targets: tuple[int, ...]
    concepts: str  # their names
    file: str
    line: int | None
    saved_by: str
    saved_at: str


def mappings_of(project: Project, partner: str | None) -> Mappings:
    """Without a partner, those that all share."""
    if partner:
        return partner_plan(project, project.partner(partner)).names.rule_set.mappings
    return own_mappings(project.home, None)


def path_of(project: Project, link: Link) -> Path:
    """A rule set's sheet goes by a name within include/rules/."""
    own = project.home / link.file
    return own if link.file.startswith("include/") and own.is_file() else project.home / "include" / "rules" / link.file


def listed(db: Db, project: Project, partner: str | None) -> list[Listed]:
    mappings = mappings_of(project, partner)
    concept = ident(project.settings.cdm_schema, "concept")
    query = f"SELECT concept_id, concept_name FROM {concept} WHERE concept_id = ANY(%s)"
    names = dict(db.all(query, [list({link.concept for each in mappings.values() for link in each.links})]))
    names |= {each.concept_id: each.concept_name for each in read_concepts(project.home)} | {0: "left unmapped"}
    found = []
    for key, each in sorted(mappings.items()):
        link, concepts = each.links[-1], "; ".join(names.get(id_, "unknown") for id_ in (*each.targets, *each.values))
        found.append(
            Listed(*key, link.name, each.targets, concepts, link.file, link.line, link.saved_by, link.saved_at)
        )
    return found
