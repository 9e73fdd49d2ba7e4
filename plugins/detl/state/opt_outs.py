"""detl.opt_out has the hashed keys of the patients who are kept out. detl.remnant has hashes of their erased records.

| A remnant's kind | Its facts |
|---|---|
| names | The patient's other keys, such as their identifiers |
| merges | The keys of the patients that they are merged with |
| match | What they are matched by |
| home | The keys of their homes |
| mark | The forms of one of their marked values |
"""

from collections.abc import Sequence

from detl.db.session import Db
from detl.db.sql import fingerprint, literal, template
from detl.db.temporary import Temp
from detl.state.owner import IS_REAL, OfPartner

COVERED = "SELECT partner, name FROM detl.opt_out WHERE NOT is_listed"  # for statements that join them


def any_listed(db: Db) -> bool:
    """At any partner."""
    return db.has_rows("detl.opt_out WHERE is_listed")


class OptOuts(OfPartner):
    def keys(self) -> str:
        """A query for them."""
        return f"SELECT name FROM detl.opt_out WHERE partner = {literal(self.partner)}"

    def has_any(self, keys: Sequence[str | None]) -> bool:
        return bool(self.db.value(f"SELECT EXISTS ({self.keys()} AND name = ANY (%s::uuid[]))", [keys]))

    def version(self) -> tuple[int, int]:
        """The number of keys, and a sum that changes with them."""
        count, total = self.db.one(f"SELECT count(*), sum(uuid_hash_extended(name, 0)) FROM ({self.keys()}) AS n")
        return count, total

    def store(self, kept_out: Temp) -> bool:
        """Returns whether any is new."""
        return bool(self.db.value(template("state/store_opt_outs", partner=literal(self.partner), kept_out=kept_out)))

    def release(self, keys: str, erased: str) -> None:
        """By a query. With their remnants, and their rows in the table of erased records."""
        self.db.run(template("state/release_opt_outs", partner=literal(self.partner), keys=keys, erased=erased))

    def hand_over(self, leaving: Temp, everyone: Temp) -> None:
        self.db.run(template("state/hand_over", partner=literal(self.partner), leaving=leaving, everyone=everyone))

    def everyone(self, real: str, **parts: object) -> str:
        """A query for the match values of all partners' patients. `real`: the partner that this one stands for."""
        return template("state/everyone", partner=literal(self.partner), real=literal(real), is_real=IS_REAL, **parts)


class Remnants(OfPartner):
    def of_kind(self, *kinds: str) -> str:
        """A query for `record`, `kind`, `patient` and `facts`."""
        return f"SELECT record, kind, patient, facts FROM {self._ours} AND kind IN ({', '.join(map(literal, kinds))})"

    def version(self) -> str:
        return fingerprint(*self.db.one(f"SELECT count(*), sum(hashint8extended(record, 0)) FROM {self._ours}"))

    def tables(self) -> list[str]:
        """The staging tables that their records were in."""
        return self.db.column(f"SELECT DISTINCT input FROM {self._ours}")

    def any_published(self) -> bool:
        is_published = "EXISTS (SELECT FROM detl.part WHERE id = record >> 32 AND standing = 'published')"
        return self.db.has_rows(f"{self._ours} AND {is_published}")

    def add(self, facts: str, versions: str) -> None:
        self._run("state/add_remnants", facts=facts, versions=versions)

    def renumber(self, moves: str) -> None:
        """`moves` has the columns `old` and `new`."""
        self.db.run(
            f"UPDATE detl.remnant SET record = new FROM {moves} WHERE partner = %s AND record = old", [self.partner]
        )

    def drop_gone(self, erased: str) -> None:
        self._run("state/drop_gone_remnants", erased=erased)

    def drop_replaced(self, versions: str) -> None:
        self._run("state/drop_replaced_remnants", versions=versions)

    def copy_from(self, real: str) -> None:
        """For a scratch load that starts from staging: the evidence, and not whom it was taken to name."""
        rest = "input, record, key, updated, kind, patient, facts"
        self.db.run(
            f"INSERT INTO detl.remnant SELECT %s, {rest} FROM detl.remnant WHERE partner = %s", [self.partner, real]
        )

    @property
    def _ours(self) -> str:
        return f"detl.remnant WHERE partner = {literal(self.partner)}"

    def _run(self, name: str, **parts: str) -> None:
        self.db.run(template(name, partner=literal(self.partner), **parts))
