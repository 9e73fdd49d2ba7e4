"""The section `source` of a partner file. Each type of source has its own settings, made of these groups."""

import builtins
import codecs
import pkgutil
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import BaseModel, Field, field_validator, model_validator

from detl.project.yaml_files import ONE_OR_MORE, Section, Texts

# A type's class is imported when a partner file names it, so a task that reads files loads no HTTP library.
SOURCE_TYPES = {
    "csv": "detl.sources.tables.csv_files:CsvSettings",
    "fhir-files": "detl.sources.resources.fhir_files:FhirFileSettings",
    "fhir-server": "detl.sources.remote.fhir_server:ServerSettings",
    "fhir-export": "detl.sources.remote.fhir_export:ExportSettings",
    "fhir-gateway": "detl.sources.remote.fhir_gateway:GatewaySettings",
    "fhir-kafka": "detl.sources.remote.fhir_kafka:KafkaSettings",
}

Group = TypeVar("Group", bound="SourceSettings")


class SourceSettings(Section):
    gives_tables: ClassVar[bool]  # those of a layout. Otherwise it gives FHIR resources
    places: ClassVar[tuple[str, ...]]  # the settings of which exactly one must say where the data is
    is_stream: ClassVar[bool] = False  # of messages, each with the time at which it was sent

    type: str

    def source_class(self) -> Callable[..., Any]:
        """The subclass of `detl.sources.base.Source` that reads it."""
        raise NotImplementedError

    @property
    def reads_folder(self) -> bool:
        """Its files can then be shared among tasks, and their times give the extract date."""
        return False

    @property
    def is_snapshot(self) -> bool:
        """Whether what was published can leave, and so bring back the versions that it beat."""
        return False

    @property
    def is_appended(self) -> bool:
        """Whether staging may hold the only copy of a record."""
        return False

    def of(self, group: builtins.type[Group]) -> Group:
        """For code that is reached only by the sources that have this group."""
        assert isinstance(self, group)
        return self

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if sum(bool(getattr(self, name)) for name in self.places) != 1:
            names = " or ".join(f"`{name}`" for name in self.places)
            raise ValueError(f"a source of the type {self.type} needs {names}")
        return self


class DeliverySettings(SourceSettings):
    delivery: Literal["snapshot", "append"] = "snapshot"

    @property
    def is_snapshot(self) -> bool:
        return self.delivery == "snapshot"

    @property
    def is_appended(self) -> bool:
        return self.delivery == "append"


class FolderSettings(DeliverySettings):
    places: ClassVar[tuple[str, ...]] = ("path",)

    path: str | None = Field(default=None, min_length=1)
    ignore: Texts = ()
    newest_only: bool = False

    @property
    def reads_folder(self) -> bool:
        return bool(self.path)

    @model_validator(mode="after")
    def _has_a_newest(self) -> Self:
        if self.newest_only and not self.is_snapshot:
            raise ValueError("`newest_only` is for snapshots. Under `append` every delivery counts")
        return self


class TableSettings(DeliverySettings):
    """How a table's cells are written."""

    gives_tables: ClassVar[bool] = True

    encoding: str = "utf-8-sig"
    date_format: str | None = None
    latest_year: int | None = Field(default=None, ge=2000, le=2099)
    decimal: Literal[".", ","] = "."
    missing: Texts = ()
    spare_separators: int = Field(default=0, ge=0, le=1000)

    @model_validator(mode="after")
    def _knows_the_century(self) -> Self:
        if "%y" in (self.date_format or "") and not self.latest_year:
            raise ValueError(
                "a year of two digits can be in either century. Set `latest_year`: with 2030, 30 is 2030 and 31 is 1931"
            )
        return self

    @field_validator("date_format")
    @classmethod
    def _whole_date(cls, pattern: str | None) -> str | None:
        """With %M for the month, every date would fall in January."""
        when = datetime(2001, 2, 3, tzinfo=UTC)
        with suppress(ValueError, re.error):
            if pattern is None or datetime.strptime(when.strftime(pattern), pattern).date() == when.date():
                return pattern
        raise ValueError('expected a format with a year, a month and a day, such as "%m/%d/%Y"')

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except (LookupError, ValueError):
            raise ValueError("not a known encoding, such as utf-8, cp1252 or utf-16") from None
        return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


class ResourceSettings(SourceSettings):
    gives_tables: ClassVar[bool] = False

    base_url: Annotated[tuple[Annotated[str, Field(pattern=r"^https?://[^/\s]")], ...], ONE_OR_MORE] = ()


class _Typed(BaseModel):
    type: str

    @field_validator("type")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in SOURCE_TYPES:
            raise ValueError(f"expected one of: {', '.join(SOURCE_TYPES)}")
        return name


def settings_class(given: object) -> type[SourceSettings]:
    """That of the type which the section names."""
    found: type[SourceSettings] = pkgutil.resolve_name(SOURCE_TYPES[_Typed.model_validate(given).type])
    return found


def source_settings(given: object) -> SourceSettings:
    return given if isinstance(given, SourceSettings) else settings_class(given).model_validate(given)
