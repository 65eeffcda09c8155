"""The simulated people, the weather, and the care that goes on outside hospital."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import signal, special

from readmit.core.arrays import Array
from readmit.simulation.catalogue import CHRONIC, EVERYDAY, MARKERS

# Days count from the first of the records. Admissions start after a year of history.
FIRST_ADMISSION, LAST_DAY = 365, 6 * 365


@dataclass
class Diary:
    """Collects the coded events.

    Attributes:
        numbers: The number of each system and code.
        parts: Each call of `add`, as patients, days and the numbers of their codes.
    """

    numbers: dict[tuple[str, str], int] = field(default_factory=dict)
    parts: list[tuple[Array, Array, Array]] = field(default_factory=list)

    def add(self, patient: Array, day: Array, system: str, code: str) -> None:
        number = self.numbers.setdefault((system, code), len(self.numbers))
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


class Weather(NamedTuple):
    """Each day's highest and lowest temperature."""

    highest: Array
    lowest: Array


def draw_people(count: int, random: np.random.Generator, diary: Diary) -> People:
    """Draws so many people with their chronic conditions, and adds their care outside hospital to the diary."""
    age = 18 + 77 * random.beta(3, 2, count)
    frailty = random.normal(size=count)
    log_odds_at_70 = special.logit([condition.share_at_70 for condition in CHRONIC])
    own_log_odds = 0.035 * (age - 70) + 0.4 * frailty
    has = random.random((count, len(CHRONIC))) < special.expit(log_odds_at_70 + own_log_odds[:, None])
    onset = np.where(has, random.uniform(-2 * LAST_DAY, LAST_DAY, has.shape).round(), np.inf)
    stops = np.maximum(onset, 0) + 90 + random.exponential(9 * 365, has.shape).round()
    _record_chronic_care(onset, stops, random, diary)

    everyone = np.arange(count)
    markers = [_now_and_then(everyone, marker.per_year, random) for marker in MARKERS]
    for marker, (who, day) in zip(MARKERS, markers, strict=True):
        diary.add(who, day, marker.system, marker.code)
    habit = random.gamma(3, 1 / 3, count)  # How readily each goes to a doctor.
    for rank, (system, code) in enumerate(EVERYDAY):
        diary.add(*_now_and_then(everyone, 1.7 * habit / (rank + 3), random), system, code)
    diary.add(*_now_and_then(everyone, 0.25 * np.exp(0.6 * frailty), random), "visit", "ED")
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


def _record_chronic_care(onset: Array, stops: Array, random: np.random.Generator, diary: Diary) -> None:
    """Codes each condition about once a year, and fills its prescriptions every 60 days until they stop."""
    for i, condition in enumerate(CHRONIC):
        who = np.flatnonzero(np.isfinite(onset[:, i]))
        start = np.maximum(onset[who, i], -random.integers(0, 60, len(who)))
        diary.add(*_now_and_then(who, 1.2, random, start), "icd10", condition.code)
        due = start[:, None] + 60 * np.arange(LAST_DAY // 60 + 2)
        row, refill = np.nonzero(due < stops[who, i, None])
        day = due[row, refill] + random.integers(0, 6, len(row))
        for drug in condition.drugs:
            diary.add(who[row], day, "atc", drug)


def _now_and_then(
    who: Array, per_year: Array | float, random: np.random.Generator, start: Array | float = 0
) -> tuple[Array, Array]:
    """Draws the patients and the days of events that come at a steady rate, from each patient's `start` on."""
    start = np.broadcast_to(start, who.shape)
    row = np.repeat(np.arange(len(who)), random.poisson(per_year * (LAST_DAY - start) / 365))
    return who[row], random.uniform(start[row], LAST_DAY + 1).astype(int)


def draw_weather(random: np.random.Generator) -> Weather:
    """Draws northern years, with warm and cold spells."""
    day = np.arange(LAST_DAY + 1)
    spells = signal.lfilter([1], [1, -0.8], random.normal(0, 2.2, len(day)))  # Each day keeps 0.8 of the last one's.
    mean = 11 - 12 * np.cos(2 * np.pi * (day - 18) / 365.25) + spells
    half_range = random.uniform(3, 7, len(day))
    return Weather((mean + half_range).round(1), (mean - half_range).round(1))
