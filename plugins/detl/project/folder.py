"""A project folder: its settings and its partner files."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from detl.errors import DetlError, UsageError, suggestion
from detl.project.partner import PARTNER_NAME, Partner, PartnerFile
from detl.project.settings import Settings
from detl.project.yaml_files import read_settings

_YAML = (".yaml", ".yml")


@dataclass(frozen=True)
class Project:
    home: Path
    settings: Settings

    @classmethod
    def open(cls, home: Path | None = None) -> "Project":
        """The project at `home`, else at $DETL_HOME, else in the current folder."""
        home = (home or Path(os.environ.get("DETL_HOME") or ".")).resolve()
        if not (home / "detl.yaml").is_file():
            raise UsageError(
                f"{home} is not a detl project: it has no detl.yaml. "
                "Change to a project, set DETL_HOME, or make one with `detl init DIR`."
            )
        return cls(home, read_settings(Settings, home, home / "detl.yaml"))

    @property
    def state(self) -> Path:
        """Where the embedded database and the local Airflow keep their files."""
        return self.home / ".detl"

    def partner_files(self) -> list[Path]:
        files = (self.home / "include" / "partners").glob("[!.]*")
        return sorted(path for path in files if path.suffix in _YAML)

    def partner_names(self) -> list[str]:
        return list(dict.fromkeys(path.stem for path in self.partner_files()))

    def followed(self, or_faulty: Collection[str] = ()) -> list[str]:
        """The partners whose files say `follow`, and those of some others whose files cannot be read."""

        def is_followed(name: str) -> bool:
            try:
                return bool(self.partner(name).follow)
            except (DetlError, OSError):
                return name in or_faulty

        return list(filter(is_followed, self.partner_names()))

    def partner(self, name: str) -> Partner:
        paths = (self.home / "include" / "partners" / f"{name}{suffix}" for suffix in _YAML)
        found = [path for path in paths if path.stem == name and os.path.lexists(path)]
        if not found:
            hint = suggestion(name, self.partner_names())
            raise UsageError(f'There is no partner "{name}": include/partners/{name}.yaml does not exist.{hint}')
        if len(found) > 1:
            raise DetlError(f"include/partners has both {name}.yaml and {name}.yml. Remove one.")
        if not PARTNER_NAME.fullmatch(name):
            raise DetlError(
                f"include/partners/{found[0].name}: a partner's name is at most 40 letters, digits, _ and -. "
                "Rename the file."
            )
        return Partner(name=name, **dict(read_settings(PartnerFile, self.home, found[0])))
