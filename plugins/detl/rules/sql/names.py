"""What the table names in a rule stand for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from detl.cdm.events import target_names
from detl.cdm.tables import VOCABULARY, cdm_tables
from detl.db.sql import ident
from detl.errors import ExpressionError, suggestion
from detl.model.partner_tables import partner_schema
from detl.model.rules import Target
from detl.project.partner import Partner
from detl.project.settings import Settings
from detl.rules.sheets.rule import Rule, mentions
from detl.rules.sheets.ruleset import FREE_TEXT, RuleSet
from detl.state.parts import PARTS
from detl.state.pseudonym_key import KEY_ARGUMENTS

_VOCABULARY_TABLES = (*VOCABULARY, "source_to_concept_map")
_CDM_SCHEMAS = ("cdm", "omop")
_VOCABULARY_SCHEMAS = ("rz", "vocab", "vocabulary")  # rz is ROSITA's
_V4_COLUMNS = (
    ("source_to_concept_map", "mapping_type"),
    ("source_to_concept_map", "primary_map"),
    ("concept", "concept_level"),
)


@dataclass(frozen=True)
class Found:
    kind: Literal["staged", "intermediate", "lookup", "vocabulary", "outside"]
    name: str
    schema: str

    @property
    def sql(self) -> str:
        return ident(self.schema, self.name)

    @property
    def has_records(self) -> bool:
        return self.kind in ("staged", "intermediate")


@dataclass(frozen=True)
class Names:
    rule_set: RuleSet
    partner: Partner
    settings: Settings
    # What pseudonym() and _file read. A draft's preview has stand-ins for both.
    key: str = KEY_ARGUMENTS
    parts: str = PARTS

    @property
    def schema(self) -> str:
        return partner_schema(self.partner.name)

    @property
    def loads_free_text(self) -> bool:
        return FREE_TEXT in map(str.lower, self.partner.options)

    @cached_property
    def staged(self) -> set[str]:
        return set(self.rule_set.layout if self.partner.source.gives_tables else self.rule_set.views)

    @cached_property
    def intermediates(self) -> Mapping[str, Target]:
        targets = map(self.target, self.rule_set.rules.values())
        return {str(target): target for target in targets if not target.in_cdm}

    @cached_property
    def _needs_v4(self) -> bool:
        """The CDM's vocabulary cannot stand in for version 4's, so the schema that such rules name is a real one."""
        return any(
            mentions(rule, table) and mentions(rule, column)
            for rule in self.rule_set.rules.values()
            for table, column in _V4_COLUMNS
        )

    def target(self, rule: Rule) -> Target:
        schema = "" if rule.target_schema in (*_CDM_SCHEMAS, self.settings.cdm_schema) else rule.target_schema
        is_standard = rule.target_table in target_names(self.settings.cdm_version)
        return Target(rule.target_table, schema or None, in_cdm=is_standard and not schema)

    def find(self, schema: str, table: str) -> Found:
        is_vocabulary = table in _VOCABULARY_TABLES
        in_cdm = schema in (*_CDM_SCHEMAS, self.settings.cdm_schema)
        if (name := f"{schema}.{table}") in self.intermediates:
            return Found("intermediate", name, self.schema)
        if is_vocabulary and (in_cdm or (schema in _VOCABULARY_SCHEMAS and not self._needs_v4)):
            return Found("vocabulary", table, self.settings.cdm_schema)
        if table in self.staged and not in_cdm:
            return Found("staged", table, self.schema)
        if table in self.rule_set.lookups:
            return Found("lookup", table, self.schema)
        if table in self.intermediates:
            return Found("intermediate", table, self.schema)
        if is_vocabulary and not schema:
            return Found("vocabulary", table, self.settings.cdm_schema)
        if table in cdm_tables(self.settings.cdm_version) and (in_cdm or not schema):
            raise ExpressionError(
                f"a rule cannot read the CDM's {table}, which changes only after all rules have run. "
                "Use ref() to point to its rows."
            )
        if schema in ("", "raw", self.schema):
            known = (*self.staged, *self.rule_set.lookups, *self.intermediates, *_VOCABULARY_TABLES)
            raise ExpressionError(f'there is no table "{table}".{suggestion(table, known)}')
        if schema == "detl" or schema.startswith("detl_"):
            raise ExpressionError("a rule cannot read detl's own tables, nor another partner's.")
        return Found("outside", table, schema)
