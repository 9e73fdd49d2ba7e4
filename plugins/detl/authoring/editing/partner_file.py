"""Changing a partner's file, which people also keep by hand, and giving the partner a rule set of its own."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from detl.errors import DetlError
from detl.files.rewriting import is_writable, replacing
from detl.project.folder import Project
from detl.project.partner import Partner, PartnerFile
from detl.project.yaml_files import read_yaml, validated
from detl.rules.sheets.functions import HEADINGS
from detl.rules.sheets.ruleset import is_built_in, rule_set_folder
from detl.system.resources import INCLUDE


def change_settings(project: Project, partner: str, settings: Mapping[str, str | None]) -> None:
    """By names such as `source.date_format`. Comments and all other settings stay as they are."""
    (path,) = (each for each in project.partner_files() if each.stem == partner)
    file = path.relative_to(project.home).as_posix()
    if not is_writable(path):
        raise DetlError(f"{file} is read-only here, so nothing was saved.")
    text = path.read_bytes().decode("utf-8-sig")
    for name, value in settings.items():
        text = _with_setting(text, name.split("."), json.dumps(value, ensure_ascii=False))
    with replacing(path) as draft:
        draft.write_bytes(text.encode())
        Partner(name=partner, **dict(validated(PartnerFile, file, read_yaml(draft.parent, draft)))).cron()


def _with_setting(text: str, names: list[str], value: str) -> str:
    section: Any = yaml.compose(text)
    for name in names[:-1]:
        section = next(inner for key, inner in section.value if key.value == name)
    if old := next((inner for key, inner in section.value if key.value == names[-1]), None):
        start, end = old.start_mark.index, old.end_mark.index
        return f"{text[:start]}{' ' * (start == end)}{value}{text[end:]}"
    last = section.value[-1][0].start_mark
    after = ", " if section.flow_style else ("\r\n" if "\r\n" in text else "\n") + " " * last.column
    return f"{text[: last.index]}{names[-1]}: {value}{after}{text[last.index :]}"


def own_set(project: Project, partner: Partner) -> Path:
    """The folder of its rule set. In the place of a built-in set, it gets a new one that extends that."""
    if not is_built_in(project.home, folder := rule_set_folder(project.home, partner.rules)):
        return folder
    folder = project.home / "include" / "rules" / partner.name
    if folder.exists() or (INCLUDE / "rules" / partner.name).exists():
        raise DetlError(
            f"There is a rule set {partner.name} already, so none can be made for this partner. "
            f"Make one under another name, with `extends: {partner.rules}` in its ruleset.yaml."
        )
    change_settings(project, partner.name, {})  # refuses a file that cannot be changed
    folder.mkdir(parents=True)
    (folder / "ruleset.yaml").write_text(f"extends: {partner.rules}\ndialect: postgres\n", encoding="utf-8")
    (folder / "functions.csv").write_text(",".join(HEADINGS) + "\n", encoding="utf-8")
    change_settings(project, partner.name, {"rules": partner.name})
    return folder
