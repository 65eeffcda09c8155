"""Everything that a report shows, for a run or for a saved model on new data.

A `Review` holds no rows, and each of its figures has passed `core.privacy`. The report is given nothing else.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

import numpy as np

from readmit.core import privacy
from readmit.core.privacy import Count, Published
from readmit.evaluation.acting import Acting, Capacity, acting
from readmit.evaluation.comparisons import Comparison, comparisons
from readmit.evaluation.daily import DayAtHome, by_days_at_home
from readmit.evaluation.describe import (
    Definition,
    FlowStep,
    Incidence,
    Population,
    RiskGroup,
    blank_shares,
    describe,
    flow,
    incidences,
    risk_groups,
)
from readmit.evaluation.drift import Drift, drift
from readmit.evaluation.evidence import (
    Check,
    Difference,
    Evidence,
    Tests,
    check,
    difference,
    gather,
    pooled_risks,
    resampled_scores,
)
from readmit.evaluation.subgroups import Subgroup, subgroups
from readmit.features.blocks.lace import missing_parts
from readmit.features.inputs import Rows
from readmit.metrics.intervals import Estimate
from readmit.metrics.population import status
from readmit.scoring.drivers import Driver
from readmit.scoring.saved import SavedModel
from readmit.scoring.score import Scores
from readmit.training.daily import DailyPredictions
from readmit.training.dataset import Dataset
from readmit.training.folds import HeldOutPredictions
from readmit.training.later import LaterPeriod, cutoff_of
from readmit.training.leaks import Finding
from readmit.training.train import FOUR_VARIABLES, Trained, WeatherTest

MOST_DESCRIBED = 24
AGAINST = "against"
"""The name of the model in use, beside one that might replace it."""


@dataclass(frozen=True)
class About:
    """The data and the settings, as far as a report speaks of them.

    Attributes:
        lace_lacks: The parts of the LACE index that these records could not give.
        simple_inputs: The labels of what the simple baseline was given.
        weather_month: Whether the weather is that of the admission's month, and so partly from after the discharge.
        yes_no: For an outcome without a time, its column and the value that means an event.
    """

    from_records: bool
    simulated: bool
    horizon: float
    rows: int
    patients: int
    period: tuple[date, date] | None
    end: date | None
    definition: Definition
    better_horizon: float | None
    reads_codes: bool
    is_updated: bool
    weather_month: bool
    lace_lacks: list[str]
    simple_inputs: list[str]
    ignored: list[str]
    notes: list[str]
    yes_no: tuple[str, str] | None

    @property
    def ranking(self) -> str:
        """The measure of how well a model puts the rows in order."""
        return "auroc" if self.yes_no or self.from_records else "concordance"


class Later(NamedTuple):
    cutoff: date
    check: Check


class Weather(NamedTuple):
    """What the weather adds to the scores of `model`."""

    model: str
    gain: Difference


@dataclass(frozen=True)
class Review:
    """A run has `findings`, and `sites` if it was asked to leave each out in turn. A validation has `drift`.

    `later` is the reason where there is no test on a later period. `daily` is empty for a model that does not read the
    days at home. `in_use` is the same review of the model that this one might replace.
    """

    about: About
    evidence: Evidence
    acting: Acting
    incidence: dict[int, Incidence]
    risk_groups: list[RiskGroup]
    subgroups: list[Subgroup]
    drivers: Sequence[Driver]
    flow: list[FlowStep]
    population: Population
    blanks: dict[str, float | str]
    capacity: Capacity
    comparisons: list[Comparison]
    findings: Sequence[Finding] = ()
    weather: Weather | None = None
    later: Later | str = ""
    drift: Drift | None = None
    daily: Sequence[DayAtHome] = ()
    sites: dict[str, Check | None] = field(default_factory=dict)
    in_use: "Review | None" = None

    @property
    def ranking(self) -> Estimate:
        return self.evidence.scores[self.evidence.chosen][self.about.ranking]

    @property
    def ranked_events(self) -> Published:
        """Those that the measure of ranking rests on."""
        return self.evidence.events if self.about.ranking == "concordance" else self.evidence.overall.cases


def review_run(data: Dataset, trained: Trained, saved: SavedModel, findings: Sequence[Finding]) -> Review:
    review = _review(data, trained.tests, trained.baseline_tests, saved)
    return replace(
        review,
        findings=findings,
        daily=by_days_at_home(trained.daily, saved.horizon, review.capacity.share) if trained.daily else (),
        sites={site: _checked(test, data) if test else None for site, test in trained.sites.items()},
        weather=trained.weather and _weather(trained.weather, data),
        later=trained.later if isinstance(trained.later, str) else _later(trained.later, data),
    )


def review_validation(
    data: Dataset,
    scores: Scores,
    test: HeldOutPredictions,
    baselines: Tests,
    recalibrated: bool,
    in_use: SavedModel | None,
) -> Review:
    saved = scores.saved
    review = _review(data, {saved.name: [test]}, baselines, saved)
    daily = saved.model.news and DailyPredictions.of(saved.model, Rows(scores.features.for_models(), data.outcome))
    shifts, theirs = drift(data, scores, recalibrated, in_use), None
    if in_use:
        simple = {name: tests for name, tests in baselines.items() if name != AGAINST}
        theirs = _review(data, {AGAINST: baselines[AGAINST]}, simple, replace(saved, name=AGAINST))
        theirs = replace(theirs, drift=shifts, later=_latest_discharges(baselines[AGAINST][0], data))
    return replace(
        review,
        drift=shifts,
        in_use=theirs,
        # Counts by the season of admission could be taken from those by the month of discharge.
        population=_population(replace(data, X=data.X.drop(data.X.weather_columns)), saved.drivers),
        daily=by_days_at_home(daily, saved.horizon, review.capacity.share) if daily else (),
        later=_latest_discharges(test, data),
    )


def _review(data: Dataset, models: Tests, baselines: Tests, saved: SavedModel) -> Review:
    horizon, outcome, patient = data.study.run.horizon, data.outcome, data.X.patient
    evidence, risks = gather(data, models, baselines, saved.name), pooled_risks(models[saved.name])
    capacity = Capacity.of(data)
    others = {name: pooled_risks(tests)[horizon] for name, tests in baselines.items()}
    until = max(730, 2 * horizon) if data.from_records else np.inf
    return Review(
        _about(data, saved),
        evidence,
        acting(outcome, {saved.name: risks[horizon], **others}, horizon, patient, evidence.rate.value, capacity.share),
        {} if data.is_yes_no else incidences(outcome, patient, until),
        [] if data.is_yes_no else risk_groups(outcome, risks, horizon, patient),
        subgroups(data, risks[horizon], capacity.share),
        saved.drivers,
        flow(data.attrition),
        _population(data, saved.drivers),
        blank_shares(data.X),
        capacity,
        comparisons(data, models[saved.name], baselines, capacity.share),
    )


def _about(data: Dataset, saved: SavedModel) -> About:
    spec, columns, table = data.X.spec, data.X.table.columns, data.study.table
    return About(
        data.from_records,
        data.study.simulated,
        data.study.run.horizon,
        len(data.X),
        data.patients,
        data.period,
        data.end,
        Definition.of(data.study.cohort, data.origin),
        data.better_horizon,
        saved.model.reads_codes,
        saved.is_daily,
        weather_month=bool(data.X.weather_columns) and spec.definitions.weather_window == "month",
        lace_lacks=missing_parts(data.X) if data.from_records and "lace" in columns else [],
        simple_inputs=[spec.label(name).lower() for name in FOUR_VARIABLES if name in columns],
        ignored=data.study.features.ignore,
        notes=[note.text for note in data.log.notes],
        yes_no=(table.event, table.positive) if table.positive else None,
    )


def _population(data: Dataset, drivers: Sequence[Driver]) -> Population:
    """The standard features first, then the user's own and the tests' latest results, by their weight in the model."""
    weight = {driver.name: driver.weight for driver in drivers}
    features = [each for each in data.X.features if each.block != "measurements" or each.sources == ("measurements",)]
    features.sort(key=lambda each: (1, -weight.get(each.name, 0)) if each.block in ("own", "measurements") else (0, 0))
    inputs = replace(data.X, table=data.X.table.select(feature.name for feature in features[:MOST_DESCRIBED]))
    case, known = status(data.outcome, data.study.run.horizon)
    titles = ("Readmitted", "Not readmitted") if data.from_records else ("Event", "No event")
    return describe(inputs, dict(zip(titles, (case, ~case & (known != 0)), strict=True)))


def _weather(test: WeatherTest, data: Dataset) -> Weather:
    draws = [
        resampled_scores(each, data.outcome, data.X.patient, Difference._fields)
        for each in (test.with_weather, test.without)
    ]
    return Weather(test.model, difference(*draws))


def _later(later: LaterPeriod, data: Dataset) -> Later:
    return Later(later.cutoff, _checked(later.test, data))


def _checked(test: HeldOutPredictions, data: Dataset) -> Check:
    return check(test.outcome, test.risks[test.horizon], test.horizon, data.X.patient[test.rows])


def _latest_discharges(test: HeldOutPredictions, data: Dataset) -> Later | str:
    """A validation's later period. Its counts are rounded, as those by month could be taken from them."""
    if data.end is None:
        return "The data has no real dates, so it cannot be split by period."
    cutoff, patient = cutoff_of(data), data.X.patient
    is_later = (data.who["discharge"] > cutoff).to_numpy()
    case = status(data.outcome, test.horizon).case
    if not all(privacy.is_group(patient[case & rows]) for rows in (is_later, ~is_later)):
        return "There are too few readmissions to look at the latest discharges alone."
    checked = check(data.outcome.take(is_later), test.risks[test.horizon][is_later], test.horizon, patient[is_later])
    rows, cases = privacy.publish([Count.of(patient[is_later]), Count.of(patient[is_later & case])], rounded=True)
    return Later(cutoff, checked._replace(rows=rows, cases=cases))
