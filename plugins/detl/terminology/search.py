"""Finding the standard concepts that a code or a name may mean."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from detl.cdm.events import EVENTS
from detl.db.session import Db
from detl.db.sql import ident
from detl.terminology.laboratory import Test, spelled_out
from detl.vocabulary import codes, finding

_LEAST_SCORE = 0.4
_CODE_ALONE = 0.5
_OTHER_DOMAIN = 0.9
_NOT_LOINC = 0.8
_NO_TEST = Test()
_EVENTS, _WITH_RESULTS = [event.domain for event in EVENTS], ["Measurement", "Observation"]
_SNOMED_TAG = re.compile(
    r"\s*\((disorder|finding|procedure|situation|substance|organism|physical object|qualifier value|observable entity"
    r"|regime/therapy|morphologic abnormality|event|person|product|environment|body structure|specimen)\)\s*$"
)


@dataclass(frozen=True)
class Suggestion:
    concept_id: int
    name: str
    domain: str
    vocabulary: str
    code: str
    score: float  # 1 for a name with the same words


class Search:
    """Making one indexes the vocabulary's names, if it has changed."""

    def __init__(self, db: Db, cdm: str) -> None:
        self.db, self.cdm = db, cdm
        codes.require(db, cdm)
        finding.index_names(db, cdm)

    def find(
        self,
        name: str = "",
        code: str = "",
        domain: str = "",
        *,
        any_domain: bool = False,
        test: Test = _NO_TEST,
        limit: int = 3,
    ) -> list[Suggestion]:
        """The best first. With `any_domain`, the code is an event's. Without a name, the code serves as one."""
        name, only = _SNOMED_TAG.sub("", name), "" if any_domain else domain
        text, domains = name or _wordy(code), [only] if only else _EVENTS if any_domain else []
        label = finding.completed(self.db, spelled_out(text)) if test or domain == "Measurement" else ""
        asked = [(text, only), *([(text, domain)] if domain and any_domain else ())]
        if label:
            domains = _WITH_RESULTS if test else domains
            asked += [(each, "Measurement") for each in (label, f"{label} {test.hints(label)}")]
        scores = [(each.concept_id, each.score) for one in asked for each in finding.by_name(self.db, *one)]
        by_code = dict(self._by_code(code, name, bool(only)))
        found = []
        for each in self._concepts([*scores, *by_code.items()], domains):
            score = each.score * (1 if domain in ("", each.domain) else _OTHER_DOMAIN)
            if label and each.concept_id not in by_code and each.name.lower() != name.lower():
                score = test.fit(label, each.name) * (1 if each.vocabulary == "LOINC" else _NOT_LOINC)
                score = score if test else max(score, each.score * _NOT_LOINC)
            found.append(replace(each, score=round(score, 2)))
        found.sort(key=lambda each: (-each.score, each.name.lower() != name.lower(), each.concept_id))
        return [each for each in found if each.score >= _LEAST_SCORE][:limit]

    def typed(self, text: str, domain: str = "", *, test: Test = _NO_TEST, limit: int) -> list[Suggestion]:
        """For a concept's id, a code, or words of a name, which may be cut short."""
        text = text.strip()
        is_id = text.isascii() and text.isdigit() and int(text) < 2**31
        ids = [(id_, 1.0) for id_ in finding.standard_for(self.db, self.cdm, int(text))] if is_id else []
        exact = self._concepts([*ids, *self._by_code(text, "", True)], [domain] if domain else [])
        spellings = dict.fromkeys(finding.completed(self.db, each) for each in (_wordy(text), spelled_out(text)))
        hits = (each for words in spellings for each in finding.by_name(self.db, words, domain))
        holding = [(each.concept_id, each.score) for each in hits if each.share > 0.5]
        named = sorted(self._concepts(holding, [domain] if domain else []), key=lambda each: -each.score)
        likely = self.find(code=text, domain=domain, any_domain=bool(test), test=test, limit=limit)
        found = [*sorted(exact, key=lambda each: -each.score), *likely, *named]
        return list({each.concept_id: each for each in found}.values())[:limit]

    def _concepts(self, scores: Iterable[tuple[int, float]], domains: Sequence[str]) -> list[Suggestion]:
        """The standard ones of these domains, or of any, each with its best score."""
        best = dict(sorted(scores))
        rows = self.db.all(
            "SELECT concept_id, concept_name AS name, domain_id AS domain, vocabulary_id AS vocabulary, "
            f"concept_code AS code FROM {ident(self.cdm, 'concept')} "
            "WHERE concept_id = ANY(%s) AND standard_concept = 'S' ORDER BY concept_id",
            [list(best)],
        )
        rows = [row for row in rows if row.domain in (domains or [row.domain])]
        return [Suggestion(**row._asdict(), score=round(best[row.concept_id], 2)) for row in rows]

    def _by_code(self, code: str, name: str, in_domain: bool) -> Iterator[tuple[int, float]]:
        for id_, likeness in finding.by_code(self.db, self.cdm, code, name):
            if likeness:
                yield id_, (1 + likeness) / 2
            elif in_domain or not (name and is_common(code)):
                yield id_, _CODE_ALONE


def is_common(code: str) -> bool:
    """Whether many vocabularies have it by chance."""
    return bool(re.fullmatch(r"[0-9.]{1,7}|.{1,2}", code))


def _wordy(code: str) -> str:
    """A number is a word of too many names."""
    return code if re.search(r"[^\W\d]", code) else ""
