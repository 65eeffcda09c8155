"""The charts of `readmit rates`. A name is wrapped, and never cut."""

import math
import textwrap
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from readmit.evaluation.rates.discharges import Span
from readmit.evaluation.rates.review import Group, RatesReview
from readmit.evaluation.rates.verdicts import MATTERS
from readmit.report.cells import Cell
from readmit.report.charts import AMBER, INK, MUTED, RED, RULE, TEAL, as_percent, canvas, styled, whiskers

STYLES = {"higher": (RED, "^"), "lower": (TEAL, "v"), "like the rest": (MUTED, "o"), "not yet known": (AMBER, "D")}
WIDTH, LINE_HEIGHT, ROW_GAP, TALLEST = 8.0, 0.17, 0.1, 7.0
"""In inches. At this width, the text is over 8 points on A4, and the tallest chart fits on a page."""
LINE_LENGTH, MOST_TICKS, WIDEST_RATIO = 36, 8, 20
RATIO_LABEL = "Times the rate of the rest"


def ranked(groups: list[Group]) -> list[Figure]:
    """A row for each group, from the highest ratio down, in as many charts as it takes to fit on printed pages."""
    pages: list[list[Group]] = []
    for group in sorted(groups, key=lambda group: -group.ratio.value):
        if not pages or sum(_row_height(each.name) for each in (*pages[-1], group)) > TALLEST:
            pages.append([])
        pages[-1].append(group)
    return [_ranked_page(page, _limits(groups)) for page in pages]


@styled
def _ranked_page(groups: list[Group], limits: tuple[float, float]) -> Figure:
    figure, ax, places = _named_rows([group.name for group in groups], extra_height=0.95)
    for verdict, (colour, marker) in STYLES.items():
        if rows := [row for row, group in enumerate(groups) if group.verdict == verdict]:
            value, spread = whiskers([groups[row].ratio for row in rows])
            ax.errorbar(value, places[rows], xerr=spread, fmt=marker, color=colour, markersize=5, label=verdict)
    ax.axvspan(1 / MATTERS, MATTERS, color=RULE, alpha=0.6, linewidth=0, zorder=0)
    ax.axvline(1, color=INK, linestyle=":", linewidth=1)
    ax.set(xscale="log", xlim=limits, xlabel=RATIO_LABEL)
    _ratio_ticks(ax.xaxis, limits)
    figure.legend(loc="outside upper right", ncols=len(STYLES))
    return figure


@styled
def by_size(groups: list[Group]) -> Figure:
    """A dot for each group, where there are too many to name."""
    figure, ax = canvas(WIDTH, 3.4)
    for verdict, (colour, marker) in STYLES.items():
        if members := [group for group in groups if group.verdict == verdict]:
            sizes, ratios = [group.discharges or 0 for group in members], [group.ratio.value for group in members]
            ax.plot(sizes, ratios, marker, color=colour, markersize=4, label=verdict)
    _upright_ratios(figure, ax, groups)
    ax.set(xlabel="Discharges")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    return figure


@styled
def by_date(groups: list[Group], spans: dict[str, Span]) -> Figure:
    figure, ax = canvas(WIDTH, 3.2)
    for verdict, (colour, marker) in STYLES.items():
        if members := [group for group in groups if group.verdict == verdict]:
            value, spread = whiskers([group.ratio for group in members])
            days = dates.date2num([spans[group.name].middle for group in members])
            ax.errorbar(days, value, spread, fmt=marker, color=colour, markersize=4, linewidth=1, label=verdict)
    _upright_ratios(figure, ax, groups)
    _date_axis(ax, list(spans.values()))
    return figure


@styled
def trend(review: RatesReview) -> Figure:
    figure, ax = canvas(WIDTH, 2.8)
    spans, observed, expected = zip(*review.trend, strict=True)
    days = dates.date2num([span.middle for span in spans])
    ax.plot(days, observed, "o-", color=TEAL, markersize=3.5, label="Observed")
    ax.plot(days, expected, "_--", color=MUTED, linewidth=1.2, label="Expected from the case mix")
    ax.set(ylabel="Rate", ylim=(0, 1.15 * np.nanmax([observed, expected])))
    as_percent(ax.yaxis)
    _date_axis(ax, spans)
    figure.legend(loc="outside upper right", ncols=2)
    return figure


@styled
def causes(review: RatesReview) -> Figure:
    figure, ax, places = _named_rows([cause.words for cause in review.causes], extra_height=0.6)
    shares = [(cause.returns.number or 0) / review.readmissions for cause in review.causes]
    bars = ax.barh(places, shares, LINE_HEIGHT, color=TEAL)
    ax.bar_label(bars, [Cell.of_count(cause.returns).text for cause in review.causes], padding=4, color=MUTED)
    ax.set(xlabel="Share of returns", xlim=(0, 1.15 * max(shares)))
    as_percent(ax.xaxis)
    return figure


def _named_rows(names: list[str], extra_height: float) -> tuple[Figure, Axes, Any]:
    """A chart with a row for each name, as tall as the name needs, and the place of each row's middle."""
    heights = np.array([_row_height(name) for name in names])
    figure, ax = canvas(WIDTH, heights.sum() + extra_height)
    places = heights.cumsum() - heights / 2
    ax.set_yticks(places, [textwrap.fill(name, LINE_LENGTH) for name in names])
    ax.set(ylim=(heights.sum(), 0))
    return figure, ax, places


def _row_height(name: str) -> float:
    return LINE_HEIGHT * max(len(textwrap.wrap(name, LINE_LENGTH)), 1) + ROW_GAP


def _limits(groups: list[Group]) -> tuple[float, float]:
    """Wide enough for every ratio, and for every interval that is not absurdly wide."""
    values, lows, highs = np.array([group.ratio for group in groups]).T
    low = min(max(lows.min(), 1 / WIDEST_RATIO), values.min(), 0.75)
    high = max(min(highs.max(), WIDEST_RATIO), values.max(), 1.35)
    return low / 1.1, high * 1.1


def _upright_ratios(figure: Figure, ax: Axes, groups: list[Group]) -> None:
    ax.axhspan(1 / MATTERS, MATTERS, color=RULE, alpha=0.6, linewidth=0, zorder=0)
    ax.axhline(1, color=INK, linestyle=":", linewidth=1)
    ax.set(yscale="log", ylim=_limits(groups), ylabel=RATIO_LABEL)
    _ratio_ticks(ax.yaxis, _limits(groups))
    figure.legend(loc="outside upper right", ncols=len(STYLES))


def _ratio_ticks(axis: Any, limits: tuple[float, float]) -> None:
    is_narrow = limits[1] / limits[0] < 8
    ticks = (0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5) if is_narrow else (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20)
    axis.set_major_locator(ticker.FixedLocator(ticks))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter("{x:g}")


def _date_axis(ax: Axes, spans: Sequence[Span]) -> None:
    """Ticks come at the starts of months, a whole number of periods apart."""
    first, last = _month_number(spans[0].start), _month_number(spans[-1].end)
    shortest = min(_month_number(span.end) - _month_number(span.start) for span in spans)
    least_step = max((last - first) / MOST_TICKS, min(shortest, 12))
    step = next((months for months in (1, 3, 6) if months >= least_step), 12 * math.ceil(least_step / 12))
    ticks = [date(month // 12, month % 12 + 1, 1) for month in range(first, last + 1) if month % step == 0]
    ax.set_xticks(dates.date2num(ticks), [day.strftime("%b %Y") for day in ticks])
    ax.set(xlim=dates.date2num([spans[0].start, spans[-1].end]), xlabel="Date of discharge")


def _month_number(day: date) -> int:
    return 12 * day.year + day.month - 1
