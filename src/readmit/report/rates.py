"""The page of `readmit rates`."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from readmit.core.privacy import SMALLEST_GROUP, Published
from readmit.evaluation.rates.review import Group, RatesReview
from readmit.report import words
from readmit.report.cells import Cell, Table
from readmit.report.charts import AMBER, GREY, INK, MUTED, RED, TEAL, as_percent, canvas, styled, whiskers
from readmit.report.page import write_page
from readmit.report.tables import flow_table

COLOURS = {"higher": RED, "lower": TEAL, None: GREY}
MOST_NAMED, MOST_LINES, MOST_LABELS, LONGEST_NAME = 40, 40, 8, 36


def write_rates(review: RatesReview, folder: Path) -> None:
    rated = [group for group in review.groups if not math.isnan(group.standardised.value)]
    ranked = sorted(rated, key=lambda group: -group.standardised.value)
    # Of smaller groups, only those with high rates have a count that may be shown, which would skew the picture.
    counted = [
        group
        for group in rated
        if group.readmissions is not None and group.expected_rate * (group.discharges or 0) >= SMALLEST_GROUP
    ]
    largest = sorted(review.groups, key=lambda group: (not group.differs, -(group.discharges or 0)))[:MOST_LINES]
    drawn = {
        "ranked": ranked and _ranked(ranked, review),
        "funnel": counted and _funnel(counted, review),
        "trend": len(review.trend) > 1 and _trend(review),
        "causes": review.causes and _causes(review),
    }
    tables = {
        "groups": _groups([each for each in review.groups if each in largest], review),
        "flow": flow_table(review.flow),
    }
    write_page(
        folder,
        "rates.html",
        tables,
        {name: figure for name, figure in drawn.items() if isinstance(figure, Figure)},
        review=review,
        rated=len(rated),
        sentences=[(group.differs, _sentence(group, review)) for group in ranked if group.differs],
    )


def _sentence(group: Group, review: RatesReview) -> str:
    rate, low, high = map(words.percent, group.standardised)
    sentence = (
        f"{group.name} has a {group.differs} rate than its patients would lead one to expect: {rate} ({low} to {high})"
    )
    sentence += f", against {words.percent(review.overall_rate)} overall."
    if group.readmissions is None or group.discharges is None:
        return sentence
    expected = group.expected_rate * group.discharges
    returns = f"{group.readmissions:,} came back, where {expected:,.0f} were expected"
    return f"{sentence} Of {group.discharges:,} discharges, {returns}."


def _groups(groups: list[Group], review: RatesReview) -> Table:
    def count(number: int | None) -> Cell:
        return Cell.of_number(math.nan, "withheld") if number is None else Cell.of_count(Published(number))

    def rate(share: float, detail: str = "") -> Cell:
        return Cell(words.percent(share), detail, {"": round(share, 4)})

    rows = [
        [
            Cell(group.name, f"{group.differs} than expected" if group.differs else ""),
            count(group.discharges),
            count(group.readmissions),
            rate(group.observed_rate),
            rate(group.expected_rate),
            rate(value, "" if math.isnan(value) else f"{words.percent(low)} to {words.percent(high)}"),
        ]
        for group in groups
        for value, low, high in [group.standardised]
    ]
    return Table([review.by, "Discharges", "Readmissions", "Observed", "Expected", "Standardised"], rows)


@styled
def _ranked(groups: list[Group], review: RatesReview) -> Figure:
    """Each group has a line with its name or, if there are too many for that, a thin upright stroke."""
    are_named = len(groups) <= MOST_NAMED
    figure, ax = canvas(8.8, 1.0 + 0.26 * len(groups) if are_named else 3.2)
    for differs, colour in COLOURS.items():
        places = [place for place, group in enumerate(groups, 1) if group.differs == differs]
        value, spread = whiskers([groups[place - 1].standardised for place in places])
        if are_named:
            ax.errorbar(value, places, xerr=spread, fmt="o", color=colour if differs else MUTED, markersize=5)
        else:
            ax.errorbar(
                places,
                value,
                spread,
                fmt="o",
                color=colour if differs else MUTED,
                ecolor=colour,
                markersize=1.5,
                linewidth=0.7,
            )
    if are_named:
        ax.axvline(review.overall_rate, color=INK, linestyle=":", linewidth=1)
        ax.set_yticks(range(1, len(groups) + 1), [group.name[:LONGEST_NAME] for group in groups])
        ax.set(xlabel="Standardised rate", ylim=(len(groups) + 0.5, 0.5))
    else:
        ax.axhline(review.overall_rate, color=INK, linestyle=":", linewidth=1)
        ax.set(xlabel="Rank, from the highest rate", ylabel="Standardised rate", xlim=(0, len(groups) + 1))
    as_percent(ax.xaxis if are_named else ax.yaxis)
    return figure


@styled
def _funnel(groups: list[Group], review: RatesReview) -> Figure:
    figure, ax = canvas(8.8, 3.4)
    overall = review.overall_rate
    sizes = np.array([group.discharges for group in groups], float)
    adjusted = np.array([overall * group.observed_rate / group.expected_rate for group in groups])
    grid = np.geomspace(0.8 * sizes.min(), 1.15 * sizes.max(), 100)
    for share, line in ((0.95, "--"), (0.998, "-")):
        margin = stats.norm.ppf((1 + share) / 2) * np.sqrt(overall * (1 - overall) / grid)
        ax.plot(grid, overall + margin, line, color=AMBER, linewidth=1, label=f"{100 * share:g}% of chance variation")
        ax.plot(grid, np.maximum(overall - margin, 0), line, color=AMBER, linewidth=1)
    ax.axhline(overall, color=INK, linestyle=":", linewidth=1)
    ax.scatter(
        sizes,
        adjusted,
        22,
        [COLOURS[group.differs] if group.differs else MUTED for group in groups],
        zorder=3,
        linewidths=0,
    )
    labelled = [i for i, group in enumerate(groups) if group.differs or len(groups) <= MOST_LABELS]
    for i in labelled if len(labelled) <= MOST_LABELS else ():
        ax.annotate(
            groups[i].name[:LONGEST_NAME],
            (sizes[i], adjusted[i]),
            (0, 5),
            textcoords="offset points",
            fontsize=8,
            ha="center",
        )
    ax.set(xlabel="Discharges", ylabel="Rate, adjusted for case mix")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    as_percent(ax.yaxis)
    figure.legend(loc="outside upper center", ncols=2)
    return figure


@styled
def _trend(review: RatesReview) -> Figure:
    figure, ax = canvas(8.8, 2.8)
    names, discharges, observed, expected = map(np.array, zip(*review.trend, strict=True))
    places, margin = np.arange(len(names)), 1.96 * np.sqrt(observed * (1 - observed) / discharges)
    ax.fill_between(places, observed - margin, observed + margin, color=TEAL, alpha=0.12, linewidth=0)
    ax.plot(places, observed, "o-", color=TEAL, markersize=3.5, label="Observed, with its 95% interval")
    ax.plot(places, expected, "--", color=MUTED, linewidth=1.2, label="Expected from the case mix")
    every = len(names) // 10 + 1
    ax.set_xticks(places[::every], [name.replace(" to ", " to\n") for name in names[::every]])
    ax.set(ylabel="Rate", ylim=(0, None))
    as_percent(ax.yaxis)
    figure.legend(loc="outside upper center", ncols=2)
    return figure


@styled
def _causes(review: RatesReview) -> Figure:
    causes = review.causes
    figure, ax = canvas(8.8, 0.7 + 0.26 * len(causes))
    shares = [(cause.returns.number or 0) / review.readmissions for cause in causes]
    bars = ax.barh(range(len(causes)), shares, 0.65, color=TEAL)
    ax.bar_label(bars, [Cell.of_count(cause.returns).text for cause in causes], padding=4, color=MUTED, fontsize=9)
    ax.set_yticks(range(len(causes)), [words.shortened(cause.words) for cause in causes])
    ax.set(xlabel="Share of returns", ylim=(len(causes) - 0.5, -0.5), xlim=(0, 1.1 * max(shares)))
    as_percent(ax.xaxis)
    return figure
