"""The extract that `--cohort` and `--deidentify` ask for."""

from dataclasses import dataclass
from datetime import timedelta

from detl.cohorts import computing, lists
from detl.db.session import Db
from detl.db.temporary import Temp, TempTable
from detl.errors import DetlError
from detl.operations.export.deidentifying import MEASURES, Deidentified, Study
from detl.operations.export.extracts import AsTheyAre, Extract
from detl.operations.export.manifest import Deidentification
from detl.operations.export.truncating import Window, truncated
from detl.project.settings import Settings
from detl.reports.reading import FoundCdm
from detl.state import cohorts, pseudonym_key
from detl.state.cohorts import StoredCohort

_CHOSEN = TempTable("chosen", person_id="bigint")  # and for a study each one's `shift`


@dataclass(frozen=True)
class Wanted:
    cohort: str | None = None
    study: Study | None = None


def prepare(db: Db, settings: Settings, cdm: FoundCdm, wanted: Wanted) -> tuple[Extract, Deidentification | None]:
    """In a snapshot that may make temporary tables."""
    cohort, study = lists.find(db, wanted.cohort) if wanted.cohort else None, wanted.study
    persons = f"{cdm.rows('person')} AS p"
    if cohort:
        lists.require_current(cohort)
        persons += f" WHERE person_id IN ({cohorts.members_of(cohort.id)})"
    if not study:
        return Extract(db, cdm, {}, _CHOSEN.fill(db, f"SELECT person_id FROM {persons}"), AsTheyAre()), None
    window = _window(db, cdm, study)
    shifts = _CHOSEN.fill(db, f"SELECT person_id, {study.shift('person_id')} AS shift FROM {persons}")
    db.run(f"CREATE INDEX ON {shifts} (person_id)")
    rows = truncated(db, cdm, shifts, window)
    if cohort:
        _drop_unexplained(db, settings, cohort, shifts)
    left_out = shifts.rows - db.value(f"SELECT count(*) FROM {shifts}")
    done = Deidentification(study.name, study.most_shift, str(window.first), str(window.last), left_out, MEASURES)
    return Extract(db, cdm, rows, shifts, Deidentified(study, cdm, shifts, window, rows["death"])), done


def _window(db: Db, cdm: FoundCdm, study: Study) -> Window:
    """No true date outside the data's own span can be shifted into it, so its ends tell nothing."""
    last, partners = computing.set_dates(db)
    start = db.value(f"SELECT min(observation_period_start_date) FROM {cdm.rows('observation_period')} AS p")
    if not (start and partners and pseudonym_key.check_value(db)):
        raise DetlError("--deidentify needs a warehouse in which a run has loaded persons with observation periods.")
    if (days := (last - start).days) < study.most_shift:
        raise DetlError(
            f"The data spans {days:,} days, so shifts of up to {study.most_shift:,} would leave no row. "
            "Choose a smaller --most-shift."
        )
    return Window(start + timedelta(study.most_shift), last)


def _drop_unexplained(db: Db, settings: Settings, cohort: StoredCohort, shifts: Temp) -> None:
    """Members who would be none by the rows that are shown. The release in which they came would date a hidden row."""
    assert cohort.compiled
    computing.compute(db, settings, cohort.id, cohort.compiled, found := computing.FOUND.create(db))
    found.analyze()
    is_member = f"EXISTS (SELECT FROM {found} AS f WHERE f.person_id = s.person_id AND first IS NOT NULL)"
    db.run(f"DELETE FROM {shifts} AS s WHERE NOT {is_member}")
