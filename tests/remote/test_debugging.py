"""Preview, rerun and trace for a partner with a server."""

from detl.debugging.preview import preview
from detl.debugging.rerun import rerun
from detl.debugging.trace_record import trace_resource
from fake_partner import DAY, START, patient, small_partner


def test_only_a_preview_before_the_first_run_asks_the_server(site, server):
    server.put(patient("a"), START - DAY)
    small_partner(site, "fhir-server", url=server.url)
    pipeline = site.pipeline()
    rule = next(iter(pipeline.plan.rules))
    with site.db() as db:
        found = preview(pipeline, db, rule)
    assert (found.basis, found.tables, site.count("detl.run")) == ("source", {"person": 1}, 0)
    site.run()
    server.log.clear()
    with site.db() as db:
        assert preview(pipeline, db, rule).tables == {"person": 1}
        rerun(pipeline, db, [rule])
        (record,) = trace_resource(pipeline, db, "Patient/a").records
    assert record.tables[0].fates[0].stored[0].id == site.value("SELECT person_id FROM person")
    assert not server.log
