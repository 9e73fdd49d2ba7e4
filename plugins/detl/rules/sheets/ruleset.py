"""A rule set's folder, with the sets that it extends."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field

from detl.errors import DetlError, Problem, Refused, refuse, suggestion
from detl.model.rules import ConstantTable
from detl.project.partner import RULE_SET_NAME, Dialect
from detl.project.yaml_files import Section, read_settings
from detl.rules.sheets.constants import SYSTEMS, code_systems, read_lookup
from detl.rules.sheets.extending import completed, extended
from detl.rules.sheets.functions import Function, read_functions
from detl.rules.sheets.layout import LayoutTable, broken_references, read_layout
from detl.rules.sheets.mappings import Mappings, key_of, mappings_table, read_mappings
from detl.rules.sheets.rule import Rule, mentions, read_rules
from detl.rules.sheets.sheet import sql_name
from detl.system.resources import INCLUDE

T = TypeVar("T")
Drafts = Mapping[Path, Path]  # files that are read in the place of sheets

FREE_TEXT = "free_text"  # the option by which vouched() lets all text pass
BUILT_IN = ("synthea-csv", "synpuf", "fhir-r4", "fhir-mii")

_SHEETS = (".csv", ".tsv", ".xlsx")
_STEMS, _FOLDERS = ("rules", "layout", "functions", "mappings"), ("rules", "lookups", "mappings")


class _Settings(Section):
    """ruleset.yaml."""

    extends: str = Field(default="", pattern=RULE_SET_NAME)
    target_schema: str = Field(default="", pattern=r"^[a-z_][a-z0-9_]*$")
    dialect: Dialect | None = None


@dataclass(frozen=True)
class ViewFile:
    file: str
    definition: Any
    text: str = field(default="", repr=False)


@dataclass(frozen=True, eq=False)
class RuleSet:
    name: str = ""
    rules: Mapping[str, Rule] = field(default_factory=dict)  # in rule order
    layout: Mapping[str, LayoutTable] = field(default_factory=dict)
    views: Mapping[str, ViewFile] = field(default_factory=dict)
    lookups: Mapping[str, ConstantTable] = field(default_factory=dict)
    mappings: Mappings = field(default_factory=dict)
    functions: Mapping[str, Function] = field(default_factory=dict)
    warnings: tuple[Problem, ...] = ()
    plain_words: frozenset[str] = frozenset()  # the project's

    @cached_property
    def mappings_table(self) -> ConstantTable:
        """A mapping under a listed system counts for its vocabulary."""
        named = {
            key_of(self.systems[name], code): each
            for (name, code), each in self.mappings.items()
            if name in self.systems
        }
        return mappings_table({**named, **self.mappings})

    @cached_property
    def used_columns(self) -> dict[str, dict[str, bool]]:
        """By table and column, whether a rule names it, as far as that has been asked."""
        return {}

    @cached_property
    def has_dated_mappings(self) -> bool:
        return any(each.is_dated for each in self.mappings.values())

    @cached_property
    def systems(self) -> Mapping[str, str]:
        return code_systems(self.lookups)

    @cached_property
    def systems_table(self) -> ConstantTable:
        return ConstantTable(SYSTEMS, {"_system": "text", "_name": "text"}, tuple(self.systems.items()))

    @property
    def own(self) -> list[str]:
        """The rules that this set's own sheets write or amend."""
        mine = f"{self.name}/"
        return [name for name, rule in self.rules.items() if any(r.place.file.startswith(mine) for r in rule.rows)]


@dataclass(frozen=True)
class RuleSheet:
    path: Path
    label: str  # as in a problem's place
    is_built_in: bool
    kind: str = "rules"  # or layout, or functions


def rule_sheets(home: Path, name: str, extending: tuple[Path, ...] = ()) -> list[RuleSheet]:
    """Those that can be edited: the set's own, then those that it inherits. None is read."""
    folder = rule_set_folder(home, name, extending)
    paths = {"rules": _rule_files(folder), **{kind: sheets_in(folder, kind) for kind in ("layout", "functions")}}
    own = [RuleSheet(p, _label(folder, p), is_built_in(home, folder), kind) for kind in paths for p in paths[kind]]
    base = _settings(folder).extends
    return own + (rule_sheets(home, base, (*extending, folder)) if base else [])


def extended_sets(home: Path, name: str, extending: tuple[Path, ...] = ()) -> list[str]:
    """Its own name, and those of the sets that it inherits from."""
    base = _settings(folder := rule_set_folder(home, name, extending)).extends
    return [name, *(extended_sets(home, base, (*extending, folder)) if base else ())]


def load_rule_set(
    home: Path,
    name: str,
    options: Sequence[str] | None = None,
    *,
    needs_rules: bool = True,
    drafts: Drafts | None = None,
) -> RuleSet:
    """The project's rule set of that name, else the built-in one. Without `options`, all its options are on."""
    rule_set = _load(home, name, (), drafts or {})
    if needs_rules and not rule_set.rules:
        raise DetlError(f'The rule set "{name}" has no rules: it needs rules.csv, or sheets in its folder rules/.')
    refuse(broken_references(rule_set.layout))
    return rule_set if options is None else _limited(rule_set, [option.lower() for option in options])


def _limited(rule_set: RuleSet, options: list[str]) -> RuleSet:
    """A view that only an option's rules read goes with them, so that its data is not even extracted."""
    known = sorted({FREE_TEXT, *(rule.option for rule in rule_set.rules.values())} - {""})
    for option in options:
        if option not in known:
            hint = f"{suggestion(option, known)} It has: {', '.join(known)}."
            raise DetlError(f'The rule set "{rule_set.name}" has no option "{option}".{hint}')
    on = {name: rule for name, rule in rule_set.rules.items() if rule.option in ("", *options)}
    off = [rule for name, rule in rule_set.rules.items() if name not in on]
    views = {
        name: view
        for name, view in rule_set.views.items()
        if not any(mentions(rule, name) for rule in off) or any(mentions(rule, name) for rule in on.values())
    }
    return replace(rule_set, rules=on, views=views)


def _load(home: Path, name: str, extending: tuple[Path, ...], drafts: Drafts) -> RuleSet:
    folder = rule_set_folder(home, name, extending)
    settings = _settings(folder)
    base = _load(home, settings.extends, (*extending, folder), drafts) if settings.extends else RuleSet()
    is_ours = is_built_in(home, folder)
    dialect = settings.dialect or ("postgres" if is_ours else "")
    problems = [] if is_ours else list(_unread(folder))

    def read_each(paths: Iterable[Path], read: Callable[[Path, str], T]) -> list[T]:
        results, first = [], dict[Path, Path]()
        for path in paths:
            if (other := first.setdefault(path.with_suffix(""), path)) != path:
                problems.append(Problem(_label(folder, path), None, f"{other.name} is there too. Keep one of the two."))
                continue
            try:
                results.append(read(drafts.get(path, path), _label(folder, path)))
            except Refused as error:
                problems.extend(error.problems)
        return results

    sheets = read_each(_rule_files(folder), read_rules)
    functions = read_each(sheets_in(folder, "functions"), read_functions)
    layouts = read_each(sheets_in(folder, "layout"), read_layout)
    views = read_each(sorted((folder / "views").glob("[!.]*.[jJ][sS][oO][nN]")), _read_view)
    lookups = read_each(sheets_in(folder / "lookups", "*"), lambda path, file: read_lookup(path, file, base.lookups))
    warnings = list(base.warnings)
    mappings = read_each(mapping_sheets(folder), lambda path, file: read_mappings(path, file, warnings.append))
    own = [_with_defaults(rule, settings.target_schema, dialect, is_ours) for sheet in sheets for rule in sheet]
    rules = extended(base.rules, _by_name(own, problems), problems)
    own_views: dict[str, ViewFile] = {}
    for table, view in views:
        if table in own_views:
            problems.append(Problem(view.file, None, f'{own_views[table].file} has a view named "{table}" already.'))
        elif inherited := base.views.get(table):
            view = replace(view, definition=completed(view.definition, inherited.definition, rules.values()))
        own_views.setdefault(table, view)
    refuse(problems)
    return RuleSet(
        name=name,
        rules=dict(sorted(rules.items(), key=lambda item: item[1].order)),
        layout=_merged(base.layout, layouts),
        views={**base.views, **own_views},
        lookups={**base.lookups, **{lookup.name: lookup for lookup in lookups}},
        mappings=_merged(base.mappings, mappings),
        functions=_merged(base.functions, functions),
        warnings=tuple(warnings),
    )


def _unread(folder: Path) -> Iterator[Problem]:
    """Sheets whose rows someone must have meant to count."""
    read = {*(path for stem in _STEMS for path in sheets_in(folder, stem))}
    read.update(path for name in _FOLDERS for path in sheets_in(folder / name, "*"))
    for path in sorted(folder.rglob("*.*")):
        parts = path.relative_to(folder).parts
        is_aside = parts[0] == "tests" or any(part.startswith((".", "~", "_")) for part in parts)
        if path.suffix.lower() in (*_SHEETS, ".xls", ".ods") and path not in read and not is_aside:
            yield Problem(
                _label(folder, path),
                None,
                f"nothing reads this sheet.{suggestion(path.name.lower(), [f'{stem}.csv' for stem in _STEMS], 0.75)} "
                "More rules belong in the folder rules/, and tables to join in lookups/. "
                "To keep it here unread, start its name with _.",
            )


def _merged(base: Mapping[Any, T], additions: Iterable[Mapping[Any, T]]) -> dict[Any, T]:
    return {key: value for mapping in (base, *additions) for key, value in mapping.items()}


def rule_set_folder(home: Path, name: str, extending: tuple[Path, ...] = ()) -> Path:
    """A project's set may extend the built-in one of its own name, so folders in the chain are passed over."""
    roots = (home / "include" / "rules", INCLUDE / "rules")
    found = [root / name for root in roots if (root / name).is_dir()]
    for folder in found:
        if folder not in extending:
            return folder
    if found:
        raise DetlError(f'The rule set "{name}" extends itself, through {", ".join(path.name for path in extending)}.')
    known = rule_set_names(home)
    raise DetlError(f'There is no rule set "{name}".{suggestion(name, known)} There are: {", ".join(known)}.')


def rule_set_names(home: Path) -> list[str]:
    roots = (home / "include" / "rules", INCLUDE / "rules")
    return sorted({path.name for root in roots for path in root.glob("[!.]*") if path.is_dir()})


def _settings(folder: Path) -> _Settings:
    path = folder / "ruleset.yaml"
    return read_settings(_Settings, folder.parent, path) if path.is_file() else _Settings()


def is_built_in(home: Path, folder: Path) -> bool:
    """A checkout of detl is a project too, with its user's sets beside the built-in ones."""
    return folder.parent == INCLUDE / "rules" and (folder.name in BUILT_IN or home / "include" != INCLUDE)


def _with_defaults(rule: Rule, target_schema: str, dialect: str, is_built_in: bool) -> Rule:
    rows = tuple(replace(row, dialect=dialect, is_built_in=is_built_in) for row in rule.rows)
    return replace(rule, target_schema=rule.target_schema or target_schema, rows=rows)


def _label(folder: Path, path: Path) -> str:
    return path.relative_to(folder.parent).as_posix()


def sheets_in(folder: Path, stem: str) -> list[Path]:
    paths = (path for path in folder.glob("*.*") if not path.name.startswith((".", "~")))
    return sorted(path for path in paths if path.suffix.lower() in _SHEETS and stem in ("*", path.stem.lower()))


def _rule_files(folder: Path) -> list[Path]:
    return [*sheets_in(folder, "rules"), *sheets_in(folder / "rules", "*")]


def mapping_sheets(folder: Path) -> list[Path]:
    """Of two that have a code, the later one counts."""
    return [*sheets_in(folder / "mappings", "*"), *sheets_in(folder, "mappings")]


def _by_name(rules: list[Rule], problems: list[Problem]) -> dict[str, Rule]:
    named: dict[str, Rule] = {}
    for rule in rules:
        first = named.setdefault(rule.name, rule).rows[0].place
        if named[rule.name] is not rule:
            problems.append(rule.problem(f"{first.file} line {first.line} has a rule of this name already."))
    return named


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise ValueError(f"an object has the key {json.dumps(repeated[0])} twice")
    return dict(pairs)


def _read_view(path: Path, file: str) -> tuple[str, ViewFile]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        definition = json.loads(text, object_pairs_hook=_object)
    except UnicodeError:
        raise Refused([Problem(file, None, "the file is not UTF-8 text. Save it as UTF-8.")]) from None
    except (ValueError, RecursionError) as error:
        raise Refused([Problem(file, getattr(error, "lineno", None), f"not valid JSON: {error}")]) from None
    name = definition.get("name") if isinstance(definition, dict) else None
    return sql_name(name if isinstance(name, str) else path.stem), ViewFile(file, definition, text)
