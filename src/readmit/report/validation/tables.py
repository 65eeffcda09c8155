"""The tables of the report's appendix. One that would be empty is left out, and the page says why."""

import math
from collections.abc import Mapping, Sequence

from readmit.core.privacy import Published
from readmit.evaluation import margins
from readmit.evaluation.assessment import Assessment
from readmit.evaluation.comparisons import DayAtHome
from readmit.evaluation.drift import Period, Shift
from readmit.evaluation.evidence import CHECKED, POOLED, Check, Estimates, Evidence
from readmit.evaluation.margins import Margin, Verdict
from readmit.evaluation.review import Later, Review, Weather
from readmit.evaluation.subgroups import Subgroup
from readmit.evaluation.validation import AGAINST
from readmit.metrics.intervals import UNKNOWN, Estimate
from readmit.report import words
from readmit.report.cells import Cell, Table, flow_table, population_table
from readmit.report.validation.terms import Terms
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
BASELINES = {SIMPLE: "Cox regression", HOSPITAL: "The HOSPITAL score", AGAINST: "As it was saved"}
AT_A_SITE: dict[Verdict, str] = {"good": "it works", "bad": "it is off", "unknown": "not yet known"}


def tables(review: Review, found: Assessment, terms: Terms) -> dict[str, Table]:
    evidence = review.evidence
    all_tables = {
        "models": _models(evidence, terms, has_times=not review.about.yes_no),
        "differences": _differences(evidence, terms),
        "sites": _sites(review.sites, found.sites),
        "late-coding": _late_coding(evidence),
        "horizons": _horizons(evidence, terms),
        "calls": _calls(review, terms),
        "daily": _daily(review.daily),
        "subgroups": _subgroups(review.subgroups, terms),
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


def margins_table() -> Table:
    def of_a_ratio(margin: Margin) -> list[str]:
        return [f"outside {each:.2f} to {1 / each:.2f}" for each in margin]

    def of_a_score(margin: Margin) -> list[str]:
        return [f"under {words.fixed(each, 2)}" for each in margin]

    rows = [
        ["Ranking: the AUROC or concordance", *of_a_score(margins.USEFUL_RANKING)],
        ["Better than another score: the gain in AUROC", *of_a_score(margins.BETTER_RANKING)],
        ["Observed / expected", *of_a_ratio(margins.LEVEL)],
        ["Calibration slope", *of_a_ratio(margins.SLOPE)],
        ["A later period's AUROC, less the whole's", *of_a_score(margins.LATER_RANKING)],
        ["A group's observed / expected against the rest, or a new site's", *of_a_ratio(margins.GROUP_LEVEL)],
        ["A group's AUROC, less the rest's", *of_a_score(margins.GROUP_RANKING)],
    ]
    return Table(["Figure", "It matters", "It is serious"], rows)


def compared(evidence: Evidence) -> list[str]:
    """The models and the baselines, with LACE only once."""
    return [name for name in evidence.scores if not (name == LACE and "lace" in evidence.models)]


def _models(evidence: Evidence, terms: Terms, has_times: bool) -> Table:
    def about(name: str) -> str:
        if name in (LACE, "lace"):
            return f"The {terms.lace} index"
        return BASELINES.get(name) or words.model(name)

    shown = {metric: title for metric, title in METRICS.items() if has_times or metric not in OVER_TIME}
    rows = [
        [Cell(terms.name(name), about(name)), *(_score(evidence.scores[name], metric) for metric in shown)]
        for name in compared(evidence)
    ]
    return Table(["Model", *shown.values()], rows, evidence.chosen)


def _score(scores: Estimates, metric: str) -> Cell:
    return Cell.of(scores.get(metric, UNKNOWN), 2 if metric in POOLED else 3)


def _differences(evidence: Evidence, terms: Terms) -> Table:
    """The models that were not chosen, each against each baseline."""
    baselines = [name for name in evidence.scores if name not in evidence.models]
    models = [name for name in evidence.models if baselines and name not in (evidence.chosen, "km", "lace")]
    rows = [
        [Cell(model), *(Cell.of(evidence.differences[model, baseline].auroc, 3, "+") for baseline in baselines)]
        for model in models
    ]
    return Table(["Model", *(f"AUROC vs {terms.name(name)}" for name in baselines)], rows)


def _sites(checks: Mapping[str, Check | None], verdicts: Mapping[str, Verdict]) -> Table:
    unknown = [Cell.of(UNKNOWN)] * len(CHECKED)
    rows = [
        [Cell(site, AT_A_SITE[verdicts[site]]), *(_checked(check) if check else unknown)]
        for site, check in checks.items()
    ]
    return Table(["Left out, and tested on", *CHECKED_TITLES], rows)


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
    return Table([terms.day, terms.events.capitalize(), *CHECKED_TITLES], rows, is_compact=True)


def _later(later: Later) -> Table:
    counts = Cell.of_count(later.check.rows), Cell.of_count(later.check.cases)
    row = [Cell(f"After {later.cutoff.day} {later.cutoff:%B %Y}"), *counts, *_checked(later.check)]
    return Table(["Tested on", "Discharges", "Readmissions", *CHECKED_TITLES], [row])


def _checked(check: Check) -> list[Cell]:
    return [Cell.of(check.auroc), Cell.of(check.observed_expected, 2), Cell.of(check.calibration_slope, 2)]


def _calls(review: Review, terms: Terms) -> Table:
    rows = [
        [
            Cell(terms.name(name)),
            Cell.of_number(calls.share, f"{100 * calls.share:.2g}%"),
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


def _subgroups(groups: Sequence[Subgroup], terms: Terms) -> Table:
    def verdict(group: Subgroup) -> str:
        if group.risks.verdict == "bad":
            return f"{'more' if group.risks.is_above else 'fewer'} {terms.events} than the rest"
        return {"good": "like the rest", "bad": "ranked less well", "unknown": "not yet known"}[group.verdict]

    rows = [
        [
            Cell(group.name, verdict(group)),
            *map(Cell.of_count, (group.check.rows, group.check.cases)),
            *_checked(group.check),
            Cell.of(group.risks.figure, 2),
        ]
        for group in groups
    ]
    return Table(
        ["Group", terms.rows.capitalize(), terms.events.capitalize(), *CHECKED_TITLES, "Against the rest"], rows
    )


def _drivers(drivers: Sequence[Driver]) -> Table:
    rows = [[Cell(each.words), Cell(each.direction or ""), Cell.of(driver_weight(each), 4)] for each in drivers]
    return Table(["Input", "Direction", "Mean change in risk"], rows)


def driver_weight(driver: Driver) -> Estimate:
    return Estimate(driver.weight, *(math.nan if end is None else end for end in (driver.low, driver.high)))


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
    return Table(["Discharged", "Discharges", "Observed", "Expected", "Observed / expected"], rows, is_compact=True)


def _shifts(title: str, shifts: Sequence[Shift]) -> Table:
    def value(number: float, shift: Shift) -> Cell:
        if math.isnan(number):
            return Cell.of_number(number, "rare, or nearly all" if shift.is_share else "withheld")
        if shift.is_share:
            return _share(number)
        return Cell.of_number(number, words.figures(number), words.places_for(number))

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
