"""Loading a case beside the CDM, as a partner of its own that is removed afterwards."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from detl.authoring.cases.comparing import differences
from detl.authoring.cases.reading import Case, StandIn
from detl.db.session import Db
from detl.db.sql import ident, template
from detl.engine.warehouse import scratch
from detl.engine.warehouse.install import open_warehouse
from detl.errors import DetlError, Problem
from detl.local.embedded import EmbeddedServer
from detl.model.windows import Request
from detl.pipeline import steps
from detl.pipeline.setup import Setup
from detl.project.folder import Project
from detl.project.partner import Partner, PartnerFile
from detl.project.settings import Linkage, Settings
from detl.project.yaml_files import validated
from detl.rules.sheets.ruleset import load_rule_set
from detl.vocabulary import codes

# No partner file can have this name.
_PARTNER = "$test"
_ALONE = {"pseudonym_connection": None, "linkage": Linkage()}
_OWN = {"name", "source", "opt_out"}
_READING = {"encoding", "date_format", "latest_year", "decimal", "missing", "spare_separators"}


@dataclass(frozen=True)
class Result:
    differences: Sequence[Problem]
    covered: frozenset[str]  # the rules that gave a row


def run_case(db: Db, project: Project, rules: str, case: Case, like: Partner | None = None) -> Result:
    """`like`: a partner whose mappings apply, and its settings where the case has none."""
    project = replace(project, settings=project.settings.model_copy(update=_ALONE))
    with scratch.scratch_partner(db, project.settings, _partner(project, rules, case, like)) as partner:
        setup = Setup(project, partner, _no_connection, stands_for=like.name if like else None)
        run = steps.run_all(setup, db, Request("bulk"), allow_deletes=True)
        covered = (name for name, entry in run.ledger.rules().items() if entry.counts["loaded"])
        return Result(differences(run, case.expected, list(setup.plan.names.intermediates)), frozenset(covered))


@contextmanager
def stand_in_warehouse(settings: Settings, concepts: Sequence[StandIn]) -> Iterator[Db]:
    """On a server of its own, so that no vocabulary need be loaded and none is touched."""
    with tempfile.TemporaryDirectory(prefix="detl-test-") as folder:
        server = EmbeddedServer(Path(folder))
        try:
            with open_warehouse(server.start(), settings) as db:
                db.run("SET synchronous_commit = off")
                add_stand_ins(db, settings, concepts)
                yield db
        finally:
            server.stop()


def add_stand_ins(db: Db, settings: Settings, concepts: Sequence[StandIn]) -> None:
    cdm, valid = ident(settings.cdm_schema), "valid_start_date, valid_end_date"
    codes.mark_stand_in(db)
    rows, links = [], []
    for each in concepts:
        kind = (each.vocabulary, each.domain, each.concept_class, None if each.maps_to else "S")
        rows.append((each.id, "Stand-in", each.code, *kind, each.valid_from, each.valid_to))
        for name, targets in (("Maps to", each.maps_to or [each.id]), ("Maps to value", each.maps_to_value)):
            links += [(each.id, target, name, "1970-01-01", "2099-12-31") for target in targets]
    columns = "concept_id, concept_name, concept_code, vocabulary_id, domain_id, concept_class_id, standard_concept"
    db.copy(f"{cdm}.concept ({columns}, {valid})", rows)
    db.copy(f"{cdm}.concept_relationship (concept_id_1, concept_id_2, relationship_id, {valid})", links)
    for each in concepts:
        if each.strength:
            values = dict(zip(("amount", "unit", "per", "ingredient"), each.strength, strict=True), drug=each.id)
            db.run(template("vocabulary/stand_in_strength", cdm=cdm), values)


def _no_connection(name: str) -> NoReturn:
    raise DetlError(f'A case reads its own files, and not the connection "{name}".')


def _partner(project: Project, rules: str, case: Case, like: Partner | None) -> Partner:
    settings: dict[str, Any] = like.model_dump(exclude_unset=True, exclude=_OWN) if like else {}
    source = like.source.model_dump(exclude_unset=True, include=_READING) if like else {}
    settings["lineage"] = "clear"
    for given in case.settings:
        settings.update(given)
        source.update(given["source"] if isinstance(given.get("source"), dict) else {})
    source.update(type="fhir-files" if load_rule_set(project.home, rules).views else "csv", path=str(case.input))
    file = f"{rules}/tests/{case.name}/partner.yaml"
    return Partner(name=_PARTNER, **dict(validated(PartnerFile, file, {**settings, "source": source, "rules": rules})))
