"""Each patient's death and latest admission, from all the records that the store has seen.

They keep a patient off the list when later records lack them, until a person restores the patient.
"""

from collections.abc import Collection, Mapping
from datetime import date
from typing import NamedTuple

import sqlalchemy as sql

from readmit.care.store import Store, audit, increase_revision, kept_from, rows_for_patients
from readmit.care.store.tables import facts
from readmit.core.errors import InputError
from readmit.scoring.whereabouts import Facts


class KnownFacts(NamedTuple):
    """A patient `is_in_doubt` if the latest records have them at home only for lack of this stay or death."""

    facts: Facts
    is_in_doubt: bool = False

    def with_news(self, seen: Facts) -> "KnownFacts":
        """Return what is known once records show `seen`. A death or a later admission is never forgotten."""
        stay = seen if _shows_the_stay(seen, self.facts) else self.facts
        joined = stay._replace(died=seen.died or self.facts.died)
        return KnownFacts(joined, is_in_doubt=seen.is_at_home and joined != seen)

    @property
    def words(self) -> str:
        """What the records lack, if the patient is in doubt."""
        if self.facts.died:
            return f"Earlier records showed a death on {self.facts.died}"
        admission = f"Earlier records showed an admission on {self.facts.admitted}"
        return f"{admission}, and no return home" if self.facts.is_in_hospital else admission


def _shows_the_stay(seen: Facts, known: Facts) -> bool:
    """Say whether the records have the known admission, even with a corrected date, or a later one."""
    if seen.admitted > known.admitted:
        return True
    discharged = seen.discharged or date.min
    if known.is_in_hospital and not seen.is_in_hospital:
        # It takes a new discharge to come home. Else a return on the day of a discharge could be lost unseen.
        return discharged >= known.admitted and discharged > (known.discharged or date.min)
    return seen.admitted == known.admitted or discharged > known.admitted


def known_of(connection: sql.Connection, patient_ids: Collection[str]) -> dict[str, KnownFacts]:
    rows = rows_for_patients(connection, sql.select(facts), patient_ids)
    return {
        row.patient_id: KnownFacts(Facts(row.admitted, row.discharged, row.is_in_hospital, row.died), row.is_in_doubt)
        for row in rows
    }


def away_or_lately_discharged(connection: sql.Connection, since: date) -> list[str]:
    """Return the patients who are known to be dead, in hospital or lately discharged, and those in doubt."""
    is_away = facts.c.is_in_hospital | facts.c.died.is_not(None)
    query = sql.select(facts.c.patient_id).where(is_away | facts.c.is_in_doubt | (facts.c.discharged >= since))
    return list(connection.scalars(query))


def remember(connection: sql.Connection, seen: Mapping[str, Facts]) -> None:
    """Join what today's records show of these patients to what the store knows."""
    known, first_day = known_of(connection, seen), kept_from(connection)
    changed = []
    for id, today in seen.items():
        if id in known:
            now = known[id].with_news(today)
        elif today.is_in_hospital or today.latest_day >= first_day:
            now = KnownFacts(today)
        else:
            continue  # What has been pruned is not brought back.
        if now != known.get(id):
            changed.append({"patient_id": id, **now.facts._asdict(), "is_in_doubt": now.is_in_doubt})
    if changed:
        connection.execute(facts.delete().where(facts.c.patient_id == sql.bindparam("patient_id")), changed)
        connection.execute(facts.insert(), changed)


def restore(store: Store, user: str, patient_id: str) -> None:
    """Forget what the latest records lack of a patient, because a person says that those records are right."""
    with store.changing() as connection:
        known = known_of(connection, [patient_id]).get(patient_id)
        if known is None or not known.is_in_doubt:
            raise InputError("Only a patient who is set apart on the latest list can be restored, and this one is not.")
        connection.execute(facts.delete().filter_by(patient_id=patient_id))
        increase_revision(connection)
        audit.record(connection, user, f"restored to the list. {known.words}", [patient_id])
