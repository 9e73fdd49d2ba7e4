"""The sample hospital's files with a marker in place of every identifier, and with bad rows that hold markers too."""

import csv
import json
from collections import defaultdict
from itertools import count

from detl.sample.hospital import Hospital

# Text markers; the digits of SSNs, coordinates and postal codes, unless they are part of a hash.
MARKER = r"zq\d+qz|[47]\d\.7654321|(?<![0-9a-f])(?:987-?65-?4\d{3}|021987)(?![0-9a-f])"

_CSV_IDENTIFIERS = {
    *("PATIENT", "DRIVERS", "PASSPORT", "FIRST", "LAST", "MAIDEN", "BIRTHPLACE", "ADDRESS"),
    *("MEMBERID", "OWNERNAME", "UDI"),
}
_OF_PATIENTS = {"LAT": "42.7654321", "LON": "-71.7654321", "ZIP": "021987"}
_NO_PATIENTS = ("organizations", "providers", "payers")


class Markers:
    """The same value gets the same marker, so that references hold."""

    def __init__(self):
        self.numbers = defaultdict(count().__next__)

    def __call__(self, value=None):
        return f"zq{self.numbers[value or object()]}qz"

    def ssn(self, value):
        return f"987-65-4{self.numbers[value] % 1000:03}"


def write_csv(folder, patients):
    Hospital(patients).write_csv(folder)
    mark = Markers()
    for path in (path for path in sorted(folder.iterdir()) if path.stem not in _NO_PATIENTS):
        with path.open(newline="") as file:
            header, *cells = csv.reader(file)
        rows = [dict(zip(header, row, strict=True)) for row in cells]
        for row in rows:
            row |= {name: mark(row[name]) for name in row.keys() & _CSV_IDENTIFIERS}
            if path.stem == "patients":
                row |= {"Id": mark(row["Id"]), "SSN": mark.ssn(row["SSN"]), **_OF_PATIENTS}
        faulty = list(_bad_rows(path.stem, rows[0], mark)) if rows else []
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([header, *(row.values() for row in (*rows, *faulty))])


def _bad_rows(table, row, mark):
    if table == "patients":
        yield row | {"Id": mark(), "BIRTHDATE": mark()}
        yield row | {"Id": mark(), "FIRST": mark() * 40}
        yield row | {"Id": mark(), "LAT": mark()}
        yield row | {"Id": mark(), "surplus": mark()}
        yield row | {"LAST": mark()}
    elif table == "conditions":
        yield row | {"PATIENT": mark()}
        yield row | {"START": mark()}


def write_fhir(folder, patients):
    mark, lines = Markers(), []
    for resource in Hospital(patients, seed=2).resources():
        if resource["resourceType"] == "Patient":
            resource |= _identifying(resource, mark)
            patient = resource
        for reference in (resource[name] for name in ("subject", "patient") if name in resource):
            reference |= {"reference": f"Patient/{mark(reference['reference'].split('/')[1])}", "display": mark()}
        lines.append(resource)
    subject = {"reference": f"Patient/{patient['id']}", "display": mark()}
    lines += [*_holding_more(subject, mark), *_bad_resources(patient, mark)]
    text = "".join(json.dumps(line) + "\n" for line in lines)
    folder.mkdir(parents=True)
    (folder / "all.ndjson").write_text(text + f'{{"resourceType": "Patient", "id": "{mark()}", "name": {mark()}}}\n')


def _identifying(patient, mark):
    place = [{"url": "latitude", "valueDecimal": 42.7654321}, {"url": "longitude", "valueDecimal": -71.7654321}]
    geolocation = {"url": "http://hl7.org/fhir/StructureDefinition/geolocation", "extension": place}
    return {
        "id": mark(patient["id"]),
        "text": {"status": "generated", "div": f"<div>{mark()}</div>"},
        "identifier": [
            each | {"value": (mark.ssn if each["system"].endswith("ssn") else mark)(each["value"])}
            for each in patient["identifier"]
        ],
        "name": [{"text": mark(), "family": mark(), "given": [mark(), mark()]}],
        "telecom": [{"system": "phone", "value": mark()}, {"system": "email", "value": f"{mark()}@example.org"}],
        "address": [
            patient["address"][0]
            | {"text": mark(), "line": [mark()], "postalCode": "021987", "extension": [geolocation]}
        ],
        "contact": [{"name": {"family": mark()}}],
    }


def _holding_more(subject, mark):
    yield {
        **{"resourceType": "Coverage", "id": mark(), "status": "active", "beneficiary": subject, "payor": [subject]},
        **{"identifier": [{"value": mark()}], "subscriberId": mark(), "period": {"start": "2020", "end": "2021"}},
    }
    pump = {"coding": [{"system": "http://snomed.info/sct", "code": "69805005"}]}
    yield {
        **{"resourceType": "Device", "id": mark("pump"), "status": "active", "patient": subject, "type": pump},
        **{"serialNumber": mark(), "udiCarrier": [{"carrierHRF": mark()}], "identifier": [{"value": mark()}]},
    }
    yield {
        **{"resourceType": "DeviceUseStatement", "id": mark(), "status": "active", "subject": subject},
        **{"device": {"reference": f"Device/{mark('pump')}"}, "timingDateTime": "2020-01-01"},
    }
    yield {"resourceType": "RelatedPerson", "id": mark(), "patient": subject, "name": [{"family": mark()}]}


def _bad_resources(patient, mark):
    yield patient | {"id": mark(), "birthDate": mark()}
    yield patient | {"id": mark(), "name": mark(), "gender": {mark(): mark()}}
    yield patient | {"id": mark(), "meta": {"lastUpdated": mark()}}
    yield {name: value for name, value in patient.items() if name != "id"}
    code = {"coding": [{"system": "http://snomed.info/sct", "code": "44054006"}]}
    condition = {"resourceType": "Condition", "code": code, "onsetDateTime": "2020-01-01"}
    yield condition | {"id": "orphan", "subject": {"reference": f"Patient/{mark()}"}}
    yield condition | {"id": "by-number", "subject": {"identifier": {"value": mark()}}}
