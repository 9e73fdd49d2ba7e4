"""Invented patients, staff and payers. Numbers come from ranges that are never issued: SSN 999, phone 555."""

from datetime import date
from functools import lru_cache
from random import Random
from typing import NamedTuple

from detl.sample.records import DAY, Address, Organization, Patient, Payer, Practitioner, record_id

RACES = ("white", "white", "white", "black", "black", "asian", "hawaiian", "native")

_GIVEN = {
    "F": ("Adela", "Bruna", "Cosima", "Inés", "Liesel", "Maren", "Noor", "Odile", "Priya", "Zoë"),
    "M": ("Anselm", "Björn", "Dario", "Emeka", "Florin", "Hiro", "Joaquín", "Linus", "Tariq", "Wendell"),
}
_FAMILY = ("Ashgrove", "Brindle", "Calloway", "Dunmore", "Fenwick", "Lindqvist", "Muñoz", "O'Dwyer", "Okafor", "Varga")
_STREETS = ("Alder Row", "Bellfounder Lane", "Cooper Wharf", "Heron Walk", "Quince Street", "Tanyard Road")
_TOWNS = (
    ("Boston", "Suffolk County", "02118", 42.34, -71.07),
    ("Lowell", "Middlesex County", "01852", 42.63, -71.30),
    ("Pittsfield", "Berkshire County", "01201", 42.45, -73.25),
    ("Salem", "Essex County", "01970", 42.52, -70.90),
    ("Worcester", "Worcester County", "01605", 42.29, -71.79),
)
_SITES = ("Larkfield General Hospital", "Larkfield North Clinic", "Millpond Family Practice", "Harbor Urgent Care")
_PAYERS = (("Bay Mutual", 0.8), ("Commonwealth Plan", 0.9), ("Granite Health", 0.7))


class Directory(NamedTuple):
    organizations: tuple[Organization, ...]
    practitioners: tuple[Practitioner, ...]
    payers: tuple[Payer, ...]


@lru_cache(maxsize=8)
def directory(seed: int) -> Directory:
    """The same few sites at every size, so that a patient's first chart does not depend on the hospital's size."""
    rng = Random(f"{seed}/directory")
    sites = tuple(Organization(record_id(seed, "site", name), name, new_address(rng), _phone(rng)) for name in _SITES)
    staff = tuple(_practitioner(rng, record_id(seed, "staff", n), site) for n, site in enumerate(sites * 3))
    payers = tuple(Payer(record_id(seed, "payer", name), name, share) for name, share in _PAYERS)
    return Directory(sites, staff, payers)


def new_patient(rng: Random, patient_id: str, number: int) -> Patient:
    gender = rng.choice("FM")
    return Patient(
        id=patient_id,
        record_number=f"MR{rng.randrange(10_000):04}{number:07}",
        ssn=f"999-{rng.randrange(10, 100)}-{rng.randrange(1000, 10_000)}",
        licence=f"S999{rng.randrange(100_000):05}",
        passport=f"X{rng.randrange(10**8):08}X",
        given=_name(rng, _GIVEN[gender]),
        family=_name(rng, _FAMILY),
        gender=gender,
        race=rng.choice(RACES),
        ethnicity="hispanic" if rng.random() < 0.2 else "nonhispanic",
        marital_status=rng.choice("MS"),
        address=new_address(rng),
        phone=_phone(rng),
        # Everyone is born well before the first encounter, so an event that moves never precedes a birth.
        birth=date(1935, 1, 1) + DAY * rng.randrange(70 * 365),
    )


def new_address(rng: Random) -> Address:
    city, county, zip_code, latitude, longitude = rng.choice(_TOWNS)
    street = f"{rng.randrange(100, 1000)} {rng.choice(_STREETS)} Unit {rng.randrange(1, 100)}"
    position = (round(degrees + rng.uniform(-0.02, 0.02), 6) for degrees in (latitude, longitude))
    return Address(street, city, county, zip_code, *position)


def _practitioner(rng: Random, practitioner_id: str, site: Organization) -> Practitioner:
    gender = rng.choice("FM")
    npi = f"9999{rng.randrange(10**6):06}"
    return Practitioner(practitioner_id, site, _name(rng, _GIVEN[gender]), _name(rng, _FAMILY), gender, npi)


def _name(rng: Random, names: tuple[str, ...]) -> str:
    # As in Synthea, digits mark a name as invented. They also make a leaked one easy to search for.
    return f"{rng.choice(names)}{rng.randrange(100, 1000)}"


def _phone(rng: Random) -> str:
    return f"555-{rng.randrange(100, 1000)}-{rng.randrange(1000, 10_000)}"
