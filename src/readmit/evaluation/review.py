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
from readmit.evaluation.comparisons import Comparison, DayAtHome, by_days_at_home, comparisons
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
    is_summary_of_a_test,
    risk_groups,
)
from readmit.evaluation.drift import Drift, drift
from readmit.evaluation.evidence import (
    Check,
    Difference,
    Evidence,
    check,
    difference,
    gather,
    pooled_risks,
    resampled_scores,
)
from readmit.evaluation.subgroups import Subgroup, subgroups
from readmit.evaluation.validation import AGAINST, Validation
from readmit.features.blocks.lace import missing_parts
from readmit.features.inputs import Rows
from readmit.metrics.intervals import Estimate
from readmit.metrics.population import status
from readmit.scoring.drivers import Driver
from readmit.scoring.saved import SavedModel
from readmit.training.daily import DailyPredictions
from readmit.training.dataset import Dataset
from readmit.training.folds import HeldOutPredictions, Tests
from readmit.training.leaks import Finding
from readmit.training.splits import NO_REAL_DATES, cutoff_of
from readmit.training.train import FOUR_VARIABLES, Trained, WeatherTest

MOST_DESCRIBED = 24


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
    """The figures of one report.

    Attributes:
        findings: A run's suspected leaks, which the user has chosen to keep.
        later: The test on a later period, or the reason why there is none.
        drift: How the data differs from training's. Only a validation has it.
        daily: The test of the daily list. It is empty for a model that does not read the days at home.
        sites: The test of each site by a model that never saw it, if a run was asked for that.
        in_use: The same review of the model that this one might replace.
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
        """The events that the measure of ranking rests on."""
        return self.evidence.events if self.about.ranking == "concordance" else self.evidence.overall.cases


def review_run(data: Dataset, trained: Trained, saved: SavedModel, findings: Sequence[Finding]) -> Review:
    review = _review(data, trained.tests, trained.baseline_tests, saved)
    later = trained.later
    return replace(
        review,
        findings=findings,
        daily=by_days_at_home(trained.daily, saved.horizon, review.capacity.share) if trained.daily else (),
        sites={site: _checked(test, data) if test else None for site, test in trained.sites.items()},
        weather=_weather(trained.weather, data) if trained.weather else None,
        later=later if isinstance(later, str) else Later(cutoff_of(data), _checked(later, data)),
    )


def review_validation(validation: Validation, recalibrated: bool) -> Review:
    data, scores, saved = validation.data, validation.scores, validation.scores.saved
    review = _review(data, validation.tests, validation.compared_with, saved)
    shifts = drift(data, scores, recalibrated, validation.in_use)
    daily, in_use = [], None
    if saved.is_daily:
        predictions = DailyPredictions.of(saved.model, Rows(scores.features.for_models(), data.outcome))
        daily = by_days_at_home(predictions, saved.horizon, review.capacity.share)
    if validation.in_use:
        in_use = _review(data, validation.in_use_tests, validation.baseline_tests, replace(saved, name=AGAINST))
        in_use = replace(in_use, drift=shifts, later=_latest_discharges(validation.in_use_tests[AGAINST][0], data))
    # Counts by the season of admission could be taken from those by the month of discharge.
    without_seasons = replace(data, X=data.X.drop(data.X.weather_columns))
    return replace(
        review,
        drift=shifts,
        in_use=in_use,
        population=_population(without_seasons, saved.drivers),
        daily=daily,
        later=_latest_discharges(validation.tests[saved.name][0], data),
    )


def _review(data: Dataset, models: Tests, baselines: Tests, saved: SavedModel) -> Review:
    """The parts that a run's review and a validation's have in common."""
    horizon, outcome, patient = data.study.run.horizon, data.outcome, data.X.patient
    evidence = gather(data, models, baselines, saved.name)
    capacity = Capacity.of(data)
    risks = pooled_risks(models[saved.name])
    forecasts = {saved.name: risks[horizon]} | {name: pooled_risks(tests)[horizon] for name, tests in baselines.items()}
    last_day_drawn = max(730, 2 * horizon) if data.from_records else np.inf
    return Review(
        about=_about(data, saved),
        evidence=evidence,
        acting=acting(outcome, forecasts, horizon, patient, evidence.rate.value, capacity.share),
        incidence={} if data.is_yes_no else incidences(outcome, patient, last_day_drawn),
        risk_groups=[] if data.is_yes_no else risk_groups(outcome, risks, horizon, patient),
        subgroups=subgroups(data, risks[horizon], capacity.share),
        drivers=saved.drivers,
        flow=flow(data.attrition),
        population=_population(data, saved.drivers),
        blanks=blank_shares(data.X),
        capacity=capacity,
        comparisons=comparisons(data, models[saved.name], baselines, capacity.share),
    )


def _about(data: Dataset, saved: SavedModel) -> About:
    spec, columns, table = data.X.spec, data.X.table.columns, data.study.table
    return About(
        from_records=data.from_records,
        simulated=data.study.simulated,
        horizon=data.study.run.horizon,
        rows=len(data.X),
        patients=data.patients,
        period=data.period,
        end=data.end,
        definition=Definition.of(data.study.cohort, data.origin.schema),
        better_horizon=data.better_horizon,
        reads_codes=saved.model.reads_codes,
        is_updated=saved.is_daily,
        weather_month=bool(data.X.weather_columns) and spec.definitions.weather_window == "month",
        lace_lacks=missing_parts(data.X) if data.from_records and "lace" in columns else [],
        simple_inputs=[spec.label(name).lower() for name in FOUR_VARIABLES if name in columns],
        ignored=data.study.features.ignore,
        notes=[note.text for note in data.log.notes],
        yes_no=(table.event, table.positive) if table.positive else None,
    )


def _population(data: Dataset, drivers: Sequence[Driver]) -> Population:
    """Table 1: the standard features, then the user's own and the tests' latest results by their weight as drivers."""
    weight = {driver.name: driver.weight for driver in drivers}
    features = [each for each in data.X.features if not is_summary_of_a_test(each)]
    by_weight = [each for each in features if each.block in ("own", "measurements")]
    by_weight.sort(key=lambda each: -weight.get(each.name, 0))
    described = [*(each for each in features if each not in by_weight), *by_weight][:MOST_DESCRIBED]
    inputs = replace(data.X, table=data.X.table.select(feature.name for feature in described))
    case, weight_of_row = status(data.outcome, data.study.run.horizon)
    with_event, without = ("Readmitted", "Not readmitted") if data.from_records else ("Event", "No event")
    return describe(inputs, {with_event: case, without: ~case & (weight_of_row != 0)})


def _weather(test: WeatherTest, data: Dataset) -> Weather:
    draws = [
        resampled_scores(each, data.outcome, data.X.patient, Difference._fields)
        for each in (test.with_weather, test.without)
    ]
    return Weather(test.model, difference(*draws))


def _checked(test: HeldOutPredictions, data: Dataset) -> Check:
    return check(test.outcome, test.risks[test.horizon], test.horizon, data.X.patient[test.rows])


def _latest_discharges(test: HeldOutPredictions, data: Dataset) -> Later | str:
    """A validation's later period. Its counts are rounded, as those by month could be taken from them."""
    if data.end is None:
        return NO_REAL_DATES
    cutoff, patient = cutoff_of(data), data.X.patient
    is_later = (data.who["discharge"] > cutoff).to_numpy()
    case = data.outcome.cases(test.horizon)
    if not all(privacy.is_group(patient[case & rows]) for rows in (is_later, ~is_later)):
        return "There are too few readmissions to look at the latest discharges alone."
    checked = check(data.outcome.take(is_later), test.risks[test.horizon][is_later], test.horizon, patient[is_later])
    rows, cases = privacy.publish([Count.of(patient[is_later]), Count.of(patient[is_later & case])], rounded=True)
    return Later(cutoff, checked._replace(rows=rows, cases=cases))
