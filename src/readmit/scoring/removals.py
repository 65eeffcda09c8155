"""What moved each risk: the fall in it when a feature or a test is made typical, or a code or some news is taken out.

This describes the model, not the patient's biology: taking a cause of the forecast away need not prevent a return.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from readmit.core.arrays import Array
from readmit.features.blocks.lace import SUMS, with_sums_updated
from readmit.features.encoding import BLANK, Encoding
from readmit.features.inputs import Inputs
from readmit.features.late_coding import awaits_coding
from readmit.features.results import summarise, tests_of
from readmit.features.timeline import STAY_MARKERS
from readmit.models import CurveModel

MOST_CODES, BATCH = 60, 20_000
Kind = Literal["feature", "token", "test"]
Typical = dict[str, dict[str, float | str | None]]
"""For a feature or a test, by its name: the typical value of each of its columns."""


class Removal(NamedTuple):
    """One thing taken from one row, as it stood at the discharge or else as news since.

    Attributes:
        name: That of the feature, the token, or the test's first feature.
        number: That of the token or the test.
        code: The token's latest code.
        days_ago: From that code to the row's day.
    """

    row: int
    kind: Kind
    name: str
    is_news: bool = False
    number: int = -1
    code: str = ""
    days_ago: int = 0


def typical_values(model: CurveModel, inputs: Inputs, profile: Encoding) -> Typical:
    """LACE and Charlson are not among them: what they sum up is the plainer reason."""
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

    def numbers(kind: str) -> Array:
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
    days_home = inputs.days_home
    timeline = inputs.coded.as_of(inputs.coded.windows.discharge + days_home * is_news)
    tokens, token_of_code = timeline.tokens()
    for row in range(len(timeline)):
        entries = timeline.entries(row)
        newest_first = np.flatnonzero(entries.is_news == is_news)[::-1]
        _, latest_of_each_token = np.unique(token_of_code[entries.code[newest_first]], return_index=True)
        for i in newest_first[np.sort(latest_of_each_token)[:MOST_CODES]]:
            code, number = timeline.names[entries.code[i]], int(token_of_code[entries.code[i]])
            if not code.startswith(STAY_MARKERS):
                days_ago = int(entries.days_ago[i] + days_home[row])
                yield Removal(row, "token", tokens[number], is_news, number, code, days_ago)


def _new_results(inputs: Inputs) -> Iterator[Removal]:
    results, definitions = inputs.results, inputs.spec.definitions
    if results is not None:
        then = summarise(results, definitions)
        now = summarise(results.until(results.windows.discharge + inputs.days_home), definitions)
        for row, test in np.argwhere(now.results > then.results).tolist():
            has_a_number = now.numbers[row, test] > then.numbers[row, test]
            days_ago = (now.days_ago if has_a_number else now.result_days_ago)[row, test]
            yield Removal(row, "test", definitions.tests[test].name, True, test, "", int(days_ago))
