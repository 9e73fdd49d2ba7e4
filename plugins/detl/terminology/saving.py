"""Writing one code's mapping into a sheet, or taking it out, and saying what then applies."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from detl.db.session import Db
from detl.errors import DetlError, EditedMeanwhile, Problem, Refused, UsageError, suggestion
from detl.files.rewriting import csv_line, form_of, replacing, require_writable, without_rows
from detl.files.tabular import heading
from detl.files.terminal_text import printable
from detl.project.folder import Project
from detl.rules.plan import Plan, partner_plan
from detl.rules.sheets import usagi
from detl.rules.sheets.concepts import read_concepts
from detl.rules.sheets.mappings import (
    PLAIN,
    SAVED_AT,
    USAGI,
    Key,
    Link,
    Mapped,
    key_of,
    mapping_rows,
    mappings_header,
    read_mappings,
)
from detl.rules.sheets.project_sheets import mappings_folder, project_sheet
from detl.terminology.checking import link_faults, misplaced
from detl.terminology.listing import mappings_of, path_of
from detl.vocabulary import codes

_NEW_FILE = f"{PLAIN.vocabulary},{PLAIN.code},{PLAIN.concept}\n"


@dataclass(frozen=True)
class Change:
    """To one code, for a partner or else for all."""

    partner: str | None
    vocabulary: str
    code: str
    author: str
    seen: Sequence[int] | None = None  # the targets that its author took it to have, if that is known
    name: str = ""

    @property
    def key(self) -> Key:
        return key_of(self.vocabulary, self.code)


def save_mapping(db: Db, project: Project, change: Change, concepts: Sequence[int]) -> list[str]:
    """Replaces the code's rows, and no others. Returns what to tell its author."""
    if not all(text and text == text.strip() and text.isprintable() for text in (change.vocabulary, change.code)):
        raise UsageError("A mapping needs a vocabulary and a code, each on one line and without spaces around it.")
    cdm, folder = project.settings.cdm_schema, mappings_folder(project.home, change.partner)
    path = project_sheet(project.home, folder, "mappings") or folder / "mappings.csv"
    file = _writable(project, path)
    codes.require(db, cdm)
    links = [Link(file, None, concept) for concept in concepts]
    local, mapping = read_concepts(project.home), {change.key: Mapped(tuple(links))}
    problems, plans = list(link_faults(db, cdm, links, local)), list(_plans(project, change.partner))
    if problems := problems or list(misplaced(db, plans, mapping, local, by_data=True)):
        raise Refused(problems, "Nothing was saved.")
    with db.transaction():
        db.lock("mappings")
        before = _as_seen(project, change)
        folder.mkdir(parents=True, exist_ok=True)
        _rewrite(path, file, change, concepts)
    return [
        f"Saved to {file}. {' '.join(_effects(project, change, file))}",
        *_misspelt(plans, change.key[0]),
        *([f"It replaces this: {before}."] if before else []),
    ]


def remove_mapping(db: Db, project: Project, change: Change) -> list[str]:
    """The one that applies, which may be the partner's rule set's."""
    with db.transaction():
        db.lock("mappings")
        if not (before := _as_seen(project, change)):
            whose = change.partner or "all partners"
            hint = "`detl mappings` lists them." if change.partner else "For a partner's own, add --partner."
            raise UsageError(f"There is no mapping of this code for {whose}. {hint}")
        if change.partner and before == mappings_of(project, None).get(change.key):
            raise UsageError(f"All partners share this mapping: {before}. To remove it for all, name no partner.")
        path = path_of(project, before.links[0])
        _rewrite(path, file := _writable(project, path), change, ())
        after = mappings_of(project, change.partner).get(change.key)
    return [f"Removed from {file}. {f'Now {after}.' if after else 'The next run applies that.'}"]


def _writable(project: Project, path: Path) -> str:
    file = path.relative_to(project.home).as_posix()
    require_writable(path, file, "Change the mapping")
    return file


def _as_seen(project: Project, change: Change) -> Mapped | None:
    found = mappings_of(project, change.partner).get(change.key)
    if found and change.seen is not None and {*found.targets} != {*change.seen}:
        raise EditedMeanwhile(f"This code was mapped meanwhile: {found}. Nothing was changed.")
    return found


def _effects(project: Project, change: Change, file: str) -> Iterator[str]:
    """A partner's own mapping, or its rule set's, goes before a shared one."""
    found = {
        plan.names.partner.name: plan.names.rule_set.mappings[change.key] for plan in _plans(project, change.partner)
    }
    others = {name: mapped for name, mapped in found.items() if mapped.links[0].file != file}
    if not others:
        yield "The next run applies it."
    elif applying := [name for name in found if name not in others]:
        yield f"It applies to {', '.join(applying)} from the next run."
    for name, mapped in others.items():
        yield f"It does not apply to {name}, since {mapped}. To override that, save it for {name} alone."


def _misspelt(plans: Sequence[Plan], vocabulary: str) -> Iterator[str]:
    cells = (row.value for plan in plans for rule in plan.rules.values() for row in rule.rows)
    named = {text for cell in cells for text in re.findall(r"'([^']*)'", cell)}
    named.update(name for plan in plans for name in plan.names.rule_set.systems.values())
    if vocabulary not in named and (hint := suggestion(vocabulary, named, 0.85)):
        yield f'But no rule names the vocabulary "{vocabulary}".{hint}'


def _plans(project: Project, partner: str | None) -> Iterator[Plan]:
    """A partner whose files are faulty has none."""
    for name in [partner] if partner else project.partner_names():
        with suppress(DetlError):
            yield partner_plan(project, project.partner(name))


def _rewrite(path: Path, file: str, change: Change, concepts: Sequence[int]) -> None:
    with replacing(path) as draft:
        draft.write_bytes(path.read_bytes() if path.exists() else _NEW_FILE.encode())
        targets = tuple(sorted(set(concepts) - {0} or set(concepts)))
        expected = {key: each for key, each in (_targets(draft, file) | {change.key: targets}).items() if each}
        draft.write_text(_edited(draft, file, change, targets), encoding="utf-8", newline="")
        if {key: each for key, each in _targets(draft, file).items() if each} != expected:
            raise Refused([Problem(file, None, "the mapping cannot be changed in this file's form. Do that by hand.")])


def _edited(path: Path, file: str, change: Change, targets: Sequence[int]) -> str:
    form, rows = mapping_rows(path, file)
    header_line, header = mappings_header(path, file)
    with path.open(encoding="utf-8", newline="") as source:
        lines = list(source)
    separator, end = form_of(lines[header_line - 1])
    needed = [*[form.name][: bool(change.name)], form.saved_by, form.saved_at] if targets else []
    if lacking := [name for name in needed if heading(name) not in map(heading, header)]:
        lines[header_line - 1] = separator.join([lines[header_line - 1].rstrip("\r\n"), *lacking]) + end
    gone = {row.line for row in rows if form.key(row) == change.key}
    text, now = without_rows(lines, [row.line for row in rows], gone, end), datetime.now(UTC)
    name = next((usagi.unguarded(row[form.name]) for row in rows if form.key(row) == change.key), "")
    name = name or " ".join(printable(change.name).split()) or change.code
    known = {form.vocabulary: change.vocabulary, form.code: change.code, form.name: name, form.saved_by: change.author}
    known[form.saved_at] = str(int(now.timestamp() * 1000)) if form is USAGI else now.strftime(SAVED_AT)
    for concept in targets:
        given = usagi.BLANK | {"mappingStatus": usagi.APPROVED} | known | {form.concept: str(concept)}
        by_heading = {heading(name): usagi.guarded(value) for name, value in given.items()}
        cells = [by_heading.get(heading(name), "") for name in (*header, *lacking)]
        text += (usagi.line(cells, separator) if form is USAGI else csv_line(cells, separator)) + end
    return text


def _targets(path: Path, file: str) -> dict[Key, tuple[int, ...]]:
    return {key: each.targets for key, each in read_mappings(path, file).items()}
