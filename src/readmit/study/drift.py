"""How new data differs from a model's training data."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from readmit.arrays import CENSORED, READMITTED, ratio
from readmit.curves import Curves
from readmit.features.counts import CodeCounts
from readmit.features.documents import SPECIAL, Vocabulary, token_of
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs
from readmit.features.titles import title
from readmit.metrics.intervals import Estimate
from readmit.study.dataset import Dataset
from readmit.study.describe import SMALLEST_COUNT

SHIFTED = 0.1  # in standard deviations
SAMPLE, MOST_CODES, MOST_SHOWN = 20_000, 300, 12


class Period(NamedTuple):
    name: str
    rows: int
    observed: int
    expected: float
    ratio: Estimate
    short: bool


class Shift(NamedTuple):
    """A mean then and now; a `share` if that is what it is. `now` is None where it would show a count under 11."""

    name: str
    then: float
    now: float | None
    share: bool
    size: float


def by_period(data: Dataset, curves: Curves) -> list[Period]:
    """Readmissions by the horizon, observed and expected, by month (by quarter or year, past four years).

    A row followed for less than the horizon is expected back only within the days that it could be followed.
    """
    if data.end is None:
        return []
    discharge, (time, event), horizon = data.who["discharge"], data.outcome, data.study.run.horizon
    possible = np.where(event == CENSORED, time, (data.end - discharge).dt.total_days().to_numpy())
    choices = [discharge.dt.strftime("%Y-%m"), discharge.dt.strftime("%Y Q") + discharge.dt.quarter().cast(pl.String)]
    rows = pl.DataFrame(
        {
            "name": next((each for each in choices if each.n_unique() <= 48), discharge.dt.strftime("%Y")),
            "observed": (event == READMITTED) & (time <= horizon),
            "expected": curves.risk_each(np.minimum(possible, horizon)),
            "short": possible < horizon,
        }
    )
    sums = rows.group_by("name").agg(pl.len(), pl.col("observed", "expected").sum(), pl.col("short").mean() > 0.1)
    periods = []
    for name, count, observed, expected, short in sums.sort("name").rows():
        low, high = stats.gamma.ppf([0.025, 0.975], [observed + 1e-9, observed + 1])  # An exact Poisson interval.
        periods.append(
            Period(name, count, observed, expected, Estimate(*ratio([observed, low, high], expected)), short)
        )
    return periods


def code_shares(inputs: Inputs) -> dict[str, float]:
    """For each common token, the share of discharges that have it in the year before."""
    if inputs.histories is None:
        return {}
    inputs = inputs[:: len(inputs) // SAMPLE + 1]
    counts = CodeCounts.of(Vocabulary.fit(inputs.coded, most=MOST_CODES))
    tokens = counts.vocabulary.tokens[len(SPECIAL) :]
    has = counts.for_trees(inputs.coded)[:, : 3 * len(tokens) : 3] <= 365
    patients = [len(np.unique(inputs.patient[column])) for column in has.T]
    return {
        token: float(share)
        for token, share, n in zip(tokens, has.mean(axis=0), patients, strict=True)
        if n >= SMALLEST_COUNT
    }


def shifted_inputs(profile: Encoding, inputs: Inputs) -> list[Shift]:
    matrix = profile.unscaled(inputs.table)
    amounts = set(profile.numbers) - set(profile.flags)
    shifts = [
        _share(name.replace("=", ": ", 1), then, now, len(inputs))
        if name not in amounts
        else Shift(name, then, now, False, (now - then) / spread)
        for name, then, now, spread in zip(
            profile.names, profile.centre, matrix.mean(axis=0), profile.scale, strict=True
        )
    ]
    return _largest(shifts)


def shifted_codes(then: Mapping[str, float], inputs: Inputs, titles: Mapping[str, str]) -> list[Shift]:
    """A code that is common on one side only counts as absent on the other."""
    now = code_shares(inputs)
    example = {token_of(name): name for name in reversed(inputs.coded.names)} if now else {}
    floor = SMALLEST_COUNT / min(len(inputs), SAMPLE)
    shifts = [
        _share(
            title(example.get(token, token), titles),
            then.get(token, 0),
            now.get(token, min(floor, then.get(token, 0)) * 0.99),
            len(inputs),
        )
        for token in sorted({*then, *now})
    ]
    return _largest(shifts)


def _share(name: str, then: float, now: float, rows: int) -> Shift:
    size = float(ratio(now - then, np.sqrt((then * (1 - then) + now * (1 - now)) / 2), otherwise=10 * (now - then)))
    return Shift(name, then, None if 0 < min(now, 1 - now) * rows < SMALLEST_COUNT else now, True, size)


def _largest(shifts: list[Shift]) -> list[Shift]:
    return sorted((each for each in shifts if abs(each.size) >= SHIFTED), key=lambda each: -abs(each.size))[:MOST_SHOWN]
