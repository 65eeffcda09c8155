"""The report's figures. One that the data cannot support is left out, and the page says why."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from readmit.core.arrays import DIED, PLANNED, READMITTED
from readmit.evaluation.describe import RiskGroup
from readmit.evaluation.drift import Period
from readmit.evaluation.evidence import Point
from readmit.evaluation.review import Review
from readmit.evaluation.validation import AGAINST
from readmit.report import charts
from readmit.report.charts import AMBER, GREY, INK, MUTED, RED, TEAL, as_percent, canvas, styled, whiskers
from readmit.report.validation.tables import METRICS, MOST_DRIVERS, compared, driver_weight
from readmit.report.validation.terms import Terms
from readmit.report.words import shortened
from readmit.scoring.drivers import Direction, Driver
from readmit.training.train import HOSPITAL, LACE, SIMPLE

DIRECTIONS: dict[Direction | None, tuple[str, str]] = {
    "raises": (RED, "Having it, or more of it, raises the risk"),
    "lowers": (TEAL, "Lowers the risk"),
    "mixed": (GREY, "Depends on the value"),
    None: (GREY, "Direction not saved with this model"),
}


def figures(review: Review, terms: Terms) -> dict[str, Figure]:
    evidence, measure = review.evidence, review.about.ranking
    points = evidence.calibration[review.about.horizon]
    ranking = {terms.name(name): evidence.scores[name][measure] for name in compared(evidence)}
    drawn = {}
    if review.risk_groups:
        drawn["risk-groups"] = _risk_groups(review.risk_groups, terms)
    if points:
        drawn["percentages"] = _percentages(points)
    if review.incidence:
        drawn["incidence"] = _incidence(review, terms)
    if len(ranking) > 1 and not np.isnan(ranking[evidence.chosen].value):
        drawn["models"] = charts.forest(ranking, f"{METRICS[measure]} (0.5 is chance)", evidence.chosen)
    if len(evidence.calibration) > 1 and any(evidence.calibration.values()):
        drawn["calibration"] = _calibration(evidence.calibration, terms)
    if review.acting.benefit:
        drawn["decision-curve"] = _decision_curve(review, terms)
    if review.drivers:
        drawn["drivers"] = _drivers(review.drivers[:MOST_DRIVERS])
    if review.drift and review.drift.periods:
        drawn["periods"] = _periods(review.drift.periods)
    return drawn


@styled
def _risk_groups(groups: Sequence[RiskGroup], terms: Terms) -> Figure:
    figure, ax = canvas(height=2.8)
    for group, colour in zip(reversed(groups), (RED, AMBER, TEAL), strict=True):
        ax.plot(*group.observed, color=colour, label=group.name)
        ax.plot(list(group.predicted), list(group.predicted.values()), "o", color=colour, mfc="white", markersize=4)
    ax.set(xlabel=terms.axis, ylabel=f"{terms.events.capitalize()} so far", xlim=(0, None), ylim=(0, None))
    as_percent(ax.yaxis)
    figure.legend(loc="outside upper center", ncols=3, handlelength=1, columnspacing=1.2)
    return figure


@styled
def _incidence(review: Review, terms: Terms) -> Figure:
    figure, ax = canvas()
    names = {READMITTED: ("Readmitted", TEAL), DIED: ("Died first", RED), PLANNED: ("Planned return", AMBER)}
    for cause, incidence in review.incidence.items():
        name, colour = names.get(cause, ("", MUTED))
        ax.plot(*incidence, color=colour, label=name if review.about.from_records else f"Event {cause}")
    ax.set(xlabel=terms.axis, ylabel=f"Share of {terms.rows}", xlim=(0, None), ylim=(0, None))
    as_percent(ax.yaxis)
    figure.legend(loc="outside upper center", ncols=3, handlelength=1)
    return figure


@styled
def _percentages(points: Sequence[Point]) -> Figure:
    figure, ax = canvas(height=2.8)
    _draw_calibration(ax, points)
    return figure


@styled
def _calibration(calibration: dict[float, list[Point]], terms: Terms) -> Figure:
    panels = {day: points for day, points in calibration.items() if points}
    figure = Figure((8.8, 2.9))
    for ax, (day, points) in zip(figure.subplots(1, max(3, len(panels))), panels.items(), strict=False):
        _draw_calibration(ax, points)
        ax.set_title(f"{terms.day} {day:g}")
    for ax in figure.axes[len(panels) :]:
        ax.set_axis_off()
    return figure


def _draw_calibration(ax: Axes, points: Sequence[Point]) -> None:
    observed, spread = whiskers([point.observed for point in points])
    predicted = [point.predicted for point in points]
    top = 1.08 * np.nanmax([*predicted, *(observed + spread[1]), 0.01])
    ax.plot([0, top], [0, top], color=MUTED, linestyle=":", linewidth=1)
    ax.errorbar(predicted, observed, yerr=spread, fmt="o", color=TEAL, markersize=4, linewidth=1.1)
    ax.set(xlabel="Predicted", ylabel="Observed", xlim=(0, top), ylim=(0, top))
    as_percent(ax.xaxis)
    as_percent(ax.yaxis)


@styled
def _decision_curve(review: Review, terms: Terms) -> Figure:
    figure, ax = canvas(4.4, 3.5)
    colours = {review.evidence.chosen: TEAL, LACE: AMBER, HOSPITAL: GREY, SIMPLE: RED, AGAINST: INK}
    rate = review.evidence.rate.value
    for name, benefit in review.acting.benefit.items():
        line, colour = "-" if name in colours else "--", colours.get(name, MUTED)
        shown = ~np.isnan(benefit)
        ax.plot(review.acting.thresholds[shown], 100 * benefit[shown], line, color=colour, label=terms.name(name))
    ax.axhline(0, color=MUTED, linestyle=":", linewidth=1)
    ax.set(xlabel="Risk at which to act", ylabel=f"Net {terms.events} found per 100", xlim=(0, None))
    ax.set_ylim(-10 * rate, 105 * rate)
    as_percent(ax.xaxis)
    figure.legend(loc="outside upper center", ncols=2, handlelength=1.5)
    return figure


@styled
def _drivers(drivers: Sequence[Driver]) -> Figure:
    figure, ax = canvas(8.8, 1.0 + 0.24 * len(drivers))
    names = [shortened(each.words) for each in drivers]
    weight, spread = whiskers([driver_weight(driver) for driver in drivers])
    colours = [DIRECTIONS[driver.direction][0] for driver in drivers]
    ax.barh(range(len(drivers)), 100 * weight, 0.65, color=colours)
    ax.errorbar(100 * weight, range(len(drivers)), xerr=100 * spread, fmt="none", color=INK, linewidth=1)
    ax.set_yticks(range(len(drivers)), names)
    ax.set(xlabel="Mean change in a patient's risk, in percentage points", ylim=(len(drivers) - 0.5, -0.5))
    shown = {driver.direction for driver in drivers}
    key = [Patch(color=colour, label=words) for direction, (colour, words) in DIRECTIONS.items() if direction in shown]
    figure.legend(handles=key, loc="outside upper center", ncols=3, handlelength=1)
    return figure


@styled
def _periods(periods: Sequence[Period]) -> Figure:
    figure, ax = canvas(8.8, 2.6)
    value, spread = whiskers([period.ratio for period in periods])
    ax.errorbar(range(len(periods)), value, spread, fmt="o", color=TEAL, markersize=4.5, linewidth=1.1)
    ax.axhline(1, color=MUTED, linestyle=":", linewidth=1)
    every = len(periods) // 11 + 1
    ax.set_xticks(range(0, len(periods), every), [period.name.replace(" to ", " to\n") for period in periods[::every]])
    ax.set(ylabel="Observed / expected", ylim=(0, None))
    return figure
