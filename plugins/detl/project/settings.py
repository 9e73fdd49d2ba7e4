"""detl.yaml."""

import os
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import Field

from detl.project.yaml_files import ONE_OR_MORE, Section, Texts

SchemaName = Annotated[str, Field(pattern=r"^[a-z_][a-z0-9_]{0,62}$")]


class Linkage(Section):
    precedence: Texts = ()
    decisions: str | None = Field(default=None, min_length=1)
    twin_check: Annotated[tuple[Literal["member id", "SSN"], ...], ONE_OR_MORE] = ("member id",)
    link_namesakes: bool = False
    family_checks: bool = True
    share_opt_outs: bool = True
    secret_connection: str | None = Field(default=None, min_length=1)


class Cohorts(Section):
    time_limit: float = Field(default=600, gt=0, le=10**6)
    # By user, the patterns of the cohorts' names.
    readers: dict[str, Texts] = Field(default_factory=dict)
    look_up: dict[str, Texts] = Field(default_factory=dict)

    def may_read(self, user: str, cohort: str) -> bool:
        return _fits(cohort, self.readers.get(user, ())) or self.may_look_up(user, cohort)

    def may_look_up(self, user: str, cohort: str) -> bool:
        return _fits(cohort, self.look_up.get(user, ()))


def _fits(name: str, patterns: Texts) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


class Settings(Section):
    cdm_version: Literal["5.4", "5.3"] = "5.4"
    connection: str | None = None
    cdm_schema: SchemaName = "cdm"
    results_schema: SchemaName = "results"
    small_cell_count: int = Field(default=5, ge=0)
    webapi_connection: str | None = None
    webapi_schema: SchemaName = "webapi"
    webapi_source: str | None = None
    source_name: str = Field(default="OMOP CDM loaded by detl", min_length=1, max_length=255)
    source_abbreviation: str = Field(default="detl", min_length=1, max_length=25)
    web_saving: bool = False
    pseudonym_connection: str | None = None
    linkage: Linkage = Linkage()
    cohorts: Cohorts = Cohorts()
    holder: str = Field(default="Not stated", min_length=1, max_length=255)
    workers: int | None = Field(default=None, ge=1, le=64)
    task_megabytes: float = Field(default=256, gt=0, le=10**6)
    keep_days: float = Field(default=90, ge=0, le=10**5)

    @property
    def worker_count(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.workers or min(cores or 1, 4)
