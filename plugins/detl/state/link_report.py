"""The links between patients, as people read them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from detl.db.session import Db
from detl.db.sql import ident, template
from detl.db.temporary import Temp
from detl.model.partner_tables import partner_schema, work_table
from detl.state import plans


@dataclass(frozen=True)
class Match:
    """Two patients, each by their partner and hashed key."""

    partner_1: str
    patient_1: str
    partner_2: str
    patient_2: str
    is_linked: bool
    matched_by: str
    doubt: str | None
    weight: float | None  # None until the first run after an upgrade
    agreement: dict[str, str] | None  # by field
    person_id_1: int
    person_id_2: int
    source_1: str | None = None  # the file and line, once they are looked up
    source_2: str | None = None

    @property
    def finding(self) -> str:
        if not self.is_linked:
            return f"not linked by {self.matched_by}, as {self.doubt}"
        return f"linked by {self.matched_by}" + f", though {self.doubt}" * bool(self.doubt)


@dataclass(frozen=True)
class Known:
    partner: str
    key: str  # hashed
    own_id: int
    person_id: int


@dataclass(frozen=True)
class LinkReport:
    persons: int  # who are patients more than once
    patients: dict[str, int]  # linked ones, by partner
    passes: dict[str, int]  # the pairs that each one linked
    pairs: list[Match]


@dataclass(frozen=True)
class Side:
    """One of a decision's two patients."""

    line: int
    side: int
    partner: str
    keys: list[str | None]  # hashed
    own_id: int  # 0 if the partner has never had this patient
    is_loaded: bool


def sides(db: Db, named: Temp) -> list[Side]:
    return db.rows(
        Side,
        "SELECT line, side, n.partner, keys::text[] AS keys, coalesce(p.own_id, 0) AS own_id, "
        "EXISTS (SELECT FROM detl.person$given WHERE person_id = p.own_id) AS is_loaded "
        f"FROM {named} AS n LEFT JOIN detl.person AS p ON (p.partner, occurrence) = (n.partner, 1) "
        "AND p.key = ANY (keys)",
    )


def may_be_linked(db: Db, one: Side, other: Side) -> bool:
    """Whether two patients share a person who could be these. An unknown one could be any of their partner's."""
    query = (
        "SELECT EXISTS (SELECT FROM detl.link AS a JOIN detl.link AS b USING (person_id) WHERE a.own_id <> b.own_id "
        "AND a.partner = %s AND %s IN (0, a.own_id) AND b.partner = %s AND %s IN (0, b.own_id))"
    )
    return bool(db.value(query, [one.partner, one.own_id, other.partner, other.own_id]))


def known(db: Db, named: Temp) -> dict[tuple[int, int], Known]:
    """The loaded ones among some decisions' patients, by decision and side."""
    query = (
        "SELECT line, side, partner, detl_key::text, p.person_id AS own_id, "
        "coalesce((SELECT person_id FROM detl.link WHERE own_id = p.person_id), p.person_id) AS person_id "
        f"FROM {named} JOIN detl.person$given AS p ON (detl_partner, detl_occurrence) = (partner, 1) "
        "AND detl_key = ANY (keys)"
    )
    return {(line, side): Known(*patient) for line, side, *patient in db.all(query)}


def links(
    db: Db, *, every: bool = False, partners: Sequence[str] | None = None, start: int = 0, most: int | None = None
) -> LinkReport:
    """The pairs in doubt, or `every` one, each with its patients' places in the source and none of their values."""
    with db.transaction():
        db.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        chosen = {"every": every, "partners": partners, "start": start, "most": most}
        pairs = db.rows(Match, template("state/link_report"), chosen)
        places = dict(_places(db, pairs))
        return LinkReport(
            db.value("SELECT count(DISTINCT person_id) FROM detl.link"),
            dict(db.all("SELECT partner, count(*) FROM detl.link GROUP BY 1 ORDER BY 1")),
            dict(db.all("SELECT matched_by, count(*) FROM detl.link_pair WHERE is_linked GROUP BY 1 ORDER BY 1")),
            [replace(each, source_1=places.get(each.patient_1), source_2=places.get(each.patient_2)) for each in pairs],
        )


def _places(db: Db, pairs: Sequence[Match]) -> Iterator[tuple[str, str]]:
    """Each patient's key, with their file and line."""
    by_partner = defaultdict(list)
    for pair in pairs:
        by_partner[pair.partner_1].append(pair.patient_1)
        by_partner[pair.partner_2].append(pair.patient_2)
    for partner, keys in by_partner.items():
        for rule in (rule for rule in plans.rules(db, partner) if rule.scope == "person"):
            work = ident(partner_schema(partner), work_table(rule.name))
            for key, path, line in db.all(template("state/link_places", work=work), [keys]):
                yield key, f"{path} line {line}" if line else path
