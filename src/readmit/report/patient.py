"""The geometry of the two charts on a patient's page. Matplotlib would take longer than the page may."""

import math
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from readmit.codes.titles import KINDS
from readmit.core.arrays import Array
from readmit.scoring.patient import Outlook, Patient

TIMELINE_DAYS = 730
LANES = KINDS | {"visit": "Visit", "drug": "Medicine"}
RISK_STEPS, DAY_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25), (7, 15, 30, 60, 180, 365, 1000)

Ticks = list[tuple[float, str]]
"""Places, in percent of the chart's width or height, with their labels."""


class CurveChart(NamedTuple):
    """The lines are SVG points on a square of 100, with the origin at the top left."""

    theirs: str
    usual: str
    days: Ticks
    risks: Ticks


class TimelineChart(NamedTuple):
    """`stays` has the start and the width of each, and `lanes` the places of each kind of entry."""

    stays: list[tuple[float, float]]
    lanes: dict[str, list[float]]
    months: Ticks


def curve_chart(outlook: Outlook) -> CurveChart:
    last_day = max(outlook.days[-1], 1)
    highest = max(np.nanmax(outlook.curve), outlook.usual_curve.max(), 0.01)
    risk_step = next(step for step in RISK_STEPS if highest / step <= 5)
    day_step = next((step for step in DAY_STEPS if last_day / step <= 6), last_day)
    steps = math.ceil(highest / risk_step)

    def points(risks: Array) -> str:
        places = zip(100 * outlook.days / last_day, 100 - 100 * risks / (steps * risk_step), strict=True)
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in places if not math.isnan(y))

    return CurveChart(
        theirs=points(outlook.curve),
        usual=points(outlook.usual_curve),
        days=[(100 * day / last_day, f"{day:g}") for day in np.arange(0, last_day + 1, day_step)],
        risks=[(100 - 100 * i / steps, f"{i * risk_step:.0%}") for i in range(steps + 1)],
    )


def timeline_chart(patient: Patient) -> TimelineChart:
    start = patient.as_of - timedelta(TIMELINE_DAYS)

    def place(day: date) -> float:
        return round(100 * max((day - start).days, 0) / TIMELINE_DAYS, 1)

    spans = ((stay.admit, stay.discharge or patient.as_of) for stay in patient.stays)
    stays = [(place(admit), max(place(end) - place(admit), 0.5)) for admit, end in spans if end >= start]
    lanes: dict[str, set[float]] = {}
    for day, system in patient.event_days:
        if day >= start:
            lanes.setdefault(LANES.get(system, "Other"), set()).add(place(day))
    firsts = (date(year, month, 1) for year in range(start.year, patient.as_of.year + 1) for month in (1, 7))
    months = [(place(day), f"{day:%b %Y}") for day in firsts if 5 < place(day) < 95]
    return TimelineChart(stays, {name: sorted(lanes[name]) for name in sorted(lanes)}, months)
