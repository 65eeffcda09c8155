"""The report's tables. One that would be empty is left out, and the page says why."""

import math
from collections.abc import Sequence

from readmit.core.privacy import Published
from readmit.evaluation import judgements
from readmit.evaluation.daily import DayAtHome
from readmit.evaluation.drift import Period, Shift
from readmit.evaluation.evidence import CHECKED, POOLED, Check, Estimates, Evidence
from readmit.evaluation.flow import FlowStep
from readmit.evaluation.review import AGAINST, Later, Review, Weather
from readmit.evaluation.rivals import Rival
from readmit.metrics.intervals import UNKNOWN, Estimate
from readmit.report import words
from readmit.report.cells import Cell, Table, population_table
from readmit.report.words import Terms
from readmit.scoring.drivers import Driver
from readmit.training.train import HOSPITAL, LACE, SIMPLE

METRICS = {
    "concordance": "Concordance",
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "brier": "Brier",
    "ibs": "IBS",
    "calibration_slope": "Calibration slope",
    "observed_expected": "Observed / expected",
}
OVER_TIME = ("concordance", "ibs")
CHECKED_TITLES = [METRICS[name] for name in CHECKED]
MOST_DRIVERS = 12


def tables(review: Review, terms: Terms) -> dict[str, Table]:
    evidence = review.evidence
    all_tables = {
        "models": _models(evidence, terms, has_times=not review.about.yes_no),
        "differences": _differences(evidence, terms),
        "compare": _rivals(review.rivals, terms),
        "late-coding": _late_coding(evidence),
        "horizons": _horizons(evidence, terms),
        "calls": _calls(review, terms),
        "daily": _daily(review.daily),
        "subgroups": _subgroups(review, terms),
        "drivers": _drivers(review.drivers[:MOST_DRIVERS]),
        "flow": flow_table(review.flow),
        "table-1": population_table(review.population),
        "missing": Table(["Feature", "Blank in"], [[label, _share(share)] for label, share in review.blanks.items()]),
    }
    if review.weather:
        all_tables["weather"] = _weather(review.weather)
    if isinstance(review.later, Later):
        all_tables["later"] = _later(review.later)
    if review.drift:
        all_tables["periods"] = _periods(review.drift.periods)
        all_tables["shifted-inputs"] = _shifts("Input", review.drift.inputs)
        all_tables["shifted-codes"] = _shifts("Code in the year before", review.drift.codes)
    return {name: table for name, table in all_tables.items() if table.rows}


def compared(evidence: Evidence) -> list[str]:
    """The models and the baselines, with LACE only once."""
    return [name for name in evidence.scores if not (name == LACE and "lace" in evidence.models)]


def _models(evidence: Evidence, terms: Terms, has_times: bool) -> Table:
    def about(name: str) -> str:
        if name in (LACE, "lace"):
            return f"The {terms.lace} index"
        return {SIMPLE: "Cox regression", HOSPITAL: "The HOSPITAL score", AGAINST: "The model in use"}.get(
            name
        ) or words.model(name)

    shown = {metric: title for metric, title in METRICS.items() if has_times or metric not in OVER_TIME}
    rows = [
        [Cell(name, about(name)), *(_score(evidence.scores[name], metric) for metric in shown)]
        for name in compared(evidence)
    ]
    return Table(["Model", *shown.values()], rows, evidence.chosen)


def _score(scores: Estimates, metric: str) -> Cell:
    return Cell.of(scores.get(metric, UNKNOWN), 2 if metric in POOLED else 3)


def _differences(evidence: Evidence, terms: Terms) -> Table:
    baselines = {
        name: title
        for name, title in (
            (AGAINST, "the model in use"),
            (LACE, terms.lace),
            (HOSPITAL, HOSPITAL),
            (SIMPLE, SIMPLE.lower()),
        )
        if name in evidence.scores
    }
    titles = ["AUROC", "p", "Brier"] if evidence.folds > 1 else ["AUROC", "Brier"]  # The t-test needs folds.

    def cells(model: str, baseline: str) -> list[Cell]:
        gain = evidence.differences[model, baseline]
        by_title = {
            "AUROC": Cell.of(gain.auroc, 3, "+"),
            "p": Cell.of_number(gain.p, words.p(gain.p), 4),
            "Brier": Cell.of(gain.brier, 4, "+"),
        }
        return [by_title[title] for title in titles]

    models = [name for name in evidence.models if baselines and name not in ("km", "lace")]
    rows = [[Cell(model), *(cell for baseline in baselines for cell in cells(model, baseline))] for model in models]
    return Table(
        ["Model", *(f"{title} vs {name}" for name in baselines.values() for title in titles)], rows, evidence.chosen
    )


def _rivals(rivals: Sequence[Rival], terms: Terms) -> Table:
    rows = [
        [
            Cell(rival.name, "its low values mark high risk" if rival.is_reversed else ""),
            Cell.of_count(rival.rows),
            *map(Cell.of, (rival.auroc, rival.ours)),
            Cell.of(rival.gain, 3, "+"),
            *map(Cell.of_share, (rival.found, rival.ours_found)),
        ]
        for rival in rivals
    ]
    header = ["Its AUROC", "Our AUROC", "Difference", "Found by it", "Found by ours"]
    return Table(["Score", terms.rows.capitalize(), *header], rows)


def _weather(weather: Weather) -> Table:
    gains = (weather.gain.concordance, weather.gain.auroc, weather.gain.brier)
    row = [Cell(weather.model), *(Cell.of(gain, 4, "+") for gain in gains)]
    return Table(["With weather vs without", "Concordance", "AUROC", "Brier"], [row])


def _late_coding(evidence: Evidence) -> Table:
    rows = [
        [Cell(name), *(_score(scores, metric) for metric in CHECKED for scores in (evidence.scores[name], uncoded))]
        for name, uncoded in evidence.uncoded.items()
        if name != "km"
    ]
    header = [f"{title}, {when}" for title in CHECKED_TITLES for when in ("coded", "not yet")]
    return Table(["Model", *header], rows, evidence.chosen)


def _horizons(evidence: Evidence, terms: Terms) -> Table:
    rows = [[Cell(f"{day:g}"), Cell.of_count(check.cases), *_checked(check)] for day, check in evidence.by_day.items()]
    return Table([terms.day, terms.events.capitalize(), *CHECKED_TITLES], rows)


def _later(later: Later) -> Table:
    counts = Cell.of_count(later.check.rows), Cell.of_count(later.check.cases)
    row = [Cell(f"Discharged after {later.cutoff}"), *counts, *_checked(later.check)]
    return Table(["Tested on", "Discharges", "Readmissions", *CHECKED_TITLES], [row])


def _checked(check: Check) -> list[Cell]:
    return [Cell.of(check.auroc), Cell.of(check.observed_expected, 2), Cell.of(check.calibration_slope, 2)]


def _calls(review: Review, terms: Terms) -> Table:
    rows = [
        [
            Cell(terms.name(name)),
            Cell.of_number(calls.share, f"{calls.share:.0%}"),
            Cell.of_share(calls.found),
            Cell.of(calls.each, 1),
        ]
        for name, options in review.acting.calls.items()
        for calls in options
    ]
    header = ["Ranked by", "Top", f"Share of {terms.events} found", f"{terms.calls.capitalize()} for each"]
    return Table(header, rows, review.evidence.chosen)


def _daily(days: Sequence[DayAtHome]) -> Table:
    rows = [
        [
            Cell(str(day.day)),
            Cell.of_count(day.rows),
            Cell.of(day.observed_expected, 2),
            *map(Cell.of, (day.auroc, day.frozen_auroc)),
            Cell.of(day.gain, 3, "+"),
            *(Cell.of(Estimate(*(100 * each for each in found)), 0) for found in (day.found, day.frozen_found)),
        ]
        for day in days
    ]
    header = ["Days at home", "Patients", METRICS["observed_expected"], "AUROC", "AUROC, frozen", "Gain"]
    return Table([*header, "Found per 100 calls", "Found, frozen"], rows)


def _subgroups(review: Review, terms: Terms) -> Table:
    rows = []
    for group in review.subgroups:
        too_few = "" if judgements.can_judge(group) else f"too few {terms.events} to judge"
        name = Cell(f"{group.column}: {group.level}", judgements.fault(group, review.evidence.overall) or too_few)
        counts = Cell.of_count(group.check.rows), Cell.of_count(group.check.cases)
        rows.append([name, *counts, *_checked(group.check), Cell.of_share(group.flagged)])
    return Table(["Group", terms.rows.capitalize(), terms.events.capitalize(), *CHECKED_TITLES, "Flagged"], rows)


def _drivers(drivers: Sequence[Driver]) -> Table:
    rows = [[Cell(each.words), Cell(each.direction or ""), Cell.of(driver_weight(each), 4)] for each in drivers]
    return Table(["Input", "Direction", "Mean change in risk"], rows)


def driver_weight(driver: Driver) -> Estimate:
    return Estimate(driver.weight, *(math.nan if end is None else end for end in (driver.low, driver.high)))


def flow_table(flow: Sequence[FlowStep]) -> Table:
    def text(words: str, is_removal: bool) -> str:
        return f"Less: {words[0].lower()}{words[1:]}" if is_removal else words

    rows = [[Cell(text(step.text, step.is_removal)), Cell.of_count(step.rows)] for step in flow]
    return Table(["Step", "Count"], rows, flow[-1].text)


def _periods(periods: Sequence[Period]) -> Table:
    rows = [
        [
            Cell(period.name, "follow-up still short" if period.short else ""),
            Cell.of_count(Published(period.rows)),
            Cell.of_count(Published(period.observed)),
            Cell.of_number(period.expected, f"{period.expected:,.1f}", 1),
            Cell.of(period.ratio, 2),
        ]
        for period in periods
    ]
    return Table(["Discharged", "Discharges", "Observed", "Expected", "Observed / expected"], rows)


def _shifts(title: str, shifts: Sequence[Shift]) -> Table:
    def value(number: float, shift: Shift) -> Cell:
        if math.isnan(number):
            return Cell.of_number(number, "rare, or nearly all" if shift.is_share else "withheld")
        return (
            _share(number)
            if shift.is_share
            else Cell.of_number(number, words.figures(number), words.places_for(number))
        )

    rows = [
        [
            Cell(shift.name),
            value(shift.then, shift),
            value(shift.now, shift),
            Cell.of_number(shift.size, words.fixed(shift.size, 2, "+"), 2),
        ]
        for shift in shifts
    ]
    return Table([title, "In training", "Now", "Shift, in standard deviations"], rows)


def _share(share: float | str) -> Cell:
    return Cell.of_number(math.nan, share) if isinstance(share, str) else Cell.of_number(share, words.percent(share))
