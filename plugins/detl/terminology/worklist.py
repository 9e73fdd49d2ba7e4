"""Unmapped codes with suggested concepts, and the file in which Usagi takes them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from detl.db.session import Db
from detl.errors import UsageError
from detl.rules.sheets import usagi
from detl.rules.sheets.mappings import USAGI, mapping_rows
from detl.terminology.laboratory import Test
from detl.terminology.search import Search, is_common
from detl.terminology.unmapped import Code
from detl.vocabulary import finding


def with_suggestions(db: Db, cdm: str, codes: Sequence[Code], first: int) -> list[Code]:
    search = Search(db, cdm) if codes[:first] else None
    return [suggested(search, code) if search and n < first else code for n, code in enumerate(codes)]


def suggested(search: Search, code: Code) -> Code:
    name = code.name or finding.own_name(search.db, search.cdm, code.vocabulary, code.code)
    telling = code.code if name or not code.is_event or not is_common(code.code) else ""
    found = search.find(
        name, telling, code.domain, any_domain=code.is_event, test=Test(code.unit, code.specimen, code.has_numbers)
    )
    return replace(code, name=name, suggestions=tuple(found))


def refuse_to_replace_work(path: Path) -> None:
    rows = mapping_rows(path, str(path))[1] if path.is_file() and path.stat().st_size else []
    if any(row["mappingStatus"] != usagi.BLANK["mappingStatus"] for row in rows):
        raise UsageError(f"{path} holds reviewed work, which would be lost. Name another file with --output.")


def content(codes: Sequence[Code]) -> bytes:
    """Usagi takes a byte order mark for a part of the first heading."""
    return "".join(f"{line}\n" for line in _lines(codes)).encode()


def _lines(codes: Sequence[Code]) -> Iterator[str]:
    yield usagi.line(usagi.BLANK)
    before = None
    for code in codes:
        cells = _cells(code)
        if (cells[USAGI.code], cells[USAGI.name]) == before:  # Usagi would take the two for one code
            cells[USAGI.name] += f" ({code.vocabulary})"
        before = cells[USAGI.code], cells[USAGI.name]
        yield usagi.line(map(usagi.guarded, cells.values()))


def _cells(code: Code) -> dict[str, str]:
    """Usagi reads several rows as several targets, so the further suggestions are a comment."""
    cells = usagi.BLANK | {
        USAGI.code: code.code,
        USAGI.name: code.name or code.code,
        USAGI.vocabulary: code.vocabulary,
        "sourceFrequency": str(code.rows),
        "ADD_INFO:domain": code.domain,
        "ADD_INFO:unit": code.unit,
        "ADD_INFO:specimen": code.specimen,
        "ADD_INFO:values": code.values,
        "ADD_INFO:partners": " ".join(code.partners),
    }
    if code.suggestions:
        best, *others = code.suggestions
        cells |= {
            USAGI.concept: str(best.concept_id),
            "conceptName": best.name,
            "domainId": best.domain,
            "matchScore": str(best.score),
            "comment": " ".join(f"Or {each.concept_id} ({each.name})." for each in others),
            "createdBy": "detl",
        }
    return cells
