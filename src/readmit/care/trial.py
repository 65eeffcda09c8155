"""Who has qualified for the list, and in a trial the arm that chance gave each."""

import math
import secrets
from collections.abc import Collection, Sequence
from datetime import date
from statistics import NormalDist
from typing import Literal, NamedTuple

import sqlalchemy as sql

from readmit.care.store import audit, rows_for_patients
from readmit.care.store.tables import assignments, trials
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.settings import WorklistSettings

Arm = Literal["listed", "held_out"]
NO_TRIAL = 0
"""The trial number under which the store keeps those who were listed outside any trial."""
POWER, ALPHA = 0.8, 0.05
RANDOM = secrets.SystemRandom()


class Trial(NamedTuple):
    """A randomised trial of the calls.

    Attributes:
        holdout: The share of patients who are kept off the list.
        effect: The fall in the risk that it is planned to find, as a share of that risk.
        top: The number of patients that each day's list is filled up to.
        last_filled: The day of the last list that enrolled patients.
        where: Who is eligible.
    """

    number: int
    started: date
    ended: date | None
    holdout: float
    effect: float
    top: int
    last_filled: date | None = None
    where: str | None = None

    def readmissions_needed(self, risk: float = 0) -> int:
        """Return the readmissions, in both arms together, that a two-sided test of two proportions needs.

        `risk` is that of the two arms together, and a lower one needs a few more.
        At a risk of 25% among the held out, and so 20% among the listed, it is those of 2,182 patients:

        >>> Trial(1, date(2024, 1, 1), None, holdout=0.5, effect=0.2, top=50).readmissions_needed(0.225)
        491
        """
        risk_ratio, share_listed = 1 - self.effect, 1 - self.holdout
        pooled_over_control = self.holdout + share_listed * risk_ratio
        control_risk = min(risk / pooled_over_control, 1)
        variance = (1 - control_risk) / self.holdout + risk_ratio * (1 - risk_ratio * control_risk) / share_listed
        z = NormalDist().inv_cdf(1 - ALPHA / 2) + NormalDist().inv_cdf(POWER)
        return math.ceil(z**2 * variance * pooled_over_control / self.effect**2)


class Assignment(NamedTuple):
    """A patient's arm, with their discharge and risk on the `day` on which they first qualified."""

    patient_id: str
    arm: Arm
    day: date
    discharge: date
    risk: float
    model_id: str


def find_trial(connection: sql.Connection, number: int | None = None) -> Trial | None:
    """Return the trial with this number, or else the latest."""
    wanted = sql.select(trials).filter_by(number=number) if number else sql.select(trials)
    row = connection.execute(wanted.order_by(trials.c.number.desc())).first()
    return Trial(**row._asdict()) if row else None


def running_trial(connection: sql.Connection) -> Trial | None:
    last = find_trial(connection)
    return last if last and not last.ended else None


def follow_settings(connection: sql.Connection, settings: WorklistSettings, day: date, where: str | None) -> None:
    """Start, change or end a trial, if the settings say so."""
    last = find_trial(connection)
    if last and not last.ended:
        if settings.holdout == 0:
            _end(connection, last, day)
        else:
            _continue(connection, last, settings)
    elif last and settings.holdout and (settings.trial or 1) <= last.number:
        log.info("The trial ended on %s. To start another, set worklist.trial = %d.", last.ended, last.number + 1)
    elif settings.holdout:
        trial = Trial(
            number=settings.trial or 1,
            started=day,
            ended=None,
            holdout=settings.holdout,
            effect=settings.effect or settings.USUAL_EFFECT,
            top=settings.trial_top or settings.top,
            where=where,
        )
        connection.execute(trials.insert(), trial._asdict())
        audit.record_command(connection, f"started trial {trial.number}")
        _log_design(trial)


def _end(connection: sql.Connection, trial: Trial, day: date) -> None:
    connection.execute(trials.update().filter_by(number=trial.number).values(ended=day))
    audit.record_command(connection, f"ended trial {trial.number}")
    log.info("The trial has ended. Nobody is held out any more.")


def _continue(connection: sql.Connection, trial: Trial, settings: WorklistSettings) -> None:
    fixed = {"holdout": trial.holdout, "effect": trial.effect, "trial": trial.number}
    for name, value in fixed.items():
        if getattr(settings, name) not in (None, value):
            raise cannot_change(trial, f"worklist.{name} = {value:g}")
    if settings.trial_top and settings.trial_top != trial.top:
        trial = trial._replace(top=settings.trial_top)
        connection.execute(trials.update().filter_by(number=trial.number).values(top=trial.top))
        audit.record_command(connection, f"set trial {trial.number} to {trial.top} patients a day")
    _log_design(trial)


def cannot_change(trial: Trial, setting: str) -> InputError:
    return InputError(
        f"The store's trial began on {trial.started} with {setting}, which cannot change. "
        "Keep that, or end the trial with worklist.holdout = 0."
    )


def _log_design(trial: Trial) -> None:
    log.info(
        f"A trial has run since {trial.started}. It holds out {100 * trial.holdout:g}%, fills the list up to "
        f"{trial.top:,} a day (worklist.trial_top), and needs at most {trial.readmissions_needed():,} readmissions."
    )


def mark_filled(connection: sql.Connection, trial: Trial, day: date) -> None:
    connection.execute(trials.update().filter_by(number=trial.number).values(last_filled=day))


def draw_arm(trial: Trial) -> Arm:
    """Draw an arm from the system's own source of randomness, so that nothing about the patient foretells it."""
    return "held_out" if RANDOM.random() < trial.holdout else "listed"


def assigned(
    connection: sql.Connection, trial: Trial | None, patient_ids: Collection[str] | None = None
) -> dict[str, Assignment]:
    """Return the assignments of these patients, or of all. Without a trial, each is the patient's first listing."""
    query = sql.select(*(assignments.c[name] for name in Assignment._fields)).filter_by(trial=_number(trial))
    rows = connection.execute(query) if patient_ids is None else rows_for_patients(connection, query, patient_ids)
    return {row.patient_id: Assignment._make(row) for row in rows}


def assign(connection: sql.Connection, trial: Trial | None, new: Sequence[Assignment]) -> None:
    if new:
        connection.execute(assignments.insert(), [each._asdict() | {"trial": _number(trial)} for each in new])


def _number(trial: Trial | None) -> int:
    return trial.number if trial else NO_TRIAL
