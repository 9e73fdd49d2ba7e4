"""A partner file: include/partners/<name>.yaml."""

import math
import re
from collections.abc import Collection
from datetime import date
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from detl.cdm.events import MATCH_FIELDS, PASSES
from detl.errors import Problem, Refused, UsageError, suggestion
from detl.project.source_settings import SourceSettings, settings_class, source_settings
from detl.project.yaml_files import ONE_OR_MORE, Section, Texts, Zone

# The name becomes part of a DAG id, a Variable's key and a schema's name.
PARTNER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
RULE_SET_NAME = r"^\w[\w.-]*$"


def _permissions(given: Any) -> list[tuple[Any, Any]]:
    """Each as a marked column and its target, which is empty if none is named."""
    found = []
    for entry in given if isinstance(given, list | tuple) else [given]:
        if isinstance(entry, tuple):
            found.append(entry)
        elif isinstance(entry, dict):
            found += [
                (name, one) for name, some in entry.items() for one in (some if isinstance(some, list) else [some])
            ]
        else:
            found.append((entry, ""))
    return found


Dialect = Literal["postgres", "tsql", "oracle", "mysql"]
Level = Literal["error", "warning", "off"]
RowLevel = Annotated[
    Literal["error", "set aside", "warning", "off"],
    BeforeValidator(lambda level: "set aside" if level == "set_aside" else level),
]
Mishap = Literal[
    "missing-column",
    "empty-table",
    "rival-files",
    "file-order",
    "shared-id",
    "other-server",
    "rejected",
    "waiting",
    "gap",
    "secret",
    "opt-out",
    "split",
    "unapplied",
]
MISHAPS: tuple[Mishap, ...] = get_args(Mishap)


class Validation(Section):
    """The level of each check of CSV data. None: the preset's."""

    preset: Literal["strict", "loose"] = "strict"
    type: RowLevel | None = None
    length: RowLevel | None = None
    required: RowLevel | None = None
    allowed: RowLevel | None = None
    pattern: RowLevel | None = None
    range: RowLevel | None = None
    extra_cells: RowLevel | None = None
    missing_cells: RowLevel | None = None
    stray_quote: Level = "error"
    unknown_column: Level = "warning"
    missing_column: Level = "warning"
    number_as_text: Level = "warning"
    duplicate_key: Level = "warning"
    orphan: Level = "warning"

    def level(self, check: str) -> str:
        return getattr(self, check) or ("error" if self.preset == "strict" else "set aside")


class Follow(Section):
    poll_seconds: float = Field(default=30, gt=0, le=86_400)
    report_minutes: float = Field(default=10, gt=0, le=720)
    max_lag_minutes: float = Field(default=5, gt=0, le=10**6)


def _switched(given: Any) -> Any:
    """`true` stands for the defaults."""
    switches: dict[str, Any] = {"true": {}, "yes": {}, "on": {}, "false": None, "no": None, "off": None}
    return switches.get(str(given).lower(), given)


class PartnerFile(Section):
    source: Annotated[SourceSettings, BeforeValidator(source_settings)]
    rules: str = Field(pattern=RULE_SET_NAME)
    options: Texts = ()
    schedule: str | None = "@daily"
    follow: Annotated[Follow | None, BeforeValidator(_switched)] = None
    timezone: Zone | None = None
    extract_date: date | None = None
    lineage: Literal["pseudonym", "clear"] = "pseudonym"
    conformance: Literal["off", "sample", "all"] = "off"
    identity: Literal["id", "identifier"] = "id"
    staging: Literal["typed", "text"] = "typed"
    validation: Annotated[
        Validation, BeforeValidator(lambda given: {"preset": given} if isinstance(given, str) else given)
    ] = Validation()
    dialect: Dialect = "postgres"
    allow_identifiers: Annotated[tuple[tuple[str, str], ...], BeforeValidator(_permissions)] = ()
    skip_scan: Texts = ()
    match: Texts = ()
    opt_out: str | None = Field(default=None, min_length=1)
    quality_gate: Texts = ()
    accept: Annotated[tuple[Mishap, ...], ONE_OR_MORE] = ()
    max_deletes: float = Field(default=0.2, ge=0, le=1)
    max_unreadable: float = Field(default=0.01, ge=0, le=1)
    stale_after_days: float | None = Field(default=None, gt=0, le=10**5)
    retries: int = Field(default=3, ge=0)

    @classmethod
    def inner(cls, name: str, given: Any) -> type[Section]:
        if name == "follow":
            return Follow
        return settings_class(given) if name == "source" else super().inner(name, given)

    @field_validator("match")
    @classmethod
    def _allows_a_pass(cls, fields: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [name for name in fields if name not in MATCH_FIELDS]:
            hint = suggestion(unknown[0], MATCH_FIELDS)
            raise ValueError(f'unknown field "{unknown[0]}".{hint} The fields are: {", ".join(MATCH_FIELDS)}')
        enough = (PASSES["member id"], PASSES["SSN"], ("given_name", "family_name", "birth_date"))
        if fields and not any(set(needed) <= set(fields) for needed in enough):
            raise ValueError(f"no pass can match by these. They need: {'; '.join(map(', '.join, enough))}")
        return fields

    @model_validator(mode="after")
    def _fits_its_source(self) -> "PartnerFile":
        if not self.source.gives_tables and (self.staging == "text" or self.validation != Validation()):
            raise ValueError("`staging` and `validation` apply only to a source that gives tables, such as csv")
        if self.validation.type == "off" and self.staging != "text":
            raise ValueError(
                "`validation.type: off` needs `staging: text`, since a date or number column cannot hold other text. "
                "With `warning`, such a cell counts as empty"
            )
        return self


class Partner(PartnerFile):
    name: str
    scratch_of: str | None = None  # the real partner, if this one is loaded beside the CDM and then removed

    @property
    def is_scratch(self) -> bool:
        return self.scratch_of is not None

    @property
    def real_name(self) -> str:
        return self.scratch_of or self.name

    def scratch(self) -> "Partner":
        """No partner file can have its name."""
        return self.model_copy(update={"name": f"{self.name}$side", "scratch_of": self.name})

    @property
    def zone(self) -> str:
        """For schedules and windows. Without a `timezone`, the data's own times stay as they are written."""
        return self.timezone or "UTC"

    @property
    def most_unreadable(self) -> float:
        """A message cannot be mended and sent in its own place, so none may hold up those after it."""
        return math.inf if self.source.is_stream else self.max_unreadable

    def cron(self) -> str | None:
        """Its schedule, checked only here since `detl run` does not need it."""
        from croniter import croniter

        if self.schedule is None or croniter.is_valid(self.schedule):
            return self.schedule
        message = 'expected a cron expression such as "0 2 * * *", a preset such as "@daily", or null for none'
        raise Refused([Problem(f"include/partners/{self.name}.yaml", None, message, "schedule")])

    def dated(self, day: str | None) -> "Partner":
        """For one run."""
        try:
            return self.model_copy(update={"extract_date": date.fromisoformat(day)}) if day else self
        except ValueError:
            raise UsageError(f'The extract date is "{day}". Expected a day, such as 2024-05-31.') from None

    def accepting(self, kinds: Collection[str]) -> "Partner":
        """For one run."""
        for kind in kinds:
            if kind not in MISHAPS:
                raise UsageError(
                    f'"{kind}" cannot be accepted.{suggestion(kind, MISHAPS)} These can: {", ".join(MISHAPS)}.'
                )
        return self.model_copy(update={"accept": (*self.accept, *kinds)})
