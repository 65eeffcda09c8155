"""The report's tables. One that would be empty is left out, and the page says why."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from readmit.metrics.intervals import Draws, Estimate
from readmit.report import words
from readmit.report.answers import fault, too_few
from readmit.report.page import Cell, Table, population_table
from readmit.report.words import Terms
from readmit.study.describe import SMALLEST_COUNT
from readmit.study.drift import Period, Shift
from readmit.study.evidence import Check, Evidence
from readmit.study.review import Review
from readmit.study.training import LACE, NO_WEATHER, SIMPLE, WITH_WEATHER

METRICS = {
    "concordance": "Concordance",
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "brier": "Brier",
    "ibs": "IBS",
    "calibration_slope": "Calibration slope",
    "observed_expected": "Observed / expected",
}
CHECKED = [METRICS[name] for name in Check._fields[2:]]


def tables(review: Review, terms: Terms) -> dict[str, Table]:
    e, data = review.evidence, review.evidence.data
    shown = [
        name
        for name in e.scores
        if name not in (WITH_WEATHER, NO_WEATHER) and not (name == LACE and "lace" in e.models)
    ]
    found = {
        "models": Table(
            ["Model", *METRICS.values()],
            [[_model(name), *_scores(e.scores[name], METRICS)] for name in shown],
            e.chosen,
        ),
        "differences": _differences(e),
        "weather": Table(
            ["With weather vs without", "Concordance", "AUROC", "Brier"],
            [
                [
                    e.chosen,
                    *(
                        Cell.of(e.difference(WITH_WEATHER, NO_WEATHER, m), 4, "+")
                        for m in ("concordance", "auroc", "brier")
                    ),
                ]
            ]
            if NO_WEATHER in e.scores
            else [],
        ),
        "late-coding": Table(
            ["Model", *(f"{title}, {when}" for title in CHECKED for when in ("coded", "not yet"))],
            [
                [
                    name,
                    *(
                        cell
                        for metric in Check._fields[2:]
                        for each in (e.scores[name], early)
                        for cell in _scores(each, [metric])
                    ),
                ]
                for name, early in e.uncoded.items()
                if name != "km"
            ],
            e.chosen,
        ),
        "horizons": Table([terms.day, terms.events.capitalize(), *CHECKED], _by_day(e)),
        "calls": Table(
            ["Ranked by", "Top", f"Share of {terms.events} found", f"{terms.calls.capitalize()} for each"],
            [
                [name, f"{calls.share:.0%}", _percent(calls.found), Cell.of(calls.each, 1)]
                for name, options in e.calls.items()
                for calls in options
            ],
            e.chosen,
        ),
        "subgroups": Table(
            ["Group", terms.rows.capitalize(), terms.events.capitalize(), *CHECKED, "Flagged"],
            list(_subgroups(review, terms)),
        ),
        "flow": _flow(review),
        "table-1": population_table(review.sizes, review.population),
        "missing": Table(
            ["Feature", "Blank in"],
            [
                [words.feature(name), _share(blank, len(data.X))]
                for name, blank in sorted(review.blanks.items(), key=lambda each: -each[1])
            ],
        ),
    }
    if isinstance(review.later, tuple):
        cutoff, later = review.later
        row = [f"Discharged after {cutoff}", words.count(later.rows), words.count(later.cases), *_checked(later)]
        found["later"] = Table(["Tested on", "Discharges", "Readmissions", *CHECKED], [row])
    if drift := review.drift:
        found["periods"] = _periods(drift.periods)
        found["shifted-inputs"] = _shifts("Input", drift.inputs)
        found["shifted-codes"] = _shifts("Code in the year before", drift.codes)
    return {name: table for name, table in found.items() if table.rows}


def _model(name: str) -> Cell:
    return Cell(name, {LACE: "The LACE index", SIMPLE: "Cox regression"}.get(name) or words.model(name))


def _scores(scores: dict[str, Draws], metrics: Iterable[str]) -> list[Cell]:
    return [
        Cell.of(scores[m].estimate(), 2 if m in Check._fields[3:] else 3) if m in scores else Cell(words.BLANK)
        for m in metrics
    ]


def _differences(e: Evidence) -> Table:
    others = [name for name in (LACE, SIMPLE) if name in e.scores]
    header = [
        f"{column} vs {other.lower().replace('lace', 'LACE')}" for other in others for column in ("AUROC", "p", "Brier")
    ]
    rows = [
        [
            name,
            *(
                cell
                for other in others
                for cell in (
                    Cell.of(e.difference(name, other), 3, "+"),
                    words.p(e.p(name, other)),
                    Cell.of(e.difference(name, other, "brier"), 4, "+"),
                )
            ),
        ]
        for name in e.models
        if others and name not in ("km", "lace")
    ]
    if len(e.tests[e.chosen]) == 1:  # The t-test needs folds.
        header, rows = (
            [title for i, title in enumerate(header) if i % 3 != 1],
            [[c for i, c in enumerate(row) if i % 3 != 2] for row in rows],
        )
    return Table(["Model", *header], rows, e.chosen)


def _by_day(e: Evidence) -> list[list[object]]:
    return [[f"{day:g}", words.count(found.cases), *_checked(found)] for day, found in e.by_day.items()]


def _checked(found: Check) -> list[Cell]:
    return [Cell.of(found.auroc), Cell.of(found.observed_expected, 2), Cell.of(found.calibration_slope, 2)]


def _subgroups(review: Review, terms: Terms) -> Iterator[list[object]]:
    overall = review.evidence.scores[review.evidence.chosen]["auroc"].value
    for column, members in groupby(review.subgroups, lambda group: group.column):
        groups = list(members)
        sizes, cases = (words.counts([getattr(group.check, name) for group in groups]) for name in ("rows", "cases"))
        for group, size, events in zip(groups, sizes, cases, strict=True):
            few = f"too few {terms.events} to judge" if too_few(group) else ""
            name = Cell(words.feature(f"{column}: {group.level}"), fault(group, overall) or few)
            figures = _checked(group.check) if group.check.cases >= SMALLEST_COUNT else [Cell(words.BLANK)] * 3
            flagged = group.flagged.value * group.check.rows
            yield [
                name,
                size,
                events,
                *figures,
                _percent(group.flagged) if flagged >= SMALLEST_COUNT else "few or none",
            ]


def _flow(review: Review) -> Table:
    *steps, last = review.evidence.data.attrition
    numbers = words.counts([step.removed or step.left for step in steps])
    rows = [
        [f"Less: {step.text[0].lower()}{step.text[1:]}" if step.removed else step.text, n]
        for step, n in zip(steps, numbers, strict=True)
    ]
    return Table(["Step", "Count"], [*rows, [last.text, words.count(last.left)]], last.text)


def _periods(periods: Sequence[Period]) -> Table:
    shown, sizes = shown_periods(periods), words.counts([period.rows for period in periods])
    rows = [
        [
            Cell(p.name, "follow-up still short" * p.short),
            size,
            *([f"{p.observed:,}", f"{p.expected:,.1f}", Cell.of(p.ratio, 2)] if p in shown else ["withheld", "", ""]),
        ]
        for p, size in zip(periods, sizes, strict=True)
    ]
    return Table(["Discharged", "Discharges", "Observed", "Expected", "Observed / expected"], rows)


def shown_periods(periods: Sequence[Period]) -> list[Period]:
    """Those with 11 events or more. A lone hidden one would follow from the total, so it takes another along."""
    shown = [period for period in periods if period.observed >= SMALLEST_COUNT]
    if shown and sum(0 < period.observed < SMALLEST_COUNT for period in periods) == 1:
        shown.remove(min(shown, key=lambda period: period.observed))
    return shown


def _shifts(title: str, shifts: Sequence[Shift]) -> Table:
    def value(number: float | None, shift: Shift) -> str:
        if number is None:
            return "nearly all" if shift.size > 0 and shift.then > 0.1 else f"under {SMALLEST_COUNT} rows"
        return words.percent(number) if shift.share else words.figures(number)

    rows = [[words.feature(s.name), value(s.then, s), value(s.now, s), words.fixed(s.size, 2, "+")] for s in shifts]
    return Table([title, "In training", "Now", "Shift, in standard deviations"], rows)


def _percent(estimate: Estimate) -> Cell:
    return Cell(
        words.percent(estimate.value, 0), f"{words.percent(estimate.low, 0)} to {words.percent(estimate.high, 0)}"
    )


def _share(count: int, of: int) -> str:
    return (
        f"under {SMALLEST_COUNT} rows"
        if count < SMALLEST_COUNT
        else f"{count / of:.1%}"
        if of - count >= SMALLEST_COUNT
        else "nearly all"
    )
