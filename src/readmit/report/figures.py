"""The report's figures. One that the data cannot support is left out, and the page says why."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from readmit.arrays import DIED, PLANNED, READMITTED
from readmit.report import charts
from readmit.report.charts import AMBER, MUTED, RED, TEAL, as_percent, canvas, styled, whiskers
from readmit.report.tables import shown_periods
from readmit.report.words import Terms
from readmit.study.drift import Period
from readmit.study.evidence import Evidence
from readmit.study.reasons import Driver
from readmit.study.review import Review
from readmit.study.training import LACE, SIMPLE

MOST_DRIVERS = 12


def figures(review: Review, terms: Terms) -> dict[str, Figure]:
    e = review.evidence
    concordance = {name: e.scores[name]["concordance"].estimate() for name in e.models}
    periods = shown_periods(review.drift.periods) if review.drift else []
    found = {
        "risk-groups": e.risk_groups and _risk_groups(e, terms),
        "incidence": review.incidence and _incidence(review, terms),
        "models": len(concordance) > 1
        and not np.isnan(concordance[e.chosen].value)
        and charts.forest(concordance, "Concordance (0.5 is chance)", e.chosen),
        "calibration": any(e.calibration.values()) and _calibration(e, terms),
        "decision-curve": e.benefit and _decision_curve(e, terms),
        "drivers": review.forecaster.drivers and _drivers(review.forecaster.drivers[:MOST_DRIVERS]),
        "periods": periods and _periods(periods),
    }
    return {name: figure for name, figure in found.items() if isinstance(figure, Figure)}


@styled
def _risk_groups(e: Evidence, terms: Terms) -> Figure:
    figure, ax = canvas()
    for group, colour in reversed(list(zip(e.risk_groups, (TEAL, AMBER, RED), strict=True))):
        ax.plot(group.days, group.observed, color=colour, label=group.name, drawstyle="steps-post")
        ax.plot(list(group.predicted), list(group.predicted.values()), "o", color=colour, mfc="white", markersize=4)
    ax.set(xlabel=terms.axis, ylabel=f"Share who {terms.had}", xlim=(0, None), ylim=(0, None))
    as_percent(ax.yaxis)
    figure.legend(loc="outside upper center", ncols=3, handlelength=1, columnspacing=1.2)
    return figure


@styled
def _incidence(review: Review, terms: Terms) -> Figure:
    figure, ax = canvas()
    names = {READMITTED: ("Readmitted", TEAL), DIED: ("Died first", RED), PLANNED: ("Planned return", AMBER)}
    for cause, risk in review.incidence.items():
        name, colour = names.get(cause, ("", MUTED))
        ax.plot(
            review.days,
            risk,
            color=colour,
            drawstyle="steps-post",
            label=name if review.evidence.data.from_records else f"Event {cause}",
        )
    ax.set(xlabel=terms.axis, ylabel=f"Share of {terms.rows}", xlim=(0, None), ylim=(0, None))
    as_percent(ax.yaxis)
    figure.legend(loc="outside upper center", ncols=3, handlelength=1)
    return figure


@styled
def _calibration(e: Evidence, terms: Terms) -> Figure:
    panels = {day: points for day, points in e.calibration.items() if points}
    figure = Figure((8.8, 2.9))
    for ax, (day, points) in zip(figure.subplots(1, max(3, len(panels))), panels.items(), strict=False):
        (observed, spread), predicted = whiskers([point.observed for point in points]), [p.predicted for p in points]
        top = 1.08 * np.nanmax([*predicted, *(observed + spread[1]), 0.01])
        ax.plot([0, top], [0, top], color=MUTED, linestyle=":", linewidth=1)
        ax.errorbar(predicted, observed, yerr=spread, fmt="o", color=TEAL, markersize=4, linewidth=1.1)
        ax.set(title=f"{terms.day} {day:g}", xlabel="Predicted", ylabel="Observed", xlim=(0, top), ylim=(0, top))
        as_percent(ax.xaxis)
        as_percent(ax.yaxis)
    for ax in figure.axes[len(panels) :]:
        ax.set_axis_off()
    return figure


@styled
def _decision_curve(e: Evidence, terms: Terms) -> Figure:
    figure, ax = canvas(4.4, 3.5)
    colours = {e.chosen: TEAL, LACE: AMBER, SIMPLE: RED}
    for name, benefit in e.benefit.items():
        label = name[:20]
        ax.plot(
            e.thresholds, 100 * benefit, "-" if name in colours else "--", color=colours.get(name, MUTED), label=label
        )
    ax.axhline(0, color=MUTED, linestyle=":", linewidth=1)
    ax.set(xlabel="Risk at which to act", ylabel=f"Net {terms.events} found per 100", xlim=(0, None))
    ax.set_ylim(-10 * e.rate.value, 105 * e.rate.value)
    as_percent(ax.xaxis)
    figure.legend(loc="outside upper center", ncols=2, handlelength=1.5)
    return figure


@styled
def _drivers(drivers: Sequence[Driver]) -> Figure:
    figure, ax = canvas(8.8, 0.7 + 0.24 * len(drivers))
    names = [words if len(words) <= 52 else f"{words[:40]}…{words[-10:]}" for words in (each.words for each in drivers)]
    ax.barh(range(len(drivers)), [100 * driver.weight for driver in drivers], 0.65, color=TEAL)
    ax.set_yticks(range(len(drivers)), names)
    ax.set(xlabel="Mean change in a patient's risk, in percentage points", ylim=(len(drivers) - 0.5, -0.5))
    return figure


@styled
def _periods(periods: Sequence[Period]) -> Figure:
    figure, ax = canvas(8.8, 2.6)
    value, spread = whiskers([period.ratio for period in periods])
    ax.errorbar(range(len(periods)), value, spread, fmt="o", color=TEAL, markersize=4.5, linewidth=1.1)
    ax.axhline(1, color=MUTED, linestyle=":", linewidth=1)
    every = len(periods) // 11 + 1
    ax.set_xticks(range(0, len(periods), every), [period.name for period in periods[::every]])
    ax.set(ylabel="Observed / expected", ylim=(0, None))
    return figure
