"""Telling two versions of one resource from two resources with one id.

A resource's origin is a list of digests, each behind a letter that says what it is of.
"""

from collections.abc import Sequence

SERVER, PLACE = "s", "p"  # where its id is unique: the server in its fullUrl, or else the fullUrl itself
NUMBER, NAME, BIRTH = "i", "n", "b"
KIND_OF_NUMBER = "k"  # an identifier's system
WHOLE = "w"  # all that makes it this thing
EXAMPLE = "e"  # it has no address, and the id that HL7 gives the made-up resources of every specification


def are_examples(*origins: Sequence[str]) -> bool:
    return all(any(each[0] == EXAMPLE for each in origin) for origin in origins)


def _have_places(*origins: Sequence[str]) -> bool:
    return all(any(each[0] in (SERVER, PLACE) for each in origin) for origin in origins)


def are_strangers(one: Sequence[str], other: Sequence[str], *, is_patient: bool, is_together: bool) -> bool:
    """`is_together`: both are in one delivery, where an update is less likely."""
    shared = {each[0] for each in {*one} & {*other}}
    differing = {each[0] for each in one} & {each[0] for each in other} - shared
    facts = {NUMBER, NAME, BIRTH}
    if _have_places(one, other) and not shared & {SERVER, PLACE}:
        if not is_patient:
            return not shared & {NUMBER, WHOLE}
        is_renumbered = NUMBER in differing and KIND_OF_NUMBER in shared
        return WHOLE not in shared and (len(shared & facts) < 2 or is_renumbered)
    return not shared & facts and len(differing & facts) >= (2 if is_together else 3)
