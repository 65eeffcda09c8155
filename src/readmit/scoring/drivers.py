"""What moves the risk: the fall in it when a feature or a test is made typical, or a code or some news is taken out.

A `Removal` is one such change to one row, and a `Driver` is their mean over a cohort. This describes the model, not the
patient's biology: taking a cause of the forecast away need not prevent a return.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from readmit.codes.titles import title, token_titles
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.features.blocks.lace import SUMS, with_sums_updated
from readmit.features.encoding import BLANK, Encoding
from readmit.features.inputs import Inputs
from readmit.features.lab_tests.results import summarise, tests_of
from readmit.features.late_coding import awaits_coding
from readmit.features.timeline import STAY_MARKERS
from readmit.metrics.accuracy import mean_of
from readmit.metrics.intervals import resample
from readmit.models import CurveModel

SAMPLE = 400
Direction = Literal["raises", "lowers", "mixed"]

MOST_CODES, BATCH = 60, 20_000
Kind = Literal["feature", "token", "test"]
Typical = dict[str, dict[str, float | str | None]]
"""For a feature or a test, by its name: the typical value of each of its columns."""


class Removal(NamedTuple):
    """One thing taken from one row, as it stood at the discharge or else as news since.

    Attributes:
        name: That of the feature, the token, or the test's first feature.
        number: That of the token or the test.
    """

    row: int
    kind: Kind
    name: str
    is_news: bool = False
    number: int = -1


@dataclass(frozen=True)
class Driver:
    """How much a feature, a test or a token moves the risk. Format 1 saved no interval or direction.

    Attributes:
        weight: The mean size of its change in a patient's risk, with the 95% interval `low` to `high`.
        direction: What having the code, or a higher value, does to the risk. It is mixed for categories.
    """

    name: str
    words: str
    weight: float
    low: float | None = None
    high: float | None = None
    direction: Direction | None = None


def drivers(model: CurveModel, profile: Encoding, titles: Mapping[str, str], inputs: Inputs) -> tuple[Driver, ...]:
    """The drivers of a sample of the rows, the weightiest first. A token that few of them have is left out."""
    words = {} if inputs.timeline is None else token_titles(inputs.timeline.common_codes(), titles)
    sample = inputs[np.random.default_rng(0).permutation(len(inputs))[:SAMPLE]]
    named = {}
    for name, fall in _falls_by_name(model, profile, sample).items():
        moves_the_risk = np.nansum(np.abs(fall)) / len(sample) > 1e-6
        may_be_named = name in sample.spec or privacy.is_group(sample.patient[~np.isnan(fall)])
        if moves_the_risk and may_be_named:
            named[name] = np.nan_to_num(fall)
    weights = resample({name: mean_of(np.abs(fall)) for name, fall in named.items()}, sample.patient)
    every = (
        Driver(
            name,
            sample.spec.label(name) if name in sample.spec else words.get(name) or title(name, titles),
            *weights[name].estimate(),
            _direction(name, fall, profile, sample),
        )
        for name, fall in named.items()
    )
    return tuple(sorted(every, key=lambda driver: (driver.weight, driver.name), reverse=True))


def _falls_by_name(model: CurveModel, profile: Encoding, sample: Inputs) -> dict[str, Array]:
    """For each feature, test and token, the fall in each row's risk without it. It is NaN for a row that lacks it."""
    typical = typical_values(model, sample, profile)
    removals = removals_of(model, sample, typical)
    falls: dict[str, Array] = {}
    for removal, fall in zip(removals, falls_in_risk(model, sample, removals, typical), strict=True):
        falls.setdefault(removal.name, np.full(len(sample), np.nan))[removal.row] = fall
    return falls


def _direction(name: str, falls: Array, profile: Encoding, inputs: Inputs) -> Direction:
    """A driver raises or lowers the risk if three quarters of its effect goes that way."""
    if name in profile.levels:
        return "mixed"
    above_typical: Array | float = 1.0
    if name in profile.numbers:
        median = profile.fill[profile.numbers.index(name)]
        above_typical = np.nan_to_num(np.sign(inputs.table[name].cast(float).to_numpy() - median))
    balance = (above_typical * falls).sum() / np.abs(falls).sum()
    return "raises" if balance >= 0.5 else "lowers" if balance <= -0.5 else "mixed"


def typical_values(model: CurveModel, inputs: Inputs, profile: Encoding) -> Typical:
    """The typical value of each input. LACE and Charlson are left out: what they sum up is the plainer reason."""
    unused = {*model.left_out_, *(() if inputs.timeline is None else SUMS)}
    test_of = {column: test.name for test in inputs.spec.definitions.tests for column in test.columns}
    values, sign = profile.typical(), inputs.spec.coding.sign
    if sign in profile.levels:  # A blank there would take all of the stay's coding with it.
        values[sign] = profile.commonest(sign, but=BLANK)
    typical: Typical = {}
    for column, value in values.items():
        if column not in unused:
            typical.setdefault(test_of.get(column, column), {})[column] = value
    return typical


def removals_of(model: CurveModel, inputs: Inputs, typical: Typical) -> list[Removal]:
    """Everything that could be taken from each row: its values that are not typical, its codes, and its news."""
    test_number = {test.name: number for number, test in enumerate(inputs.spec.definitions.tests)}
    is_coded, removals = ~awaits_coding(inputs), []
    for name, columns in typical.items():
        differs = np.any([inputs.table[column].ne_missing(value) for column, value in columns.items()], axis=0)
        is_known = is_coded if name in inputs.spec.coding.features else True
        for row in np.flatnonzero(differs & is_known).tolist():
            kind: Kind = "test" if name in test_number else "feature"
            removals.append(Removal(row, kind, name, number=test_number.get(name, -1)))
    if inputs.timeline is not None and (model.reads_codes or "charlson" in inputs.table.columns):
        removals += _tokens(inputs, is_news=False)
    if model.news:
        removals += [*_tokens(inputs, is_news=True), *_new_results(inputs)]
    return removals


def falls_in_risk(model: CurveModel, inputs: Inputs, removals: Sequence[Removal], typical: Typical) -> Array:
    risk, falls = model.predict_risk(inputs), np.zeros(len(removals))
    for start in range(0, len(removals), BATCH):
        batch = removals[start : start + BATCH]
        rows = np.array([removal.row for removal in batch])
        falls[start : start + BATCH] = risk[rows] - model.predict_risk(_without(inputs[rows], batch, typical))
    return falls


def _without(copies: Inputs, removals: Sequence[Removal], typical: Typical) -> Inputs:
    """Each of the rows with its one thing taken out."""

    def numbers(kind: Kind) -> Array:
        return np.array([removal.number if removal.kind == kind else -1 for removal in removals])

    is_news = np.array([removal.is_news for removal in removals])
    removed = pl.Series(["" if removal.is_news else removal.name for removal in removals])
    table = copies.table.with_columns(
        pl.when(removed == name).then(pl.lit(value)).otherwise(column).alias(column)
        for name, columns in typical.items()
        for column, value in columns.items()
    )
    timeline, results = copies.timeline, copies.results
    changed = replace(
        copies,
        table=table,
        timeline=timeline and timeline.without_token(numbers("token"), timeline.tokens()[1], is_news),
        results=results and results.without_token(numbers("test"), tests_of(results), is_news),
    )
    return replace(changed, table=with_sums_updated(copies.at_discharge(), changed.at_discharge()).table)


def _tokens(inputs: Inputs, is_news: bool) -> Iterator[Removal]:
    """Each row's latest tokens. Admissions and discharges are not among them: features say the same more plainly."""
    discharge = inputs.coded.windows.discharge
    timeline = inputs.coded.as_of(discharge + inputs.days_home if is_news else discharge)
    tokens, token_of_code = timeline.tokens()
    for row in range(len(timeline)):
        entries = timeline.entries(row)
        newest_first = np.flatnonzero(entries.is_news == is_news)[::-1]
        _, latest_of_each_token = np.unique(token_of_code[entries.code[newest_first]], return_index=True)
        for code in entries.code[newest_first[np.sort(latest_of_each_token)[:MOST_CODES]]]:
            if not timeline.names[code].startswith(STAY_MARKERS):
                number = int(token_of_code[code])
                yield Removal(row, "token", tokens[number], is_news, number)


def _new_results(inputs: Inputs) -> Iterator[Removal]:
    """Each row's tests that have had a result since the discharge."""
    results, definitions = inputs.results, inputs.spec.definitions
    if results is not None:
        then = summarise(results, definitions)
        now = summarise(results.until(results.windows.discharge + inputs.days_home), definitions)
        for row, test in np.argwhere(now.results > then.results).tolist():
            yield Removal(row, "test", definitions.tests[test].name, is_news=True, number=test)
