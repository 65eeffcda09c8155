"""The page of `readmit impact`. The managers' page in the server shares its tables of the funnel."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from readmit.core.privacy import SMALLEST_GROUP, Published
from readmit.evaluation.impact import Impact
from readmit.evaluation.programme.funnel import WEEK, Funnel, Line
from readmit.metrics.intervals import Estimate
from readmit.report import charts, words
from readmit.report.cells import Cell, Table
from readmit.report.page import write_page
from readmit.report.words import Headline

ARMS = {"listed": "Put on the list", "held_out": "Held out"}
LEAST_FOR_A_ROUNDED_SHARE = 50


def write_impact(impact: Impact, funnel: Funnel | None, folder: Path) -> None:
    risks = {ARMS[name]: arm.risk for name, arm in impact.arms.items()}
    calls = [[Cell(outcome), Cell.of_count(count)] for outcome, count in impact.calls.items()]
    tables = {"arms": _arms(impact), "calls": Table(["Outcome", "Calls"], calls)} | funnel_tables(funnel)
    figures = {} if math.isnan(impact.difference.value) else {"arms": _chart(risks, impact)}
    write_page(folder, "impact.html", tables, figures, impact=impact, funnel=funnel, verdict=verdict(impact))


def verdict(impact: Impact) -> Headline:
    if impact.trial is None:
        return Headline("No patients were held out, so this cannot say whether the calls help.", "unknown")
    opening = "Provisional: " if impact.is_provisional else ""
    if math.isnan(impact.difference.value):
        too_few = "There are too few readmissions, or too little follow-up, to compare the arms."
        return Headline(f"{opening}{too_few}", "unknown")
    points = Estimate(*(100 * each for each in impact.difference))
    by = f"{words.fixed(points.value, 1, '+')} points (95% interval {words.interval(points, 1, '+')})"
    tone = "unknown" if impact.is_provisional else impact.verdict
    figure = "Being on the list changed the risk of readmission by" if points.high < 0 else "The difference in risk is"
    return Headline(f"{opening}{_claim(impact)} {figure} {by}.", tone)


def _claim(impact: Impact) -> str:
    if impact.difference.low > 0:
        return "Those on the list came back more often."
    if impact.verdict == "bad":
        return "If the calls help, it is by under half of what was planned."
    if impact.difference.high >= 0:
        return "No effect of the calls has been shown."
    if not impact.calls_for_each_prevented.value > 0:
        return "The store shows no more calls to those on the list than to the others, so beware of chance."
    if impact.verdict == "unknown":
        return "The calls seem to help, though by less than was planned."
    return "The calls seem to help." if impact.is_provisional else "The calls help."


def _arms(impact: Impact) -> Table:
    def risk(estimate: Estimate) -> Cell:
        low, high = words.percent(estimate.low), words.percent(estimate.high)
        numbers = Cell.of(estimate, 4).numbers
        return Cell(words.percent(estimate.value), "" if math.isnan(estimate.low) else f"{low} to {high}", numbers)

    rows = [
        [
            Cell(ARMS[name] if impact.trial else "At the top of a list"),
            Cell.of_count(arm.patients),
            *(Cell.of_count(each, arm.patients) for each in (arm.called, arm.reached)),
            risk(arm.risk),
        ]
        for name, arm in impact.arms.items()
    ]
    return Table(["", "Patients", "Called", "Reached", f"Back within {impact.horizon:g} days"], rows)


@charts.styled
def _chart(risks: dict[str, Estimate], impact: Impact) -> Figure:
    label, held_out = f"Back within {impact.horizon:g} days", impact.arms["held_out"].risk.value
    figure = charts.forest(risks, label, ARMS["listed"], held_out)
    figure.axes[0].set_xlim(left=0)
    charts.as_percent(figure.axes[0].xaxis)
    return figure


def funnel_tables(funnel: Funnel | None) -> dict[str, Table]:
    """Return the total, and a table for each column that splits the discharges. The latest week comes first."""
    if funnel is None:
        return {}
    tables = {"programme": _funnel_table("", [funnel.total])}
    for number, (label, lines) in enumerate(funnel.by.items(), 1):
        if len(lines) > 1 or label == WEEK:
            tables[f"programme-{number}"] = _funnel_table(label, lines[::-1] if label == WEEK else lines)
    return tables


def _funnel_table(label: str, lines: list[Line]) -> Table:
    rows = [[Cell(line.name), *(_step_cell(line, step) for step in line.counts)] for line in lines]
    return Table([label, *lines[0].counts], rows)


def _step_cell(line: Line, step: str) -> Cell:
    count = line.counts[step]
    cell = Cell.of_count(count)
    if count.number is None:
        return Cell(f"under {SMALLEST_GROUP}", numbers=cell.numbers)
    share = "" if step in ("Discharged", "Eligible") else _share(count, line.counts["Eligible"])
    return Cell(cell.text, share, cell.numbers)


def _share(count: Published, eligible: Published) -> str:
    """Word a count as a share of the eligible, unless it is so small that its rounding would falsify that."""
    is_rounded = count.rounded or eligible.rounded
    if count.number is None or not eligible.number or (is_rounded and count.number < LEAST_FOR_A_ROUNDED_SHARE):
        return ""
    share = words.percent(min(count.number / eligible.number, 1), 0)
    return f"≈{share}" if is_rounded else share
