"""Holding the quality results that are kept up to date against those of reading whole tables."""

from detl.project.folder import Project
from detl.reports.quality import keeping
from detl.reports.quality.checks import default_checks
from detl.reports.quality.scans import judge, run_checks

EVERY_CHECK = "all 100%"  # a gate that any run passes


def assert_same_as_a_scan(site, zone="UTC"):
    """Refreshes the tally, and returns why that took a full count. The scan keeps nothing, so a fault builds up."""
    settings = Project.open(site.home).settings
    with site.db() as db:
        db.run(f"SET TimeZone = '{zone}'")
        kept = keeping.refresh(db, settings)
        _assert_same(db, kept.cdm, default_checks(settings.cdm_version), kept.totals)
    return kept.why_full


def compare_gates(monkeypatch):
    """Each gate is held against a scan too. Returns a list that tells, for each, whether it needed none itself."""
    within_publish, were_kept = keeping.within_publish, []

    def compared(writer, cdm, checks):
        totals = within_publish(writer, cdm, checks)
        were_kept.append(totals is not None)
        if totals is not None:
            _assert_same(writer.db, cdm, checks, totals, writer.run.partner.name)
        return totals

    monkeypatch.setattr(keeping, "within_publish", compared)
    return were_kept


def _assert_same(db, cdm, checks, totals, partner=None):
    pairs = zip((judge(cdm, check, totals) for check in checks), run_checks(db, cdm, checks, partner), strict=True)
    assert [(str(kept), str(scanned)) for kept, scanned in pairs if kept != scanned] == []
