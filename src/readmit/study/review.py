"""Everything that a report shows, for a run or for a saved model on new data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from readmit import metrics
from readmit.arrays import Array
from readmit.metrics.population import status
from readmit.study.audit import Finding
from readmit.study.dataset import Dataset
from readmit.study.describe import SMALLEST_COUNT, Line, describe
from readmit.study.drift import Period, Shift, by_period, shifted_codes, shifted_inputs
from readmit.study.evidence import Check, Evidence, check, gather, pooled_risks
from readmit.study.forecaster import Forecaster
from readmit.study.subgroups import Subgroup, subgroups
from readmit.study.training import LACE, SIMPLE, Trained
from readmit.study.trials import Test

MOST_DESCRIBED = 24


@dataclass(frozen=True)
class Drift:
    overlaps: bool
    periods: list[Period]
    inputs: list[Shift]
    codes: list[Shift]
    recalibrated: bool


@dataclass(frozen=True)
class Review:
    """A run has `later` (a cut-off with its check, or why there is none); a validation has `drift`."""

    evidence: Evidence
    forecaster: Forecaster
    findings: Sequence[Finding]
    sizes: dict[str, int]
    population: list[Line]
    blanks: dict[str, int]
    days: Array
    incidence: dict[int, Array]
    subgroups: list[Subgroup]
    later: tuple[date, Check] | str = ""
    drift: Drift | None = None


def review_run(data: Dataset, trained: Trained, findings: Sequence[Finding]) -> Review:
    review = _review(data, trained.tests, trained.yardsticks, trained.forecaster, findings)
    if isinstance(trained.later, str):
        return replace(review, later=trained.later)
    cutoff, test = trained.later
    return replace(
        review, later=(cutoff, check(test.outcome, test.risks[test.horizon], test.horizon, data.X.patient[test.rows]))
    )


def review_validation(data: Dataset, forecaster: Forecaster, recalibrated: bool) -> Review:
    everybody, period = np.arange(len(data.X)), forecaster.period
    tests = {
        name: [Test.of(model, data.rows, everybody, data.outcome)]
        for name, model in {forecaster.name: forecaster.model, **forecaster.yardsticks}.items()
    }
    review = _review(data, {forecaster.name: tests.pop(forecaster.name)}, tests, forecaster, [])
    drift = Drift(
        overlaps=bool(period and data.period and data.period[0] <= period[1] and period[0] <= data.period[1]),
        periods=by_period(data, forecaster.model.predict_curves(data.X)),
        inputs=shifted_inputs(forecaster.profile, data.X),
        codes=shifted_codes(forecaster.code_shares, data.X, forecaster.titles),
        recalibrated=recalibrated,
    )
    return replace(review, drift=drift)


def _review(
    data: Dataset,
    models: Mapping[str, Sequence[Test]],
    yardsticks: Mapping[str, Sequence[Test]],
    forecaster: Forecaster,
    findings: Sequence[Finding],
) -> Review:
    horizon, table, time = data.study.run.horizon, data.X.table, np.sort(data.outcome.time)
    case, weight = status(data.outcome, horizon)
    titles = ("Readmitted", "Not readmitted") if data.from_records else ("Event", "No event")
    groups = {"All": case | True, titles[0]: case, titles[1]: ~case & (weight != 0)}
    # The standard features first, then the user's own in the order of their weight in the model.
    weighty = [driver.name for driver in forecaster.drivers if driver.name in data.own]
    described = list(dict.fromkeys([*(name for name in table.columns if name not in data.own), *weighty, *data.own]))
    days = np.linspace(
        0, min(time[-min(SMALLEST_COUNT, len(time))], max(730, 2 * horizon) if data.from_records else np.inf), 366
    )
    whole = metrics.aalen_johansen(*data.outcome)
    shown = [cause for cause in whole.causes if (data.outcome.event == cause).sum() >= SMALLEST_COUNT and days[-1] > 0]
    return Review(
        gather(data, models, yardsticks, forecaster.name, rivals=(LACE, SIMPLE)),
        forecaster,
        findings,
        sizes={name: int(rows.sum()) for name, rows in groups.items()},
        population=describe(table[described[:MOST_DESCRIBED]], groups),
        blanks={c.name: c.null_count() for c in table if c.null_count() and c.name != "days_since_last_discharge"},
        days=days,
        incidence={cause: whole.risk(days, cause)[0] for cause in shown},
        subgroups=subgroups(data, pooled_risks(models[forecaster.name])[horizon]),
    )
