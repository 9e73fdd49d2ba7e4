"""detl.part: each file, or batch from a server, whose records are stored.

A record's number, `_record`, has the id of its part in the upper 32 bits.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from psycopg.types.json import Jsonb

from detl.db.sql import literal, template
from detl.errors import Problem
from detl.files import file_names
from detl.model.feeds import Feed
from detl.state.owner import OfPartner

PARTS = "detl.part"  # for statements that join records with their parts

_OF_FEED = "partner = %s AND feed = %s"
_IS_APPENDED = "state <> 'incoming' AND delivery > 0 AND file <> '{}'"
_STATES = ("incoming", "staged", "leaving")
_IN_ORDER = "ORDER BY delivery, rank, id"

Standing = Literal["new", "stopped", "published"]  # "stopped": by a check before its publish


@dataclass(frozen=True)
class Part:
    id: int
    feed: str
    path: str
    delivery: int
    run: int
    state: Literal["incoming", "staged", "leaving"]
    standing: Standing
    file: Mapping[str, Any]  # its size, times and digests. Empty for a batch
    recipe: str
    # The staged part whose other rows it keeps. Once it is staged itself it has that id, and its rows may have moved.
    amends: int | None = field(default=None, kw_only=True)

    @property
    def staged_id(self) -> int:
        return self.amends or self.id

    @property
    def is_staged(self) -> bool:
        return self.state != "incoming"


@dataclass(frozen=True)
class CountedPart(Part):
    records: Mapping[str, int]  # by table or resource type
    problems: Mapping[str, int]  # by severity
    keyless: int  # rows that are set aside and leave no trace in staging
    seen: Mapping[str, Sequence[str]] | None  # None where the release that read it noted nothing

    def noted(self, name: str) -> set[str]:
        return set((self.seen or {}).get(name, ()))


@dataclass(frozen=True)
class Counts:
    """What a source found in a part."""

    records: Mapping[str, int]
    problems: Mapping[str, int]
    keyless: int
    seen: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Shrunk:
    shown: str
    before: int
    now: int | None  # None: it is gone
    new: int  # the records of the feed's files that have new names


_PLAIN = "id, feed, path, delivery, run, state, standing, file, recipe, amends"
_COUNTED = (
    f"{_PLAIN}, counts -> 'records' AS records, counts -> 'problems' AS problems, "
    "(counts ->> 'keyless')::bigint AS keyless, counts -> 'seen' AS seen"
)


class Parts(OfPartner):
    """Lists are in the order in which the parts are applied."""

    def of_feed(self, feed: str) -> list[Part]:
        return self._plain("feed = %s", feed)

    def in_folder(self, folder: str) -> list[Part]:
        return self._plain("starts_with(path, %s)", f"{folder}/")

    def unjudged(self) -> list[Part]:
        """Those of which it is not decided yet whether their names are shown."""
        return self._plain("shown IS NULL")

    def under_other_recipes(self, feed: Feed) -> list[CountedPart]:
        return self._counted("feed = %s AND (recipe < %s OR recipe > %s)", feed.name, feed.recipe_id, feed.recipe_id)

    def incoming(self, feeds: Sequence[str]) -> list[CountedPart]:
        return self._counted("feed = ANY(%s) AND state = 'incoming'", list(feeds))

    def with_set_aside(self, feed: str) -> list[CountedPart]:
        return self._counted("feed = %s AND counts -> 'problems' ? 'set aside'", feed)

    def of_changing(self, feeds: Sequence[str]) -> list[CountedPart]:
        """Of each feed that gains or loses one: all, but of the batches that are staged and stay only the latest."""
        ids = self.db.column(template("state/changing_parts"), {"partner": self.partner, "feeds": list(feeds)})
        return self.among(ids) if ids else []

    def among(self, ids: Collection[int]) -> list[CountedPart]:
        return self._counted("id = ANY(%s)", list(ids))

    def states(self, feed: str) -> set[str]:
        """Those that some part has."""
        exists = (
            f"SELECT '{each}' WHERE EXISTS (SELECT FROM detl.part WHERE {_OF_FEED} AND state = '{each}')"
            for each in _STATES
        )
        return set(self.db.column(" UNION ALL ".join(exists), [self.partner, feed] * len(_STATES)))

    def leaving(self, feed: str) -> list[int]:
        return self.db.column(f"SELECT id FROM detl.part WHERE {_OF_FEED} AND state = 'leaving'", [self.partner, feed])

    def by_recipe(self, feed: str) -> dict[str, list[int]]:
        """The ids of those that are staged, and stay."""
        query = (
            f"SELECT recipe, array_agg(id) FROM detl.part WHERE {_OF_FEED} AND state = 'staged' "
            "GROUP BY recipe ORDER BY min(id)"
        )
        return dict(self.db.all(query, [self.partner, feed]))

    def has_any(self, feed: str) -> bool:
        return bool(self.db.value(f"SELECT 1 FROM detl.part WHERE {_OF_FEED} LIMIT 1", [self.partner, feed]))

    def any_stays(self, feeds: Collection[str], without: str) -> bool:
        """Whether one is not leaving that has no record of this input."""
        query = (
            "SELECT 1 FROM detl.part WHERE partner = %s AND feed = ANY(%s) AND state <> 'leaving' "
            "AND NOT counts -> 'records' ? %s LIMIT 1"
        )
        return bool(self.db.value(query, [self.partner, list(feeds), without]))

    def appended_files(self, feeds: Sequence[str]) -> list[str]:
        """Those of whose records staging may hold the only copy."""
        query = f"SELECT path FROM detl.part WHERE partner = %s AND feed = ANY(%s) AND {_IS_APPENDED} ORDER BY id"
        return self.db.column(query, [self.partner, feeds]) if feeds else []

    def newest_file(self, *, only_new: bool) -> datetime | None:
        """When it was last written."""
        found: datetime | None = self.db.value(
            "SELECT to_timestamp(least(max((file -> 'stat' ->> 1)::numeric) / 1e9, 1e11)) FROM detl.part "
            "WHERE partner = %s AND file ? 'stat' AND (standing <> 'published' OR NOT %s) HAVING count(*) > 0",
            [self.partner, only_new],
        )
        return found

    def shown_names(self) -> list[tuple[str, str | None]]:
        """Each file's path, with what messages say in its place once that is decided."""
        query = "SELECT path, shown FROM detl.part WHERE partner = %s AND file <> '{}' ORDER BY id"
        return [(path, shown) for path, shown in self.db.all(query, [self.partner])]

    def set_aside(self) -> tuple[int, int | None]:
        """How many records of a snapshot's files or of the last delivery could not be read, and in which run."""
        each = "(counts -> 'problems' ->> 'set aside')::bigint"
        query = (
            f"SELECT coalesce(sum({each}), 0)::bigint AS n, max(run) FROM detl.part "
            f"WHERE partner = %(p)s AND state = 'staged' AND counts -> 'problems' ? 'set aside' AND {each} > 0 "
            "AND (delivery = 0 AND file <> '{}' OR run = (SELECT max(run) FROM detl.part WHERE partner = %(p)s))"
        )
        count, run = self.db.one(query, {"p": self.partner})
        return count, run

    def shrunk(self) -> list[Shrunk]:
        """The files that have fewer records than at the last publish, the greatest loss first."""
        return self.db.rows(Shrunk, template("state/shrunk_parts"), {"partner": self.partner})

    def any_stopped(self) -> bool:
        query = "SELECT 1 FROM detl.part WHERE partner = %s AND standing = 'stopped' LIMIT 1"
        return bool(self.db.value(query, [self.partner]))

    def commonest_unread(self) -> Problem | None:
        return self.db.row(Problem, template("state/commonest_unread"), [self.partner])

    def unpublished(self) -> str:
        """A query for their ids."""
        return f"SELECT id FROM detl.part WHERE partner = {literal(self.partner)} AND standing <> 'published'"

    def reserve(self, count: int) -> list[int]:
        """Ids for the next parts, in rising order."""
        ids = "SELECT nextval(pg_get_serial_sequence('detl.part', 'id')) FROM generate_series(1, %s)"
        return sorted(self.db.column(ids, [count])) if count else []

    def add(self, part: Part) -> None:
        """One that amends has too few rows to tell whether its name can be shown, so that stays as it is."""
        rank = file_names.rank(part.path) if part.file else part.path
        place = [part.id, self.partner, part.feed, part.path, rank, part.delivery]
        self.db.run(
            "INSERT INTO detl.part (id, partner, feed, path, rank, delivery, run, file, recipe, amends, shown) "
            f"OVERRIDING SYSTEM VALUE VALUES ({'%s, ' * 10}(SELECT shown FROM detl.part WHERE id = %s))",
            [*place, part.run, Jsonb(part.file), part.recipe, part.amends, part.amends],
        )

    def succeed_amended(self, part: Part) -> None:
        self.db.run(template("state/succeed_amended", old=part.staged_id, new=part.id))

    def set_counts(self, part: int, counts: Counts, problems: Sequence[tuple[str, int | None, str, str]]) -> None:
        """A problem is its severity, line, place and message."""
        self.db.run("UPDATE detl.part SET counts = %s WHERE id = %s", [Jsonb(vars(counts)), part])
        if problems:
            self.db.copy("detl.part_problem", ((part, *each) for each in problems))

    def set_file(self, part: int, file: Mapping[str, Any]) -> None:
        self.db.run("UPDATE detl.part SET file = %s WHERE id = %s", [Jsonb(file), part])

    def succeed(self, part: Part, earlier: Part) -> None:
        """A file that is read again keeps its name and standing, wherever it has been moved."""
        update = "UPDATE detl.part SET path = %s, rank = %s, shown = NULL, standing = %s WHERE id = %s"
        self.db.run(update, [earlier.path, file_names.rank(earlier.path), earlier.standing, part.id])

    def set_deliveries(self, by_part: Mapping[int, int]) -> None:
        self._set_each("delivery", "bigint", by_part)

    def set_shown(self, by_part: Mapping[int, str]) -> None:
        self._set_each("shown", "text", by_part)

    def set_recipe(self, ids: Collection[int], recipe: str) -> None:
        self.db.run("UPDATE detl.part SET recipe = %s WHERE id = ANY(%s)", [recipe, list(ids)])

    def set_leaving(self, feed: str, ids: Collection[int]) -> None:
        """Of the feed's staged parts, these and no others."""
        self.db.run(
            f"UPDATE detl.part SET state = 'staged' WHERE {_OF_FEED} AND state = 'leaving'", [self.partner, feed]
        )
        if ids:
            self.db.run("UPDATE detl.part SET state = 'leaving' WHERE id = ANY(%s) AND state = 'staged'", [list(ids)])

    def remember_leaving(self, feed: str) -> None:
        """Until the next publish, which may have to say what became of them."""
        self.db.run(template("state/remember_leaving"), [self.partner, feed])

    def mark_staged(self, feed: str) -> None:
        """The incoming ones. Those that were leaving have left."""
        key = [self.partner, feed]
        self.db.run(f"DELETE FROM detl.part WHERE {_OF_FEED} AND state = 'leaving'", key)
        self.db.run(f"UPDATE detl.part SET state = 'staged' WHERE {_OF_FEED} AND state = 'incoming'", key)

    def mark_stopped(self) -> None:
        """Such an appended file is taken back if it is removed or replaced."""
        update = (
            "UPDATE detl.part SET standing = 'stopped' WHERE partner = %s AND state = 'staged' AND standing = 'new'"
        )
        self.db.run(update, [self.partner])

    def delete(self, ids: Collection[int]) -> None:
        self.db.run("DELETE FROM detl.part WHERE id = ANY(%s)", [list(ids)])

    def delete_incoming(self, feed: str) -> None:
        self.db.run(f"DELETE FROM detl.part WHERE {_OF_FEED} AND state = 'incoming'", [self.partner, feed])

    def _plain(self, condition: str, *values: object) -> list[Part]:
        query = f"SELECT {_PLAIN} FROM detl.part WHERE partner = %s AND {condition} {_IN_ORDER}"
        return self.db.rows(Part, query, [self.partner, *values])

    def _counted(self, condition: str, *values: object) -> list[CountedPart]:
        query = f"SELECT {_COUNTED} FROM detl.part WHERE partner = %s AND {condition} {_IN_ORDER}"
        return self.db.rows(CountedPart, query, [self.partner, *values])

    def _set_each(self, column: str, type_: str, by_part: Mapping[int, object]) -> None:
        self.db.run(
            f"UPDATE detl.part SET {column} = new FROM unnest(%s::integer[], %s::{type_}[]) AS given (part, new) "
            f"WHERE id = given.part AND {column} IS DISTINCT FROM new",
            [list(by_part), list(by_part.values())],
        )


def with_read_times() -> str:
    """A query for each part's id, delivery and rank, and as `read_at` the source's time when its run began."""
    return (
        "SELECT part.id, delivery, rank, source_time AS read_at FROM detl.part LEFT JOIN detl.run ON run.id = part.run"
    )
