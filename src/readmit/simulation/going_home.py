"""What happens after a simulated discharge, and so the true risk on any day at home.

A patient comes back in one of three independent ways: suddenly and soon; at any time; or after a decline, which shows
in warning signs for some days, and ends in a return or a recovery.
"""

from typing import NamedTuple

import numpy as np

from readmit.core.arrays import Array
from readmit.simulation.catalogue import CONDITION, SIGNS_OF_DECLINE
from readmit.simulation.community import Diary
from readmit.simulation.laboratory import Laboratory

EARLY_DAYS, DECLINE_DAYS = 25, 40  # How fast the hazards of a sudden return, and of a decline, fade.
RETURNS, RECOVERS = 0.07, 0.04  # The chances on each day of a decline.
FOLLOW_UP_SHARE, BLOOD_TESTS_A_DAY = 0.45, 0.06


class Hazards(NamedTuple):
    """Each discharge's hazards.

    Attributes:
        early: The cumulative hazard, over all time, of a sudden return soon after the discharge.
        decline: The cumulative hazard, over all time, of a decline.
        late: The hazard of a return on any day.
        dying: The hazard of death on any day.
    """

    early: Array
    decline: Array
    late: Array
    dying: Array


class Fate(NamedTuple):
    """What happens, in days from the discharge, with inf for never. A decline runs from `onset` to `decline_ends`."""

    back: Array
    death: Array
    onset: Array
    decline_ends: Array


def draw_fate(hazards: Hazards, random: np.random.Generator) -> Fate:
    def wait_under_a_fading_hazard(total: Array, fades_in: float) -> Array:
        share_of_total = random.exponential(size=len(total)) / total
        wait = -fades_in * np.log1p(-np.minimum(share_of_total, 1 - 1e-12))
        return np.where(share_of_total < 1, wait, np.inf)

    early = wait_under_a_fading_hazard(hazards.early, EARLY_DAYS)
    late = random.exponential(1 / hazards.late)
    sudden = 1 + np.ceil(np.minimum(early, late))
    onset = np.ceil(wait_under_a_fading_hazard(hazards.decline, DECLINE_DAYS))
    decline_ends = onset + random.geometric(RETURNS + RECOVERS, len(onset))
    ends_in_a_return = random.random(len(onset)) < RETURNS / (RETURNS + RECOVERS)
    after_decline = np.where(ends_in_a_return, decline_ends, np.inf)
    death = np.ceil(random.exponential(1 / hazards.dying))
    return Fate(np.minimum(sudden, after_decline), death, onset, decline_ends)


def true_risk(hazards: Hazards, fate: Fate, days_home: int, horizon: int = 30) -> Array:
    """Returns the risk of a return in the next `horizon` days, knowing whether a decline has begun or ended.

    The arrays below are shaped (days ahead, discharges).
    """
    ahead = np.arange(horizon + 1)[:, None]
    waited = np.maximum(days_home + ahead - 1, 0)  # Nobody is back on the first day.
    no_sudden_return = np.exp(hazards.early * np.expm1(-waited / EARLY_DAYS) - hazards.late * waited)

    no_onset = np.exp(hazards.decline * np.expm1(-(days_home + ahead) / DECLINE_DAYS))
    onset_on_day = -np.diff(no_onset / no_onset[0], axis=0, prepend=1) * (fate.onset > days_home)
    onset_on_day[0] = (fate.onset <= days_home) & (fate.decline_ends > days_home)  # As if a present one began today.
    days_declining = np.maximum(ahead - ahead.T, 0)  # By day ahead, and day of onset.
    back_given_onset = RETURNS / (RETURNS + RECOVERS) * (1 - (1 - RETURNS - RECOVERS) ** days_declining)
    no_return_from_decline = 1 - back_given_onset @ onset_on_day

    not_back = no_sudden_return / no_sudden_return[0] * no_return_from_decline
    alive = np.exp(-hazards.dying * ahead[:-1])
    return (-np.diff(not_back, axis=0) * alive).sum(axis=0)


def record_care_at_home(
    who: Array, discharge: Array, fate: Fate, has: Array, interacting: bool, diary: Diary, laboratory: Laboratory
) -> None:
    """Records the warning signs of each decline, and a routine visit with blood tests for some patients.

    With the `interacting` mechanism, a sign shows far more often in patients who have its condition.
    """
    random, leaves_home = laboratory.random, np.minimum(fate.back, fate.death)
    declines = np.flatnonzero(fate.onset < leaves_home)
    onset = fate.onset[declines]
    days = np.minimum(fate.decline_ends, leaves_home)[declines] - onset

    def during_declines(per_day: Array | float) -> tuple[Array, Array]:
        which = np.repeat(np.arange(len(declines)), random.poisson(per_day * days))
        day = discharge[declines[which]] + onset[which] + random.random(len(which)) * days[which]
        return who[declines[which]], day.astype(int)

    for sign in SIGNS_OF_DECLINE:
        rate = np.where(has[declines, CONDITION[sign.shows_with]], 3, 0.4) if interacting and sign.shows_with else 1
        diary.add(*during_declines(sign.per_day * rate), sign.system, sign.code)
    laboratory.checkups(*during_declines(BLOOD_TESTS_A_DAY), declining=1.0)

    days_to_visit = random.integers(3, 22, len(who))
    seen = (random.random(len(who)) < FOLLOW_UP_SHARE) & (days_to_visit < leaves_home)
    visit = discharge + days_to_visit
    is_declining = (fate.onset <= days_to_visit) & (days_to_visit < fate.decline_ends)
    diary.add(who[seen], visit[seen], "icd10", "Z09")
    laboratory.checkups(who[seen], visit[seen], is_declining[seen])
