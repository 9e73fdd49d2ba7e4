"""How references find their rows, and how a row that comes or goes finds those that refer to it.

A scope that rules refer to has a directory: a table with each key of a published row as `name`, and the row's id.
"""

from collections.abc import Sequence

from detl.db.sql import ident, listed_if, literal, template
from detl.db.temporary import Temp, TempTable
from detl.engine.publish import omitting
from detl.engine.publish.scopes import Scope
from detl.engine.runs.run import Run
from detl.engine.targets.destinations import Destination
from detl.errors import DetlError
from detl.model.partner_tables import directory_table, work_table
from detl.state import given

_MOVED = TempTable("moved", name="uuid", _key="uuid", scope="text")  # `_key` is that of the row which has lost the name
_ENTRY = {
    **{"name": "uuid", "occurrence": "integer", "_key": "uuid", "id": "bigint", "target": "text"},
    **{"wins": "boolean", "n": "integer", "person": "bigint"},
}
_CLAIMS = TempTable("claims", **_ENTRY)


class Directories:
    """A partner's, during one publish."""

    def __init__(self, run: Run, scopes: Sequence[Scope]) -> None:
        self.run, self.db = run, run.db
        self.new: set[str] = set()  # scopes whose directory is new, so that all who refer to them must be looked at
        self.changed: set[str] = set()  # scopes in which a key now leads elsewhere
        self._moved = _MOVED.create(run.db)
        tables = {run.own(directory_table(scope.name)): scope for scope in scopes}
        missing = self.db.missing(tables)
        for table, scope in tables.items():
            if scope.is_referred and table in missing:
                self.db.run(f"CREATE TABLE {table} ({', '.join(f'{name} {type_}' for name, type_ in _ENTRY.items())})")
                self.new.add(scope.name)
            elif not (scope.is_referred or table in missing):
                self.db.run(f"DROP TABLE {table}")

    def update(self, scope: Scope, destinations: Sequence[Destination], resolved: Temp, among: str) -> bool:
        """Brings the entries for some keys in line with their rows. Returns whether any key now leads elsewhere."""
        db, table, is_new = self.db, self.run.own(directory_table(scope.name)), scope.name in self.new
        if scope.rules and not (destinations and all(each.table.key for each in destinations)):
            raise DetlError(f"A rule refers to the rows of {scope.name}, but {scope.target} gives its rows no id.")
        key = destinations[0].values.get(destinations[0].table.key or "") if destinations else None
        names = (literal(each.table.name.removesuffix(given.SUFFIX)) for each in destinations)
        targets = f"ARRAY[{', '.join(names)}]::text[]"
        claims = template("publish/claims", resolved=resolved, id=key or "r._id", targets=targets, person=scope.person)
        has_moved = False
        if is_new:
            db.run(f"INSERT INTO {table} {claims}; ANALYZE {table}")
        else:
            tables = {"directory": table, "claims": _CLAIMS.fill(db, claims), "moved": self._moved}
            has_moved = bool(
                db.run(template("publish/update_directory", among=among, scope=literal(scope.name), **tables))
            )
            self._moved.analyze()
        if has_moved:
            self.changed.add(scope.name)
        if any("_keys" in rule.extras for rule in scope.rules) and (is_new or has_moved):
            moved = "true" if is_new else f"name IN ({self._moved_in(scope.name)})"
            db.run(template("publish/winning_keys", directory=table, among=moved))
        return has_moved

    def referring(self, scope: Scope, to: set[str]) -> list[str]:
        """Queries for the keys of the scope's rows that refer to a key of these scopes which now leads elsewhere."""
        queries = []
        for rule, reference in scope.references:
            if reference.scope in to:
                work, column = self.run.own(work_table(rule.name)), ident(reference.column)
                queries.append(f"SELECT _key FROM {work} WHERE {column} IN ({self._moved_in(reference.scope)})")
        return queries

    def persons_named(self, keys: Temp) -> str:
        """A query for the own keys of the persons who have one of these."""
        return f"SELECT _key FROM {self.run.own(directory_table('person'))} WHERE name IN (TABLE {keys})"

    def move_remarked(self, remarked: Temp | None) -> None:
        """The rows of a patient must be scanned again whose marks have changed, or who has gained or lost a key."""
        if "person" in self.new or not (remarked or "person" in self.changed):
            return
        keys = self.persons_named(remarked) if remarked else "SELECT NULL::uuid"
        persons = self.run.own(directory_table("person"))
        if self.db.run(template("publish/remarked", directory=persons, remarked=keys, moved=self._moved)):
            self._moved.analyze()
            self.changed.add("person")

    def _moved_in(self, scope: str) -> str:
        return f"SELECT name FROM {self._moved} WHERE scope = {literal(scope)}"


def resolve_own(run: Run, scope: Scope, resolved: Temp) -> None:
    """The references to the scope's own rows, once these are in its directory."""
    for number, reference in enumerate(scope.own_references.values()):
        named = (
            f"FROM {run.own(directory_table(scope.name))} AS n WHERE n.wins AND n.n = 1 AND n.name = r._own{number} "
            f"AND n.occurrence = {'r._occurrence' if reference.numbered else 1}"
        )
        omitted = listed_if(omitting.of_reference(reference.column, f"EXISTS (SELECT {named})"), "r._omitted")
        run.db.run(
            f"UPDATE {resolved} AS r SET {ident(reference.column)} = n.id {named} AND n.person = {scope.person}; "
            f"UPDATE {resolved} AS r SET _omitted = {omitted} "
            f"WHERE r._own{number} IS NOT NULL AND {ident(reference.column)} IS NULL"
        )
