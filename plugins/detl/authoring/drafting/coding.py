"""Which of a table's columns say what happened, and in which vocabulary."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from detl.authoring.drafting import matching
from detl.authoring.drafting.joining import Join, Reached, of
from detl.authoring.drafting.layout_draft import is_identifier
from detl.authoring.drafting.survey import Column, Table
from detl.rules.sheets import wording
from detl.rules.sheets.wording import says, words

_DOMAINS = {
    "Condition": r"diagnos|\b(dx|dgns|diag)\b|condition|problem",
    "Procedure": r"procedur|prozedur|\b(px|prcdr|procs?|ops|cpt)\b|hcpcs|surger|surgical|operation|imaging",
    "Drug": r"drug|medica(tion|ment)|medikat|\b(rx|meds?|e?mar|ndc|cvx|atc)\b|rxnorm|rxcui|prescri|pharm|dispens"
    r"|immuni|vaccin|infusion|\binput ?events?",
    "Measurement": r"\blab(?!el)|\btests?\b|result|vital|measure|loinc|analyte|flowsheet|microbio",
    "Device": r"device|supplies|implant",
    "Observation": r"observation|allerg",
}
_VOCABULARIES = {
    r"icd 9.*(prcdr|proc|px)": "ICD9Proc",
    r"icd 9": "ICD9CM",
    r"icd 10.*(pcs|prcdr|proc|px)": "ICD10PCS",
    r"icd 10 gm": "ICD10GM",
    r"icd 10": "ICD10CM",
    r"\bcpt\b": "CPT4",
    r"hcpcs": "HCPCS",
    r"\bndc\b": "NDC",
    r"loinc": "LOINC",
    r"snomed|\bsct": "SNOMED",
    r"rx ?(norm|cui)": "RxNorm",
    r"\bcvx\b": "CVX",
    r"\batc\b": "ATC",
    r"\bops\b": "OPS",
}
_OF_PROCEDURES = {"ICD9CM": "ICD9Proc", "ICD10CM": "ICD10PCS"}
# Only shapes that local codes seldom have by chance, each with the domains that it is taken for. The first is its own.
_SHAPES = (
    ("LOINC", r"\d{3,6}-\d", ("Measurement", "Observation")),
    ("SNOMED", r"[1-9]\d{2,14}[01]0\d", ("", *_DOMAINS)),
    ("ICD10CM", r"[A-Z]\d[\dA-Z](\.?[\dA-Z]{1,4})?", ("Condition",)),
    ("ATC", r"[A-Z]\d\d[A-Z]{2}\d\d", ("Drug",)),
    ("OPS", r"[135689]-\d\d[\da-z](\.\w+)?", ("Procedure",)),
    ("NDC", r"\d{9,11}|\d{4,5}-\d{3,4}-\d\d?", ("", "Drug")),
    ("CPT4", r"\d{4}[\dFT]|[A-V]\d{4}", ("", "Procedure")),
)
_NO_CODE = (
    r"reason|indication|modifier|body|status|system|version|ref ?\d*$|categor|class|priority|source|route|freq"
    r"|\b(type|date|dt|flag|ind|poa|seq|rank|line|amt|amount|cost|drg|sop|modality|state|county|place|pos|revenue|form)\b"
    rf"|manufact|comment|note|dose|sig\b|{wording.UNIT}|{wording.SPECIMEN}|\bspec\b|reaction|severity"
)
_PLAIN_CODE = r"^(code|cd|icd|(icd|concept|item|event|obs|component) ?(code|cd|id))( \d+)?$|^prod(uct)? (srvc )?id$"
_THING = (
    r"^(test|analyte|component|item|drug|med|medication|diagnosis|dx|problem|procedure|px|vaccine|allergen)( \d+)?$"
)


@dataclass(frozen=True)
class Code:
    """One column, or a numbered series, with what is known of it."""

    name: str
    table: Table
    columns: tuple[Column, ...]
    domain: str = ""
    vocabulary: str | None = None
    is_by_shape: bool = False
    is_text: bool = False  # a name, for want of a code
    versions: tuple[Column, dict[str, str]] | None = None  # the column that tells the vocabulary, and what it says
    dictionary: Join | None = None

    @property
    def is_known(self) -> bool:
        return bool(self.vocabulary or self.versions)


def domain_of(name: str) -> str:
    """The last word decides, as in medication_diagnosis."""
    found = [(match.start(), domain) for domain, each in _DOMAINS.items() for match in re.finditer(each, words(name))]
    return max(found, default=(0, ""))[1]


def codes(table: Table, dictionary: Callable[[Column], Join | None], *, is_visits: bool) -> Iterator[Code]:
    """A visit's plain `code` is its kind, and no event."""
    series: dict[str, list[Column]] = {}
    results = matching.results(table)
    for column in table.columns.values():
        is_other = (column.references and not dictionary(column)) or (column.name,) == table.key or column in results
        is_short = column.type in ("varchar", "integer") and column.tally.longest <= 200
        if is_short and not (is_other or is_identifier(column) or says(column.name, _NO_CODE)):
            series.setdefault(re.sub(r"(?<!icd)(?<!icd_)(?<!\d)_?\d+$", "", column.name), []).append(column)
    usual = "" if is_visits else domain_of(table.name) or ("Measurement" if any(results) else "")
    for name, columns in series.items():
        if any(column.tally.has_values for column in columns):
            yield from _judged(Code(name, table, tuple(columns), dictionary=dictionary(columns[0])), usual, is_visits)


def _judged(code: Code, usual: str, is_visits: bool) -> Iterator[Code]:
    name, table, first = code.name, code.table, code.columns[0]
    explained = domain_of(code.dictionary.table.name) if code.dictionary else ""
    domain = domain_of(name) or usual or explained or ("Condition" if says(name, "icd") else "")
    domain = usual if domain == "Measurement" and usual == "Observation" else domain
    is_words = first.share(r".*[a-z]{3}.* .*|[a-z]{6,}") > 0.5 and not says(name, wording.CODE + r"(?!.)", wording.ID)
    if says(name, wording.LABEL, r"\btext$") or (is_words and not code.dictionary):
        is_meant = domain_of(name) or says(name, _THING, r"^(item|component|event) |^(label|description|name)$")
        if domain and is_meant and not is_visits:
            yield Code(name, table, code.columns, domain, is_text=True)
        return
    named = vocabulary_named(name)
    shaped, shaped_for = _by_shape(code.columns, domain)
    is_named = named or says(name, _THING) or (domain_of(name) and says(name, wording.CODE, r"\b(cd|dx|px)$"))
    is_plain = says(name, _PLAIN_CODE) and (not is_visits or domain_of(name) or says(name, "icd"))
    is_listed = code.dictionary and (explained or usual) and not is_visits
    is_labelled = usual and says(name, wording.CODE, wording.ID) and label_of(table, first) and domain_of(name)
    is_evident = shaped and (shaped_for or says(name, wording.CODE)) and not says(name, wording.ID)
    if is_named or is_plain or is_listed or is_labelled or is_evident:
        domain = domain or shaped_for or "Observation"
        vocabulary = named or shaped
        if domain == "Procedure":
            vocabulary = _OF_PROCEDURES.get(vocabulary or "", vocabulary)
        versions = None if named else _versions(table, name, domain)
        yield Code(
            name, table, code.columns, domain, vocabulary, bool(shaped and not named), False, versions, code.dictionary
        )


def vocabulary_named(name: str) -> str | None:
    return next((found for pattern, found in _VOCABULARIES.items() if says(name, pattern)), None)


def _by_shape(columns: Sequence[Column], domain: str) -> tuple[str | None, str]:
    """With the domain that the shape alone shows, where nothing else has."""
    filled = [column for column in columns if column.tally.has_values]
    for vocabulary, shape, domains in _SHAPES:
        if sum(column.share(shape) for column in filled) >= 0.8 * len(filled):
            # A letter and digits are ids too, unless some have a dot.
            is_sure = domains[0] and (vocabulary != "ICD10CM" or any(column.share(r".*\..*") for column in filled))
            if (domain and domain in domains) or (not domain and (is_sure or vocabulary == "SNOMED")):
                return vocabulary, domains[0] if is_sure else ""
    return None, ""


def _versions(table: Table, name: str, domain: str) -> tuple[Column, dict[str, str]] | None:
    for column in matching.usable(table, ("varchar", "integer")):
        if column.name != name and column.tally.distinct < 10 and domain_of(column.name) in ("", domain):
            is_named = says(column.name, wording.VERSION, "icd") and domain in ("Condition", "Procedure")
            spelled = {
                text: f"icd {int(text) or 10}" if is_named and text.isdigit() else text for text in column.tally.values
            }
            found = {text: each for text in sorted(spelled) if (each := vocabulary_named(spelled[text]))}
            if 2 * sum(column.tally.values[text] for text in found) > column.tally.values.total():
                return column, {t: _OF_PROCEDURES.get(v, v) if domain == "Procedure" else v for t, v in found.items()}
    return None


def label_of(table: Table, code: Column) -> Column | None:
    """The text that begins as the code's name does, and that each code has only one of."""
    stem = words(code.name).split()[:1]
    texts = [each for each in matching.usable(table, matching.TEXTS) if each is not code and not is_identifier(each)]
    named = [
        each for each in texts if says(each.name, wording.LABEL, _THING) and not says(each.name, wording.CODE + "$")
    ]
    alike = [each for each in named if words(each.name).split()[:1] == stem]
    pairs = (
        (each, {pair for pair in zip(code.sample, each.sample, strict=False) if all(pair)}) for each in alike or named
    )
    return next((each for each, seen in pairs if 0 < 0.8 * len(seen) <= len(dict(seen))), None)


def in_dictionary(code: Code, find: Callable[[Table], Column | None]) -> Reached | None:
    if code.dictionary and (column := find(code.dictionary.table)):
        return Reached(code.dictionary.table, column, (code.dictionary,))
    return None


def paired_dictionary(table: Table, column: Column) -> Join | None:
    """One whose key is this code and its version. Of several, that of the table's own domain."""
    fitting = (each for each in table.dictionaries if each.key[0] == column.name)
    if not (found := max(fitting, key=lambda each: domain_of(each.name) == domain_of(table.name), default=None)):
        return None
    for name in found.key:
        found.columns[name].type = table.columns[name].type = "varchar"
    return Join(
        found, " AND ".join(f"{of(found, found.columns[n])} = {of(table, table.columns[n])}" for n in found.key)
    )
