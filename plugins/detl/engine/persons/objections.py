"""Why two who weigh enough may still be two people. Weights compare with strangers, and relatives are more alike."""

from collections.abc import Collection

from detl.engine.persons.comparing import TOKEN, Agreement, Census, Patient, compare

OTHER_NAMES, OTHER_BIRTHS = "the given names differ", "the birth dates differ"
OTHER_SSNS, OTHER_CARDS = "the SSNs differ", "the member ids differ"
SHORT_NAME = "twins may have one short name"
NAMESAKES, TOO_LITTLE = "they have nothing else in common", "too little agrees"

_ALIKE = ("agree", "near")
_GENERATION = 12  # years
_RARE = 32  # the bits that names and a birth date must weigh, if nothing bears them out


def objection(
    one: Patient, other: Patient, weight: float, census: Census, twin_check: Collection[str], *, is_own_ssn: bool
) -> str | None:
    """`is_own_ssn`: they share one that no relative is seen to have."""
    found = compare(one, other)
    ssn, card, given = map(found.get, ("ssn", "member_id", "given_name"))
    if _may_be_generations(one, other, found):
        return OTHER_BIRTHS
    if ssn == "differ":
        return OTHER_SSNS
    if card == "differ" and ssn != "agree":
        return OTHER_CARDS
    if given == "agree" and "near" in (ssn, card) and ssn != "agree" and any(map(has_short_name, (one, other))):
        return SHORT_NAME
    is_checked = "SSN" in twin_check or ("member id" in twin_check and card == "agree" and not is_own_ssn)
    if given != "agree" and (is_checked or _may_be_twins(one, other, found, is_own_ssn)):
        return OTHER_NAMES if given else "without a given name, they may be twins"
    are_alike = all(found.get(name) in _ALIKE for name in ("given_name", "family_name", "birth_date"))
    has_number = "agree" in (ssn, card) or ("near" in (ssn, card) and are_alike)
    if "family_name" not in found and not (given and has_number):
        return "a family name is missing"
    is_rare = census.is_large and weight >= max(_RARE, census.sure + 3)
    return None if has_number or is_rare or one.shares(other, "postal_code", "contact", "name_1") else NAMESAKES


def _may_be_generations(one: Patient, other: Patient, found: Agreement) -> bool:
    """A parent and a child may share all but the birth date."""
    born, has_ssn = found.get("birth_date"), found.get("ssn") in _ALIKE
    gaps = [abs(int(a) - int(b)) for a in one.get("birth_year") for b in other.get("birth_year")]
    if born == "near":
        return not has_ssn and min(gaps, default=0) >= _GENERATION
    if not born:
        return (min(gaps) > 0 or one.differs(other, "birth_month")) if gaps else not has_ssn
    is_a_slip = found.get("ssn") == found.get("given_name") == "agree" and min(gaps, default=_GENERATION) < _GENERATION
    return born == "differ" and not is_a_slip


def has_short_name(patient: Patient) -> bool:
    """A name of fewer than four letters has no forms near it."""
    return not patient.get("common_name") and any(len(forms) == TOKEN for forms in patient.get("near_given_name"))


def _may_be_twins(one: Patient, other: Patient, found: Agreement, is_own_ssn: bool) -> bool:
    """A slip makes a name that hardly anyone has. Two names that others have too are more likely two children's."""
    given = found.get("given_name")
    if given == "differ" or is_own_ssn:
        return given == "differ"
    if not given or {found.get("ssn"), found.get("member_id")} & {"near", "differ"}:
        return True
    are_real = all(each.get("common_name") or each.holders.get("given_name", 0) >= 4 for each in (one, other))
    return are_real and not one.shares(other, "full_name")
