"""The programme's rules: which discharges are eligible, and by when each is to be contacted."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sql

from readmit.care.store.tables import rules
from readmit.care.trial import Trial, cannot_change
from readmit.cohort import Cohort
from readmit.cohort.indexes import NOT_SELECTED
from readmit.core.errors import InputError
from readmit.core.records import Records
from readmit.core.settings import Study, WorklistSettings
from readmit.features.spec import FeatureSpec
from readmit.scoring.selection import latest_discharge
from readmit.scoring.worklist import Worklist

SETTING = "worklist.where"


class Rules(NamedTuple):
    """`where` says who is eligible, and `contact_days` sets the deadline. `holidays` is a country, or some days."""

    where: str | None = None
    contact_days: int | None = None
    holidays: str | tuple[date, ...] = ()

    @classmethod
    def of(cls, settings: WorklistSettings, trial: Trial | None = None) -> "Rules":
        """Read the rules from the settings. A running trial keeps the eligibility that it began with."""
        where = (settings.where or "").strip() or None
        if trial and settings.holdout != 0:  # A holdout of 0 ends the trial.
            if settings.where is not None and where != trial.where:
                raise cannot_change(trial, f"worklist.where = {trial.where}" if trial.where else "no worklist.where")
            where = trial.where
        holidays = settings.holidays if isinstance(settings.holidays, str) else tuple(sorted(settings.holidays))
        _days_off(holidays, date.today().year)  # An unknown country stops the command now.
        return cls(where, settings.contact_days, holidays)

    def contact_by(self, discharge: date) -> date | None:
        """Return a discharge's deadline, if there is one. Business days count from the day after it.

        >>> Rules(contact_days=2).contact_by(date(2024, 3, 2))  # A Saturday.
        datetime.date(2024, 3, 5)
        """
        return None if self.contact_days is None else _business_days_after(discharge, self.contact_days, self.holidays)


def has_real_dates(study: Study) -> bool:
    """Say whether the records go by the real calendar. Simulated records and shifted dates have their own."""
    return not (study.simulated or study.cohort.shifted_dates)


@lru_cache(4096)
def _business_days_after(day: date, count: int, holidays: str | tuple[date, ...]) -> date:
    last = np.busday_offset(day, count, roll="backward", holidays=_days_off(holidays, day.year))
    return date.fromisoformat(str(last))


@lru_cache
def _days_off(holidays: str | tuple[date, ...], year: int) -> list[date]:
    """Return the holidays. For a country they are those of this year and its two neighbours."""
    if not isinstance(holidays, str):
        return list(holidays)
    from holidays import country_holidays  # Slow to import.

    country, _, region = holidays.upper().partition("-")
    try:
        return sorted(country_holidays(country, region or None, years=range(year - 1, year + 2)))
    except NotImplementedError:
        raise InputError(
            f"worklist.holidays is '{holidays}', which is no country that is known. Give its ISO code, as in "
            '"US" or "GB-SCT", or a list of dates.'
        ) from None


def rules_by_day(connection: sql.Connection) -> dict[date, Rules]:
    """Return each set of rules under the day of the first list that had it, the oldest first."""
    rows = connection.execute(sql.select(rules).order_by(rules.c.id))
    by_day = {row.day: Rules(row.where, row.contact_days, _holidays_from_json(row.holidays)) for row in rows}
    return dict(sorted(by_day.items()))


def latest_rules(connection: sql.Connection) -> Rules | None:
    return next(reversed(rules_by_day(connection).values()), None)


def note_rules(connection: sql.Connection, day: date, in_force: Rules) -> None:
    """Record the rules, if they have changed."""
    if in_force != latest_rules(connection):
        holidays = in_force.holidays if isinstance(in_force.holidays, str) else list(map(str, in_force.holidays))
        connection.execute(rules.insert(), in_force._asdict() | {"day": day, "holidays": holidays})


def _holidays_from_json(holidays: str | list[str]) -> str | tuple[date, ...]:
    return holidays if isinstance(holidays, str) else tuple(map(date.fromisoformat, holidays))


def passing(where: str | None, records: Records, cohort: Cohort, spec: FeatureSpec, setting: str = SETTING) -> Cohort:
    """The cohort, narrowed by the rule. Nobody waits for a coder, and no blank makes a patient ineligible."""
    if not where or cohort.indexes.is_empty():
        return cohort
    from readmit.features.where import cohort_filter  # The parser is slow to import.

    return cohort_filter(where, records, cohort, spec, setting).narrowed(for_scoring=True, if_blank=setting == SETTING)


def with_eligibility(
    worklist: Worklist, records: Records, where: str | None, also: Collection[str], is_new: bool
) -> Worklist:
    """The list, told who is `ineligible` among the recently discharged and the patients in `also`.

    A rule that `is_new` is checked for mistyped values. Later, one night's records may just lack a rare one.
    """
    if not where or worklist.scores.cohort is None:
        return worklist
    from readmit.features.where import cohort_filter

    seen, spec, selected = records.known_on(worklist.as_of), worklist.scores.saved.spec, worklist.scores.cohort
    exclusion = pl.when(pl.col("_exclusion") != NOT_SELECTED).then("_exclusion")
    cohort = replace(selected, episodes=selected.episodes.with_columns(exclusion))
    if is_new and cohort.indexes.height:
        cohort_filter(where, seen, cohort, spec, SETTING).check_values(records.log)
    is_followed = (pl.col("discharge") >= worklist.since) | pl.col("patient_id").is_in(list(also))
    followed = cohort.excluding({NOT_SELECTED: ~(latest_discharge(cohort) & is_followed)})
    eligible = passing(where, seen, followed, spec)
    return replace(worklist, ineligible=frozenset(followed.indexes["patient_id"]) - set(eligible.indexes["patient_id"]))
