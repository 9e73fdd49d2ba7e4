"""One history gives one CDM, whichever way it arrives."""

import random
from datetime import datetime

import pytest

from detl.sample.hospital import Hospital
from fake_gateway import Gateway
from fake_partner import MINUTE
from seeds import SEEDS
from site_under_test import assert_same_content

pytestmark = pytest.mark.long

QUIRKS = [{}, {"sort": "refused", "history": "absent", "export_deletes": False}]


@pytest.mark.parametrize("seed", SEEDS)
def test_files_server_export_and_gateway_equal_a_bulk_load(new_site, new_server, databases, seed):
    server, chance = new_server(page_size=40, file_size=50, **QUIRKS[seed % 2]), random.Random(seed)
    with Gateway(databases.empty()) as gateway:
        sources = [{"type": name, "url": server.url} for name in ("fhir-server", "fhir-export")]
        sources += [{"type": "fhir-gateway", "url": gateway.url}, {"type": "fhir-files"}, {"type": "fhir-files"}]
        sites = [new_site() for _ in sources]
        for site, source in zip(sites, sources, strict=True):
            site.partner(rules="fhir-r4", source=source, timezone="America/New_York")
        *daily, bulk = sites
        files, deletes = daily[-1].home / "data/p", 0
        for day in range(4):
            hospital = Hospital(5, seed, day, churn=1.0)
            server.now = hospital.now
            written, deleted = hospital.changes() if day else (hospital.resources(), [])
            for resource in written:
                server.put(resource, datetime.fromisoformat(resource["meta"]["lastUpdated"]))
                gateway.put({name: value for name, value in resource.items() if name != "meta"})
            for type_, id_ in deleted:
                server.delete(type_, id_, hospital.now - MINUTE)
                gateway.delete(type_, id_)
            deletes += len(deleted)
            hospital.write_fhir_changes(files) if day else hospital.write_fhir(files / "day-0000")
            for site in daily:
                if day in (0, 3) or chance.random() < 0.4:
                    site.run(allow_deletes=True, accept=["waiting", "rival-files"])
    hospital.write_fhir(bulk.home / "data/p")
    bulk.run()
    assert deletes
    assert bulk.count("measurement")
    for site in daily:
        assert_same_content(site, bulk)
