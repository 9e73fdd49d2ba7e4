"""People whom several partners know, each in its own faulty way: a test of linkage whose right answer is known."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from itertools import accumulate, product
from random import Random
from string import ascii_lowercase, digits

from detl.sample.insurer import Member
from detl.sample.records import DAY

TWINS = 0.03  # of the births, all of one sex. Half of the pairs share a card number.
KNOWN = 0.6  # the chance that a partner knows a person

# The chance of each fault, per record.
NO_CARD, NO_SSN, PLACEHOLDER_SSN = 0.3, 0.3, 0.1
NICKNAME, OTHER_FAMILY_NAME, WRONG_BIRTH_DATE, REGISTERED_TWICE = 0.05, 0.04, 0.01, 0.005
MOVED = 0.2
SLIP, SWAPPED = 0.02, 0.005  # a slipped key in each field; the two names, and day and month

# The last two look like anyone's.
_PLACEHOLDERS = ("000-00-0000", "999-99-9999", "123-45-6789", "111-11-1111", "999-12-3456", "999-88-7777")
_SYLLABLES = ("ba", "del", "fi", "gor", "ha", "jé", "ko", "lun", "mar", "ñe", "os", "pri", "rü", "sa", "tin", "vo")
_GIVEN = ["".join(parts).title() for parts in product(_SYLLABLES, repeat=2)]
_FAMILY = ["".join(parts).title() for parts in product(_SYLLABLES, repeat=3)]
# A few names are common and most are rare.
_GIVEN_WEIGHTS, _FAMILY_WEIGHTS = (list(accumulate(1 / (n + 10) for n in range(len(x)))) for x in (_GIVEN, _FAMILY))


def registers(people: int, partners: Sequence[str], seed: int = 0) -> dict[str, list[Member]]:
    """Each partner's members. `who` tells which person a member number belongs to."""
    rng, typist = Random(f"{seed}/population"), Random(f"{seed}/typist")
    found: dict[str, list[Member]] = {partner: [] for partner in partners}
    for person in _people(rng, people):
        for partner in (partner for partner in partners if rng.random() < KNOWN):
            for copy in range(1 + (rng.random() < REGISTERED_TWICE)):
                record = _as_typed(typist, _as_recorded(rng, person))
                found[partner].append(record._replace(member_no=f"{person.member_no}-{partner}{copy}"))
    return found


def who(member_no: str) -> int:
    return int(member_no.partition("-")[0])


def _people(rng: Random, count: int) -> Iterator[Member]:
    number = 0
    while number < count:
        family, born, sex = _family_name(rng), date(1930, 1, 1) + DAY * rng.randrange(90 * 365), rng.choice("FM")
        names = {_given_name(rng) for _ in range(2 if rng.random() < TWINS else 1)}
        shared_card = f"C{number + 1:08}" if rng.random() < 0.5 else ""
        home = _postal_code(rng)
        for given in sorted(names)[: count - number]:
            number += 1
            ssn = f"{900 + number % 99}-{10 + number // 99 % 89}-{1000 + number // (99 * 89):04}"
            yield Member(str(number), shared_card or f"C{number:08}", ssn, given, family, born, sex, home)


def _as_recorded(rng: Random, person: Member) -> Member:
    style, chance = rng.choice((str, str.upper, str.lower)), rng.random()
    ssn = "" if chance < NO_SSN else rng.choice(_PLACEHOLDERS) if chance < NO_SSN + PLACEHOLDER_SSN else person.ssn
    return person._replace(
        card_no="" if rng.random() < NO_CARD else style(person.card_no),
        ssn=ssn.replace("-", rng.choice(("-", "", " "))),
        first_name=style(person.first_name[:2] + "y" if rng.random() < NICKNAME else person.first_name),
        last_name=style(_family_name(rng) if rng.random() < OTHER_FAMILY_NAME else person.last_name),
        born=person.born + DAY if rng.random() < WRONG_BIRTH_DATE else person.born,
        zip=_postal_code(rng) if rng.random() < MOVED else person.zip,
    )


def _as_typed(rng: Random, record: Member) -> Member:
    for name in ("card_no", "ssn", "first_name", "last_name", "zip"):
        if rng.random() < SLIP and (value := getattr(record, name)):
            record = record._replace(**{name: _slipped(rng, value)})
    if rng.random() < SWAPPED:
        record = record._replace(first_name=record.last_name, last_name=record.first_name)
    if rng.random() < SWAPPED and (born := record.born).day <= 12:
        record = record._replace(born=born.replace(month=born.day, day=born.month))
    with suppress(ValueError):
        if (
            rng.random() < SLIP
            and 1920 < (born := date.fromisoformat(_slipped(rng, f"{record.born:%Y%m%d}"))).year < 2020
        ):
            record = record._replace(born=born)
    return record


def _slipped(rng: Random, text: str) -> str:
    """A wrong key, two keys in the wrong order, or one too few or too many."""
    place = rng.randrange(len(text) - 1)
    before, (one, other), after = text[:place], text[place : place + 2], text[place + 2 :]
    key = rng.choice(digits if other.isdigit() else ascii_lowercase)
    return before + rng.choice((one + key, one + key, other + one, one, one + key + other)) + after


def _given_name(rng: Random) -> str:
    return rng.choices(_GIVEN, cum_weights=_GIVEN_WEIGHTS)[0]


def _family_name(rng: Random) -> str:
    return rng.choices(_FAMILY, cum_weights=_FAMILY_WEIGHTS)[0]


def _postal_code(rng: Random) -> str:
    return f"02{rng.randrange(100, 300)}"
