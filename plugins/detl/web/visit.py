"""One request: the project, and what its user may do there. Rights on a partner are those on its DAG."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.configuration import conf
from airflow.models import DagModel
from fastapi import Depends, HTTPException, Query, Request, Response

from detl.authoring.editing.drafts import SAVING_IS_OFF
from detl.db.session import Db
from detl.engine.warehouse.install import open_warehouse
from detl.local.location import warehouse_url
from detl.operations import overview
from detl.orchestration import connections
from detl.pipeline.setup import Setup
from detl.project.folder import Project
from detl.web.rendering import page

log = logging.getLogger("detl")


class _Visit:
    def __init__(self, request: Request) -> None:
        self.request, self.user = request, request.state.visitor

    @cached_property
    def project(self) -> Project:
        return Project.open(Path(os.environ.get("DETL_HOME") or Path(conf.get("core", "dags_folder") or "").parent))

    @cached_property
    def all_partners(self) -> list[str]:
        return self.project.partner_names()

    def may_read(self, partners: Iterable[str]) -> bool:
        return all(self._may("GET", name) for name in partners)

    def may_edit(self, partners: Iterable[str]) -> bool:
        return all(self._may("GET", name) and self._may("PUT", name) for name in partners)

    def may_see_list(self, cohort: str) -> bool:
        """Whoever may edit Airflow's connections can reach the warehouse anyway."""
        is_named = self.project.settings.cohorts.may_read(self.name, cohort)
        return is_named or get_auth_manager().is_authorized_connection(method="PUT", user=self.user)

    def require(self, partner: str, db: Db | None = None, *, to_edit: bool = False) -> None:
        """A partner that the user may not see is one that does not exist. With `db`, it need not have a file."""
        known = overview.partner_names(db, self.project) if db else self.all_partners
        if not (partner in known and self.may_read([partner])):
            raise HTTPException(404, "There is no such partner, or you may not read its DAG.")
        if to_edit and not self.may_edit([partner]):
            raise HTTPException(403, f"This needs the right to edit the DAG detl_{partner}.")

    def why_not_saved(self, partners: Iterable[str]) -> str | None:
        if not self.may_edit(partners):
            return "Saving this needs the right to edit the DAG of each partner that it applies to."
        return None if self.project.settings.web_saving else SAVING_IS_OFF

    def require_saving(self, partners: Iterable[str]) -> None:
        if reason := self.why_not_saved(partners):
            raise HTTPException(403, reason)

    def setup(self, partner: str, *, to_edit: bool = False) -> Setup:
        self.require(partner, to_edit=to_edit)
        return Setup(self.project, self.project.partner(partner), connections.in_server)

    @contextmanager
    def warehouse(self) -> Iterator[Db]:
        """A page does not wait for a load."""
        with open_warehouse(warehouse_url(self.project, connections.in_server), self.project.settings) as db:
            db.run("SET lock_timeout = '5s'")
            yield db

    def page(self, template: str, partner: str, /, **values: object) -> Response:
        """One of a partner's."""
        return page(template, partner=partner, may_edit=self.may_edit([partner]), **values)

    @property
    def name(self) -> str:
        return str(self.user.get_name())

    def note(self, deed: str) -> None:
        log.info("%s %s", self.name, deed)

    def _may(self, method: Literal["GET", "PUT"], partner: str) -> bool:
        dag = DagDetails(id=f"detl_{partner}", team_name=DagModel.get_team_name(f"detl_{partner}"))
        return get_auth_manager().is_authorized_dag(method=method, details=dag, user=self.user)


Visit = Annotated[_Visit, Depends(_Visit)]
Words = Annotated[str, Query(max_length=500, pattern=r"^[^\x00]*$")]  # PostgreSQL takes no NUL
