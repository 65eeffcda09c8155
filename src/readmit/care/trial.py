"""Who has qualified for the list, and in a trial the arm that chance gave each."""

import math
import secrets
from collections.abc import Sequence
from datetime import date
from statistics import NormalDist, fmean
from typing import Literal, NamedTuple

import sqlalchemy as sql

from readmit.care import audit
from readmit.care.tables import assignments, trials
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.settings import WorklistSettings

Arm = Literal["listed", "held_out"]
NO_TRIAL = 0
POWER, LEVEL = 0.8, 0.05
CHANCE = secrets.SystemRandom()


class Trial(NamedTuple):
    """`size` is the number of patients that it takes to find a fall in the `usual_risk` by the share `effect`."""

    number: int
    started: date
    ended: date | None
    holdout: float
    effect: float
    usual_risk: float
    size: int
    top: int = 50


class Assignment(NamedTuple):
    """As of the `day` on which the patient first qualified."""

    patient_id: str
    arm: Arm
    day: date
    discharge: date
    risk: float
    model_id: str


def trial_size(usual_risk: float, effect: float, holdout: float) -> int:
    """For a two-sided test of two proportions.

    >>> trial_size(usual_risk=0.25, effect=0.2, holdout=0.5)
    2182
    """
    lowered, z = usual_risk * (1 - effect), NormalDist().inv_cdf
    variance = usual_risk * (1 - usual_risk) / holdout + lowered * (1 - lowered) / (1 - holdout)
    return math.ceil((z(1 - LEVEL / 2) + z(POWER)) ** 2 * variance / (usual_risk - lowered) ** 2)


def find_trial(connection: sql.Connection, number: int | None = None) -> Trial | None:
    """By default, the latest."""
    wanted = sql.select(trials).filter_by(number=number) if number else sql.select(trials)
    row = connection.execute(wanted.order_by(trials.c.number.desc())).first()
    return Trial(**row._asdict()) if row else None


def running_trial(
    connection: sql.Connection, settings: WorklistSettings, day: date, risks: Sequence[float]
) -> Trial | None:
    """Starts or ends one if the settings say so. `risks` are those at the top of the day's list."""
    last = find_trial(connection)
    if last and not last.ended:
        return _going_on(connection, last, settings, day)
    if last and settings.holdout and (settings.trial or 1) <= last.number:
        log.info("The trial ended on %s. To start another, set worklist.trial = %d.", last.ended, last.number + 1)
    elif settings.holdout and risks:
        usual_risk, effect = min(max(fmean(risks), 0.001), 0.999), settings.effect or settings.USUAL_EFFECT
        size = trial_size(usual_risk, effect, settings.holdout)
        trial = Trial(settings.trial or 1, day, None, settings.holdout, effect, usual_risk, size, settings.top)
        connection.execute(trials.insert(), trial._asdict())
        audit.record(connection, audit.at_the_terminal(), f"started trial {trial.number}")
        return trial
    return None


def _going_on(connection: sql.Connection, trial: Trial, settings: WorklistSettings, day: date) -> Trial | None:
    if settings.holdout == 0:
        connection.execute(trials.update().filter_by(number=trial.number).values(ended=day))
        audit.record(connection, audit.at_the_terminal(), f"ended trial {trial.number}")
        log.info("The trial has ended. Nobody is held out any more.")
        return None
    fixed = {"holdout": trial.holdout, "effect": trial.effect, "trial": trial.number}
    for name in (name for name in fixed if getattr(settings, name) not in (None, fixed[name])):
        raise InputError(
            f"The store's trial began on {trial.started} with worklist.{name} = {fixed[name]:g}, which cannot change. "
            "Keep that, or end the trial with worklist.holdout = 0."
        )
    return trial


def draw_arm(trial: Trial | None) -> Arm:
    """By the system's own source of chance, so that nothing about the patient foretells it."""
    return "held_out" if trial and CHANCE.random() < trial.holdout else "listed"


def assigned(connection: sql.Connection, trial: Trial | None) -> dict[str, Assignment]:
    """By patient: those of this trial or, for None, the first time that each was listed outside any."""
    theirs = sql.select(*(assignments.c[name] for name in Assignment._fields)).filter_by(trial=_number(trial))
    return {row.patient_id: Assignment(*row) for row in connection.execute(theirs)}


def assign(connection: sql.Connection, trial: Trial | None, new: Sequence[Assignment]) -> None:
    if new:
        connection.execute(assignments.insert(), [each._asdict() | {"trial": _number(trial)} for each in new])


def _number(trial: Trial | None) -> int:
    return trial.number if trial else NO_TRIAL
