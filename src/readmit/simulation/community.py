"""The simulated people, the weather, and the care that goes on outside hospital."""

from dataclasses import dataclass, field

import numpy as np
from scipy import signal, special

from readmit.core.arrays import Array
from readmit.simulation.catalogue import CHRONIC, EVERYDAY, MARKERS

# Days count from the first of the records. Admissions start after a year of history.
FIRST_ADMISSION, LAST_DAY = 365, 6 * 365


@dataclass
class Diary:
    """Coded events, as they are added."""

    names: dict[tuple[str, str], int] = field(default_factory=dict)
    parts: list[tuple[Array, Array, Array]] = field(default_factory=list)

    def add(self, patient: Array, day: Array, system: str, code: str) -> None:
        number = self.names.setdefault((system, code), len(self.names))
        self.parts.append((patient.astype(np.int32), day.astype(np.int32), np.full(len(day), number, np.int16)))


@dataclass(frozen=True)
class People:
    born: Array
    female: Array
    site: Array
    alone: Array
    frailty: Array  # never recorded
    onset: Array  # by patient and chronic condition; inf for never
    stops: Array  # the day that the condition's prescriptions stop
    markers: list[tuple[Array, Array]]  # the patients and days of each of MARKERS


def people(count: int, random: np.random.Generator, diary: Diary) -> People:
    age = 18 + 77 * random.beta(3, 2, count)
    frailty = random.normal(size=count)
    shares = special.logit([condition.share_at_70 for condition in CHRONIC])
    has = random.random((count, len(CHRONIC))) < special.expit(shares + (0.035 * (age - 70) + 0.4 * frailty)[:, None])
    onset = np.where(has, random.uniform(-2 * LAST_DAY, LAST_DAY, has.shape).round(), np.inf)
    stops = np.maximum(onset, 0) + 90 + random.exponential(9 * 365, has.shape).round()
    everyone = np.arange(count)

    def now_and_then(who: Array, per_year: Array | float, start: Array | float = 0) -> tuple[Array, Array]:
        start = np.broadcast_to(start, who.shape)
        which = np.repeat(np.arange(len(who)), random.poisson(per_year * (LAST_DAY - start) / 365))
        return who[which], random.uniform(start[which], LAST_DAY + 1).astype(int)

    for i, condition in enumerate(CHRONIC):
        who = np.flatnonzero(has[:, i])
        start = np.maximum(onset[who, i], -random.integers(0, 60, len(who)))
        diary.add(*now_and_then(who, 1.2, start), "icd10", condition.code)
        fills = start[:, None] + 60 * np.arange(LAST_DAY // 60 + 2)
        row, column = np.nonzero(fills < stops[who, i, None])
        day = fills[row, column] + random.integers(0, 6, len(row))
        for drug in condition.drugs:
            diary.add(who[row], day, "atc", drug)
    markers = [now_and_then(everyone, marker.per_year) for marker in MARKERS]
    for marker, (who, day) in zip(MARKERS, markers, strict=True):
        diary.add(who, day, marker.system, marker.code)
    habit = random.gamma(3, 1 / 3, count)
    for rank, (system, code) in enumerate(EVERYDAY):
        diary.add(*now_and_then(everyone, 1.7 * habit / (rank + 3)), system, code)
    diary.add(*now_and_then(everyone, 0.25 * np.exp(0.6 * frailty)), "visit", "ED")
    return People(
        born=-(age * 365.25).astype(int),
        female=random.random(count) < 0.52,
        site=random.choice(3, count, p=[0.5, 0.3, 0.2]),
        alone=random.random(count) < special.expit(-1.2 + 0.03 * (age - 70)),
        frailty=frailty,
        onset=onset,
        stops=stops,
        markers=markers,
    )


def weather(random: np.random.Generator) -> tuple[Array, Array]:
    """Each day's highest and lowest temperature: a northern year, with warm and cold spells."""
    day = np.arange(LAST_DAY + 1)
    spells = signal.lfilter([1], [1, -0.8], random.normal(0, 2.2, len(day)))
    mean = 11 - 12 * np.cos(2 * np.pi * (day - 18) / 365.25) + spells
    half = random.uniform(3, 7, len(day))
    return (mean + half).round(1), (mean - half).round(1)
