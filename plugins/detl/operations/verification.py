"""`detl verify`: would one bulk load of the source give the rows that the CDM has?"""

from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from detl.db.session import Db
from detl.engine.stage import staging
from detl.engine.warehouse import scratch
from detl.model.windows import Request
from detl.pipeline import starting, steps
from detl.pipeline.setup import Setup


class Verified(NamedTuple):
    basis: str  # what was loaded on the side
    tables: dict[str, scratch.Difference]


def verify(setup: Setup, db: Db) -> Verified:
    """Where deliveries or messages may be gone from the source, the rules are run on staging."""
    can_replay = setup.source.can_replay(db)
    with scratch.scratch_partner(db, setup.project.settings, setup.partner, from_source=can_replay) as partner:
        copy = replace(setup, partner=partner)
        if can_replay:
            return Verified("source", scratch.differences(steps.run_all(copy, db, Request("bulk"), allow_deletes=True)))
        run = starting.begin(copy, db, "verify", Request("bulk"), timedelta(0))
        assert run
        with db.transaction():
            for feed in copy.source.feeds.values():
                staging.copy_of_real(run, feed, copy.source.converted)
        steps.publish(copy, run, allow_deletes=True)
        return Verified("staging", scratch.differences(run))
