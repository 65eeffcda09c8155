"""News: what has become known of a patient between the discharge and a later day."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.features.encoding.documents import Vocabulary
from readmit.features.encoding.history import DAYS_SINCE, EVER, IN_STAY, OVERDUE, CodeCounts, faded
from readmit.features.inputs import Inputs
from readmit.features.lab_tests.results import is_withdrawal, summarise, tests_of

MOST_TOKENS, LEAST_ENTRIES = 120, 20
LEVEL_DAYS = (0, 1, 7, 28, 90, 365)
"""The knots of the linear spline by which an effect depends on the days at home."""


class CodeNews(NamedTuple):
    """The codes that are new since the discharge.

    The first three are shaped (rows, tokens), with NaN for none, and the last two (rows, systems).

    Attributes:
        days_ago: The days since a token's latest new entry.
        times: How many of its entries are new.
        before_discharge: The days from its last earlier entry to the discharge.
        entries: The new entries of any code.
        overdue: The rise in the number of overdue codes.
    """

    days_ago: Array
    times: Array
    before_discharge: Array
    entries: Array
    overdue: Array


class ResultNews(NamedTuple):
    """The results that are new since the discharge. All but the last are shaped (rows, tests).

    Attributes:
        latest: The latest new number, as a standard score.
        at_discharge: The standard score at the discharge.
        earlier: That of the patient's own level before the stay.
        days_ago: The days since the latest new number.
        word_days_ago: The days since each word that is a test's latest result, shaped (rows, words).
    """

    latest: Array
    at_discharge: Array
    earlier: Array
    days_ago: Array
    word_days_ago: Array


class Block(NamedTuple):
    """Some columns of the news: `values` has one for each of the `names`. Those of one kind and name are a group."""

    kind: str
    names: Sequence[object]
    values: Array


@dataclass(frozen=True, eq=False)
class News:
    """The codes and tests that training's patients commonly had at home.

    Attributes:
        tests: The tests' numbers in the feature spec.
        centre, spread: Each test's median and standard deviation, after taking the log of one that is always positive.
        words: Results that are no plain number, named as in the timeline of results.
        fading_days: How fast the two kinds of effect wear off.
        far_sd: Standard scores are clipped to this.
        usual_sd, usual_change_sd: The standard scores at which the effect of a value, and of its change, may bend.
    """

    counts: CodeCounts
    tests: list[int]
    centre: Array
    spread: Array
    words: list[str]
    fading_days: tuple[int, int] = (4, 20)
    far_sd: float = 4
    usual_sd: float = 1
    usual_change_sd: float = 0.5

    @classmethod
    def fit(cls, inputs: Inputs) -> "News":
        """Learns from each patient's longest time at home among these rows."""
        order = np.lexsort((inputs.days_home, inputs.patient))
        is_patients_last = np.diff(inputs.patient[order], append=-1) != 0
        inputs = inputs[order[is_patients_last]]
        today = _today(inputs, inputs.days_home)

        codes_at_home = inputs.coded.after_discharge().until(today)
        counts = CodeCounts.of(Vocabulary.fit(codes_at_home, LEAST_ENTRIES, MOST_TOKENS))
        if inputs.results is None:
            return cls(counts, [], np.zeros(0), np.zeros(0), [])

        results_at_home = inputs.results.after_discharge().until(today)
        common = [name for name in results_at_home.common_codes() if not is_withdrawal(name)]
        is_common = [name in common for name in results_at_home.names]
        tests = np.unique(tests_of(results_at_home)[is_common]).tolist()
        values = _logged_if_positive(summarise(results_at_home, inputs.spec.definitions).latest, inputs)
        scales = np.array([_centre_and_spread(values[:, test], inputs.patient) for test in tests]).reshape(-1, 2)
        words = sorted(name for name in common if not name.endswith(":"))
        return cls(counts, tests, scales[:, 0], scales[:, 1], words)

    @property
    def is_empty(self) -> bool:
        return not (self.counts.systems or self.tests)

    @cached_property
    def groups(self) -> list[str]:
        """The group of each column of `matrix`, for the group lasso. It is read from the blocks for no rows."""
        tokens, systems = self.counts.vocabulary.code_tokens, self.counts.systems
        no_codes = CodeNews(*np.zeros((3, 0, len(tokens))), *np.zeros((2, 0, len(systems))))
        no_results = ResultNews._make([*np.zeros((4, 0, len(self.tests))), np.zeros((0, len(self.words)))])
        blocks = (*self.blocks(no_codes, no_results), *self._against_own_level(no_results))
        return [f"{block.kind} {name}" for block in blocks for name in block.names]

    def matrix(self, inputs: Inputs) -> Array:
        """Returns the news on each row's day as columns for a linear model. A row without news is all zero."""
        matrix = np.zeros((len(inputs), len(self.groups)), np.float32)
        later = np.flatnonzero(inputs.days_home)
        if len(later):
            inputs = inputs if len(later) == len(inputs) else inputs[later]
            codes, results = self.of_codes(inputs, inputs.days_home), self.of_results(inputs, inputs.days_home)
            blocks = (*self.blocks(codes, results), *self._against_own_level(results))
            matrix[later] = np.hstack([block.values for block in blocks], dtype=np.float32)
        return matrix

    def of_codes(self, inputs: Inputs, days_home: Array) -> CodeNews:
        tokens_then, systems_then = self.counts.tally(inputs.coded)
        tokens_now, systems_now = self.counts.tally(inputs.coded.until(_today(inputs, days_home)))
        times = tokens_now[:, :, EVER] - np.nan_to_num(tokens_then[:, :, EVER])
        times[times == 0] = np.nan
        days_ago = np.where(np.isnan(times), np.nan, tokens_now[:, :, DAYS_SINCE])
        rise = systems_now - systems_then
        return CodeNews(days_ago, times, tokens_then[:, :, DAYS_SINCE], rise[:, :, IN_STAY], rise[:, :, OVERDUE])

    def of_results(self, inputs: Inputs, days_home: Array) -> ResultNews:
        if inputs.results is None:
            return ResultNews(*np.zeros((5, len(inputs), 0), np.float32))
        then = summarise(inputs.results, inputs.spec.definitions)
        now = summarise(inputs.results.until(_today(inputs, days_home)), inputs.spec.definitions)
        days_ago = np.where(now.numbers > then.numbers, now.days_ago, np.nan)
        result_days_ago = np.where(now.results > then.results, now.result_days_ago, np.nan)

        def standard(values: Array) -> Array:
            scores = (_logged_if_positive(values, inputs)[:, self.tests] - self.centre) / self.spread
            return scores.clip(-self.far_sd, self.far_sd).astype(np.float32)

        codes = [inputs.results.names.index(word) for word in self.words]
        their_tests = tests_of(inputs.results)[codes]
        word_days_ago = np.where(now.code[:, their_tests] == codes, result_days_ago[:, their_tests], np.nan)
        latest = standard(np.where(np.isnan(days_ago), np.nan, now.latest))
        return ResultNews(latest, standard(then.latest), standard(then.earlier), days_ago[:, self.tests], word_days_ago)

    def blocks(self, codes: CodeNews, results: ResultNews) -> Iterator[Block]:
        """Yields the news's columns, which fade with its age. A value's effect may bend on each side of normal."""
        tokens, systems = self.counts.vocabulary.code_tokens, self.counts.systems
        fast, slow = (faded(codes.days_ago, days) for days in self.fading_days)
        is_first_ever = np.isnan(codes.before_discharge)
        for values in (fast, slow, slow * is_first_ever):
            yield Block("new", tokens, values)
        yield Block("new", systems, np.log1p(codes.entries))
        yield Block("overdue", systems, codes.overdue)

        change = results.latest - results.at_discharge
        was_measured = 1  # A constant term, which only the fading sets apart from having no result.
        terms = (was_measured, results.latest, *_beyond(results.latest, self.usual_sd), change, np.maximum(change, 0))
        for days in self.fading_days:
            for term in terms:
                yield Block("new result", self.tests, np.nan_to_num(faded(results.days_ago, days) * term))
            yield Block("new result", self.words, faded(results.word_days_ago, days))

    def _against_own_level(self, results: ResultNews) -> Iterator[Block]:
        """Yields the change from a patient's own level: that before the stay or, for want of it, that at discharge."""
        change = results.latest - np.where(np.isnan(results.earlier), results.at_discharge, results.earlier)
        for days in self.fading_days:
            for term in (change, *_beyond(change, self.usual_change_sd)):
                yield Block("change in", self.tests, np.nan_to_num(faded(results.days_ago, days) * term))


def spline_basis(days_home: Array, level_days: Sequence[int]) -> Array:
    """Returns the linear spline's basis: how near each day is to each of `level_days`. A row sums to 1."""
    return np.column_stack([np.interp(days_home, level_days, each) for each in np.eye(len(level_days))])


def _beyond(scores: Array, usual: float) -> tuple[Array, Array]:
    """Returns how far each score is above the usual range, and how far below."""
    return np.maximum(scores - usual, 0), np.maximum(-scores - usual, 0)


def _today(inputs: Inputs, days_home: Array) -> Array:
    return inputs.coded.windows.discharge + days_home


def _logged_if_positive(values: Array, inputs: Inputs) -> Array:
    is_positive = [test.is_positive for test in inputs.spec.definitions.tests]
    return np.where(is_positive, np.log(np.maximum(values, 1e-9)), values)


def _centre_and_spread(values: Array, patient: Array) -> tuple[float, float]:
    """Returns the median, and a standard deviation from quantiles, which no single patient can move."""
    if not privacy.can_summarise(values, patient):
        return 0.0, np.inf
    low, median, high = np.nanquantile(values, [0.16, 0.5, 0.84])
    return median, (high - low) / 2 or float(np.nanstd(values)) or np.inf
