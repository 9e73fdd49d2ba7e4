"""All that detl's own tables hold of one partner."""

from detl.db.session import Db
from detl.db.sql import ident
from detl.model.partner_tables import partner_schema
from detl.state import stored_settings
from detl.state.assignments import Assignments
from detl.state.changes import Changes
from detl.state.feeds import Feeds
from detl.state.ledger import Ledgers
from detl.state.opt_outs import OptOuts, Remnants
from detl.state.parts import Parts
from detl.state.published_scopes import Scopes
from detl.state.runs import Runs
from detl.state.used_ids import PatientIds
from detl.state.versions import Staged, Work

_FORGOTTEN = (
    "feed",
    "part",
    "left_part",
    "slice",
    "staged",
    "work",
    "scope",
    "plan",
    "opt_out",
    "remnant",
    "failure",
    "follower",
)


class PartnerState:
    def __init__(self, db: Db, partner: str) -> None:
        self._db, self._partner = db, partner
        self.runs, self.ledgers = Runs(db, partner), Ledgers(db, partner)
        self.feeds, self.parts, self.assignments = Feeds(db, partner), Parts(db, partner), Assignments(db, partner)
        self.staged, self.work, self.scopes = Staged(db, partner), Work(db, partner), Scopes(db, partner)
        self.patient_ids, self.changes = PatientIds(db, partner), Changes(db, partner)
        self.opt_outs, self.remnants = OptOuts(db, partner), Remnants(db, partner)

    def forget(self) -> None:
        """Drops its staging and work tables, and all that tells how far they are. Its ledger and its ids stay."""
        db, partner = self._db, self._partner
        db.run(f"DROP SCHEMA IF EXISTS {ident(partner_schema(partner))} CASCADE")
        for table in _FORGOTTEN:
            db.run(f"DELETE FROM detl.{table} WHERE partner = %s", [partner])
        stored_settings.delete(db, *(f"{what} {partner}" for what in ("erased", "matched", "mappings", "waiting")))
