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
    """`early` and `decline` are in all, from the discharge on. `late` and `dying` are for each day."""

    early: Array
    decline: Array
    late: Array
    dying: Array


class Fate(NamedTuple):
    """In days from the discharge, with inf for never. A decline runs from `onset` up to `decline_ends`."""

    back: Array
    death: Array
    onset: Array
    decline_ends: Array


def draw_fate(hazards: Hazards, random: np.random.Generator) -> Fate:
    def fading_wait(total: Array, days: float) -> Array:
        share = random.exponential(size=len(total)) / total
        return np.where(share < 1, -days * np.log1p(-np.minimum(share, 1 - 1e-12)), np.inf)

    sudden = 1 + np.ceil(np.minimum(fading_wait(hazards.early, EARLY_DAYS), random.exponential(1 / hazards.late)))
    onset = np.ceil(fading_wait(hazards.decline, DECLINE_DAYS))
    ends = onset + random.geometric(RETURNS + RECOVERS, len(onset))
    after_decline = np.where(random.random(len(onset)) < RETURNS / (RETURNS + RECOVERS), ends, np.inf)
    return Fate(np.minimum(sudden, after_decline), np.ceil(random.exponential(1 / hazards.dying)), onset, ends)


def true_risk(hazards: Hazards, fate: Fate, days_home: int, horizon: int = 30) -> Array:
    """Of a return in the next `horizon` days, given the hazards, and whether a decline has begun or ended."""
    ahead = np.arange(horizon + 1)[:, None]
    waited = np.maximum(days_home + ahead - 1, 0)  # Nobody is back on the first day.
    no_sudden_return = np.exp(hazards.early * np.expm1(-waited / EARLY_DAYS) - hazards.late * waited)
    no_onset = np.exp(hazards.decline * np.expm1(-(days_home + ahead) / DECLINE_DAYS))
    onset_on_day = -np.diff(no_onset / no_onset[0], axis=0, prepend=1) * (fate.onset > days_home)
    onset_on_day[0] = (fate.onset <= days_home) & (fate.decline_ends > days_home)
    days_declining = np.maximum(ahead - ahead.T, 0)
    back_by_then = RETURNS / (RETURNS + RECOVERS) * (1 - (1 - RETURNS - RECOVERS) ** days_declining)
    at_home = no_sudden_return / no_sudden_return[0] * (1 - back_by_then @ onset_on_day)
    return (-np.diff(at_home, axis=0) * np.exp(-hazards.dying * ahead[:-1])).sum(axis=0)


def record_care_at_home(
    who: Array, discharge: Array, fate: Fate, has: Array, interacting: bool, diary: Diary, laboratory: Laboratory
) -> None:
    """The warning signs of each decline, and a routine visit with blood tests for some patients, declining or not.

    With the `interacting` mechanism, each sign shows only in patients with its condition, or only in the others.
    """
    random, leaves_home = laboratory.random, np.minimum(fate.back, fate.death)
    declines = np.flatnonzero(fate.onset < leaves_home)
    onset = fate.onset[declines]
    days = np.minimum(fate.decline_ends, leaves_home)[declines] - onset

    def now_and_then(per_day: Array | float) -> tuple[Array, Array]:
        which = np.repeat(np.arange(len(declines)), random.poisson(per_day * days))
        day = discharge[declines[which]] + onset[which] + random.random(len(which)) * days[which]
        return who[declines[which]], day.astype(int)

    for sign in SIGNS_OF_DECLINE:
        rate = np.where(has[declines, CONDITION[sign.shows_with]], 3, 0.4) if interacting and sign.shows_with else 1
        diary.add(*now_and_then(sign.per_day * rate), sign.system, sign.code)
    laboratory.checkups(*now_and_then(BLOOD_TESTS_A_DAY), declining=1.0)
    visit = random.integers(3, 22, len(who))
    seen = (random.random(len(who)) < FOLLOW_UP_SHARE) & (visit < leaves_home)
    diary.add(who[seen], (discharge + visit)[seen], "icd10", "Z09")
    laboratory.checkups(
        who[seen], (discharge + visit)[seen], ((fate.onset <= visit) & (visit < fate.decline_ends))[seen]
    )
