"""The simulated laboratory: each patient's usual levels, their course in a stay, and what they do to the risk."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from readmit.core.arrays import Array
from readmit.simulation.catalogue import CONDITION
from readmit.simulation.community import LAST_DAY, People


class Assay(NamedTuple):
    """A test. Its spreads are standard deviations on a log scale.

    Attributes:
        between: The spread of the usual level among patients.
        in_illness: The spread around a patient's usual level at an admission.
        error: The error of a measurement.
        places: The decimal places that it is reported to.
        in_stays: The share of stays in which it is measured.
    """

    code: str
    unit: str
    usual: float
    between: float
    in_illness: float
    error: float
    places: int
    in_stays: float = 0.95


class Reporting(NamedTuple):
    """How a site reports a test: in which `unit`, by what `factor` from the usual one, and to how many `places`."""

    unit: str
    factor: float
    places: int


ASSAYS = (
    Assay("CREATININE", "mg/dL", 0.9, 0.22, 0.25, 0.05, 2),
    Assay("NA", "mmol/L", 139, 0.008, 0.025, 0.006, 0),
    Assay("K", "mmol/L", 4.2, 0.04, 0.10, 0.03, 1),
    Assay("HGB", "g/dL", 13, 0.09, 0.08, 0.02, 1),
    Assay("WBC", "10^9/L", 7, 0.2, 0.35, 0.08, 1),
    Assay("ALBUMIN", "g/dL", 3.9, 0.05, 0.10, 0.03, 1, in_stays=0.45),
    Assay("GLUCOSE", "mg/dL", 105, 0.12, 0.2, 0.12, 0, in_stays=0.7),
    Assay("TROPONIN", "ng/mL", 0.005, 0.5, 1.2, 0.2, 2, in_stays=0.2),
)
CREATININE, SODIUM, POTASSIUM, HAEMOGLOBIN, WHITE_CELLS, ALBUMIN, GLUCOSE, TROPONIN = range(len(ASSAYS))
ROUTINE = [CREATININE, SODIUM, POTASSIUM, HAEMOGLOBIN]
OTHER_UNITS = {CREATININE: Reporting("umol/L", 88.4, 0), HAEMOGLOBIN: Reporting("g/L", 10, 0)}
"""The tests that the last site reports in its own way."""
IN_A_DECLINE = {CREATININE: 0.35, SODIUM: -0.025, HAEMOGLOBIN: -0.06}
CHECKUPS_A_YEAR, LOWEST_TROPONIN, HAEMOLYSED = 0.6, 0.01, 0.02


class Course(NamedTuple):
    """How far each stay's levels are from the patient's own, shaped (stays, assays), in units of `in_illness`."""

    on_admission: Array
    at_discharge: Array


@dataclass
class Laboratory:
    """Holds each patient's usual `levels`, and collects results in `parts`: patients, days, assays and values."""

    people: People
    random: np.random.Generator
    parts: list[tuple[Array, Array, Array, Array]] = field(default_factory=list)

    def __post_init__(self) -> None:
        people, count = self.people, len(self.people.born)
        from_usual = self.random.normal(0, [assay.between for assay in ASSAYS], (count, len(ASSAYS)))
        self.levels = np.log([assay.usual for assay in ASSAYS]) + from_usual
        self.levels[:, CREATININE] += 0.8 * np.isfinite(people.onset[:, CONDITION["N18.4"]])
        self.levels[:, HAEMOGLOBIN] -= 0.04 * people.frailty + 0.05 * people.female
        who = np.repeat(np.arange(count), self.random.poisson(CHECKUPS_A_YEAR * LAST_DAY / 365, count))
        self.checkups(who, self.random.integers(0, LAST_DAY + 1, len(who)))

    def checkups(self, who: Array, day: Array, declining: Array | float = 0.0) -> None:
        """Measures the routine tests of patients at home, who may be `declining`."""
        for assay in ROUTINE:
            illness = ASSAYS[assay].in_illness * self.random.normal(0, 0.3, len(who))
            self._measure(who, day, assay, illness + declining * IN_A_DECLINE.get(assay, 0))

    def stays(self, who: Array, admit: Array, discharge: Array) -> Course:
        """Draws each stay's course, a straight line, and measures it on admission and on about half the other days."""
        on_admission = self.random.normal(size=(len(who), len(ASSAYS)))
        at_discharge = 0.4 * on_admission + self.random.normal(0, 0.9, on_admission.shape)
        nights = discharge - admit
        stay = np.repeat(np.arange(len(who)), nights + 1)
        first_row = np.cumsum(nights + 1) - (nights + 1)
        night = np.arange(len(stay)) - first_row[stay]
        is_drawn = (night == 0) | (self.random.random(len(stay)) < np.where(night == nights[stay], 0.7, 0.4))
        for assay, about in enumerate(ASSAYS):
            rows = is_drawn & (self.random.random(len(who)) < about.in_stays)[stay]
            of_stay, progress = stay[rows], night[rows] / np.maximum(nights[stay[rows]], 1)
            illness = (1 - progress) * on_admission[of_stay, assay] + progress * at_discharge[of_stay, assay]
            self._measure(who[of_stay], admit[of_stay] + night[rows], assay, about.in_illness * illness)
        return Course(on_admission, at_discharge)

    def level(self, who: Array, assay: int, illness: Array) -> Array:
        """Returns the patients' true level of one test, at a point of their `Course`."""
        return np.exp(self.levels[who, assay] + ASSAYS[assay].in_illness * illness[:, assay])

    def _measure(self, who: Array, day: Array, assay: int, from_usual: Array) -> None:
        error = self.random.normal(0, ASSAYS[assay].error, len(who))
        value = np.exp(self.levels[who, assay] + from_usual + error)
        self.parts.append((who.astype(np.int32), day.astype(np.int32), np.full(len(who), assay, np.int8), value))


def additive_effect(course: Course) -> Array:
    """Returns what a stay's results add to the log hazard. Glucose and troponin add nothing."""
    level, rise = course.at_discharge.T, (course.at_discharge - course.on_admission).T
    return (
        0.3 * np.maximum(level[CREATININE], 0)
        + 0.12 * level[SODIUM] ** 2
        + 0.2 * np.abs(level[POTASSIUM])
        - 0.12 * rise[HAEMOGLOBIN]
        + 0.12 * rise[WHITE_CELLS]
        - 0.15 * level[ALBUMIN]
        - 0.45
    )


def interacting_effect(course: Course, has: Array, age: Array) -> Array:
    """Returns what they add when they matter only past a threshold, and mostly in certain patients."""
    level, rise = course.at_discharge.T, (course.at_discharge - course.on_admission).T
    heart_or_kidneys = has[:, CONDITION["I50.9"]] | has[:, CONDITION["N18.4"]]
    return (
        (level[CREATININE] > 0.8) * np.where(heart_or_kidneys, 1.0, 0.2)
        + (np.abs(level[SODIUM]) > 1.3) * np.where(age > 70, 0.8, 0.2)
        + 0.7 * ((np.abs(level[POTASSIUM]) > 1) & (level[CREATININE] > 0))
        + 0.9 * ((rise[HAEMOGLOBIN] < -0.8) & has[:, CONDITION["I48.91"]])
        + 0.6 * ((rise[WHITE_CELLS] > 0.7) & (level[ALBUMIN] < 0))
        - 0.35
    )
