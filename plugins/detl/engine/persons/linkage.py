"""The step of a publish that decides anew which patients are one person, around those that changed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple

from detl.db.sql import fingerprint
from detl.db.temporary import Temp
from detl.engine.persons import decisions
from detl.engine.persons.circles import Circle, census_of, circles
from detl.engine.persons.comparing import Census, compare, weigh
from detl.engine.persons.facts import facts
from detl.engine.persons.matching import match
from detl.engine.runs.mishaps import Finding, stop_at
from detl.engine.runs.run import Run
from detl.engine.targets.writing import Writer
from detl.errors import Problem
from detl.model.rules import Decision
from detl.project.settings import Linkage
from detl.state import links, network_secret, stored_settings
from detl.state.link_index import Population
from detl.state.links import Pair, Relinked, Relinking


def update(writer: Writer, sheet: Sequence[Decision], *, is_leaving: bool) -> Temp | None:
    """The patients whose person changes, if any. They are added to those that the writer has touched."""
    population = Population.loaded(writer.db, facts())
    if not (sheet or links.are_possible(writer.db)):
        return None
    decided, unknown = decisions.resolve(writer.run, sheet)
    moves = _relink(writer, population, decided)
    if not is_leaving:
        decisions.check_unknown(writer.run, unknown)
    return moves


def _relink(writer: Writer, population: Population, decided: Mapping[Pair, bool]) -> Temp | None:
    run, db, settings = writer.run, writer.db, writer.run.settings.linkage
    if stored_settings.change(db, "linkage", fingerprint(settings.precedence)):
        writer.patients.add(links.paired_patients())
    changed = links.changed(db, writer.patients, is_all=population.is_empty())
    counts = population.reindex(changed)
    _check_secrets(run, population, changed)
    census = census_of(population, settings)
    if stored_settings.change(
        db, "weights", fingerprint(astuple(census), settings.twin_check, settings.link_namesakes)
    ):
        changed = links.changed(db, writer.patients, is_all=True)
    if not (seeds := links.seeds(db, changed, counts, decided)):
        return None
    relinking = Relinking(db)
    for circle in circles(population, census, seeds, decided):
        _match(relinking, circle, decided, settings, census)
    relinked = relinking.store()
    writer.patients.add(f"SELECT unnest(ARRAY[own_id, former]) FROM {relinked.moves}")
    _report(run, relinked)
    return relinked.moves if relinked.moves.rows else None


def _check_secrets(run: Run, population: Population, changed: Temp) -> None:
    """Tokens under different secrets, or tokens and names, would link nobody, and nothing would show it."""
    new, expected = population.secrets(changed), network_secret.keys(run.db)
    if expected and new - expected:
        message = "these tokens were not made under the secret of `linkage.secret_connection`, so they match nobody."
        stop_at(run, [Finding("secret", Problem("linkage", None, message), "Have them made anew.")])
    elif new and not expected and len(population.secrets()) > 1:
        message = "the tokens were made under different secrets, or some patients have tokens and others names."
        mend = "Have the tokens made under one secret. To match them with names, set `linkage.secret_connection`."
        stop_at(run, [Finding("secret", Problem("linkage", None, message), mend)])
    elif changed.rows and not expected and (fields := population.partly_tokens()):
        message = f"some patients have {fields[0]} as a token and others in clear, so these match nobody by it."
        mend = "Have all partners replace the same fields, or set `linkage.secret_connection`."
        stop_at(run, [Finding("secret", Problem("linkage", None, message), mend)])


def _match(to: Relinking, circle: Circle, decided: Mapping[Pair, bool], settings: Linkage, census: Census) -> None:
    patients, pairs = circle.patients, []
    among = {pair: is_link for pair, is_link in decided.items() if pair[0] in patients}
    persons, findings = match(patients, circle.ties, among, settings, census)
    for (a, b), each in findings.items():
        found = compare(patients[a], patients[b])
        weight = weigh(found, patients[a], patients[b], census)
        pairs.append((a, b, each.is_linked, each.by, each.doubt, weight, json.dumps(found)))
    members = ((id_, patients[id_].partner, first) for first, ids in persons.items() for id_ in ids)
    to.add(circle.ids, circle.ties, members, pairs)


def _report(run: Run, found: Relinked) -> None:
    if found.linked or found.unlinked:
        message = f"patients of all partners newly linked: {found.linked:,}; no longer linked: {found.unlinked:,}."
        run.report("note", [Problem("linkage", None, message)])
    if found.new_doubts:
        message = f"new matches in doubt: {found.new_doubts:,}. `detl links` lists them."
        run.report("warning", [Problem("linkage", None, message)])
