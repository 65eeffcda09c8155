"""News: what has become known of a patient between the discharge and a later day."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.features.documents import Vocabulary
from readmit.features.history import DAYS_SINCE, EVER, IN_STAY, OVERDUE, CodeCounts, faded
from readmit.features.inputs import Inputs
from readmit.features.results import is_withdrawal, summarise, tests_of

MOST_TOKENS, LEAST_ENTRIES = 120, 20
LEVEL_DAYS = (0, 1, 7, 28, 90, 365)
"""What depends on the days at home is free on these days, and runs straight between them."""


class CodeNews(NamedTuple):
    """Shaped (rows, tokens), with NaN for none: the days since a token's latest new entry, how many are new, and the
    days from its last earlier entry to the discharge. Then, shaped (rows, systems), the new entries of any code, and
    the rise in the number of overdue codes."""

    days_ago: Array
    times: Array
    before_discharge: Array
    entries: Array
    overdue: Array


class ResultNews(NamedTuple):
    """Shaped (rows, tests), as standard scores: the latest new number, that at discharge, and the patient's own level
    before the stay. Then the days since that new number; and, shaped (rows, words), the days since each word that is a
    test's latest result."""

    latest: Array
    at_discharge: Array
    earlier: Array
    days_ago: Array
    word_days_ago: Array


class Block(NamedTuple):
    """A column of `values` for each of the `names`."""

    kind: str
    names: Sequence[object]
    values: Array


@dataclass(frozen=True, eq=False)
class News:
    """The codes and tests that training's patients commonly had at home.

    Attributes:
        tests: Their numbers in the feature spec.
        centre, spread: Each test's median and standard deviation, after taking the log of one that is always positive.
        words: Results that are no plain number, named as in the timeline of results.
        fading_days: How fast the two kinds of effect wear off.
        far_sd: Standard scores are kept within this.
        usual_sd, usual_change_sd: Where the effects of a value, and of its change, may turn.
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
        days_home = inputs.days_home
        order = np.lexsort((days_home, inputs.patient))
        longest_at_home = order[np.diff(inputs.patient[order], append=-1) != 0]
        inputs, days = inputs[longest_at_home], _days(inputs, days_home)[longest_at_home]
        vocabulary = Vocabulary.fit(inputs.coded.after_discharge().until(days), LEAST_ENTRIES, MOST_TOKENS)
        if inputs.results is None:
            return cls(CodeCounts.of(vocabulary), [], np.zeros(0), np.zeros(0), [])
        at_home = inputs.results.after_discharge().until(days)
        common = [name for name in at_home.common_codes() if not is_withdrawal(name)]
        tests = sorted({int(number) for number in tests_of(at_home)[[name in common for name in at_home.names]]})
        values = _on_an_even_scale(summarise(at_home, inputs.spec.definitions).latest, inputs)
        scales = np.array([_centre_and_spread(values[:, test], inputs.patient) for test in tests]).reshape(-1, 2)
        words = sorted(name for name in common if not name.endswith(":"))
        return cls(CodeCounts.of(vocabulary), tests, scales[:, 0], scales[:, 1], words)

    @property
    def is_empty(self) -> bool:
        return not (self.counts.systems or self.tests)

    @cached_property
    def subjects(self) -> list[str]:
        """What each column of `matrix` is about."""
        tokens, systems = self.counts.vocabulary.code_tokens, self.counts.systems
        no_codes = CodeNews(*np.zeros((3, 0, len(tokens))), *np.zeros((2, 0, len(systems))))
        no_results = ResultNews._make([*np.zeros((4, 0, len(self.tests))), np.zeros((0, len(self.words)))])
        blocks = (*self.blocks(no_codes, no_results), *self._against_own_level(no_results))
        return [f"{kind} {name}" for kind, names, _ in blocks for name in names]

    def matrix(self, inputs: Inputs) -> Array:
        """For a linear model, on each row's day. It is all zero without news."""
        matrix, later = np.zeros((len(inputs), len(self.subjects)), np.float32), np.flatnonzero(inputs.days_home)
        if len(later):
            inputs = inputs if len(later) == len(inputs) else inputs[later]
            codes, results = self.of_codes(inputs, inputs.days_home), self.of_results(inputs, inputs.days_home)
            blocks = (*self.blocks(codes, results), *self._against_own_level(results))
            matrix[later] = np.hstack([block.values for block in blocks], dtype=np.float32)
        return matrix

    def of_codes(self, inputs: Inputs, days_home: Array) -> CodeNews:
        tokens_then, systems_then = self.counts.tally(inputs.coded)
        tokens_now, systems_now = self.counts.tally(inputs.coded.until(_days(inputs, days_home)))
        times = tokens_now[:, :, EVER] - np.nan_to_num(tokens_then[:, :, EVER])
        times[times == 0] = np.nan
        days_ago = np.where(np.isnan(times), np.nan, tokens_now[:, :, DAYS_SINCE])
        rise = systems_now - systems_then
        return CodeNews(days_ago, times, tokens_then[:, :, DAYS_SINCE], rise[:, :, IN_STAY], rise[:, :, OVERDUE])

    def of_results(self, inputs: Inputs, days_home: Array) -> ResultNews:
        if inputs.results is None:
            return ResultNews(*np.zeros((5, len(inputs), 0), np.float32))
        then = summarise(inputs.results, inputs.spec.definitions)
        now = summarise(inputs.results.until(_days(inputs, days_home)), inputs.spec.definitions)
        days_ago = np.where(now.numbers > then.numbers, now.days_ago, np.nan)
        result_days_ago = np.where(now.results > then.results, now.result_days_ago, np.nan)

        def standard(values: Array) -> Array:
            scores = (_on_an_even_scale(values, inputs)[:, self.tests] - self.centre) / self.spread
            return scores.clip(-self.far_sd, self.far_sd).astype(np.float32)

        codes = [inputs.results.names.index(word) for word in self.words]
        their_tests = tests_of(inputs.results)[codes]
        word_days_ago = np.where(now.code[:, their_tests] == codes, result_days_ago[:, their_tests], np.nan)
        latest = standard(np.where(np.isnan(days_ago), np.nan, now.latest))
        return ResultNews(latest, standard(then.latest), standard(then.earlier), days_ago[:, self.tests], word_days_ago)

    def blocks(self, codes: CodeNews, results: ResultNews) -> Iterator[Block]:
        """Effects that fade. A value's effect may turn on either side of the usual."""
        tokens, systems = self.counts.vocabulary.code_tokens, self.counts.systems
        fast, slow = (faded(codes.days_ago, days) for days in self.fading_days)
        is_first_ever = np.isnan(codes.before_discharge)
        for values in (fast, slow, slow * is_first_ever):
            yield Block("new", tokens, values)
        yield Block("new", systems, np.log1p(codes.entries))
        yield Block("overdue", systems, codes.overdue)

        value, change = results.latest, results.latest - results.at_discharge
        shapes = (1, value, *_beyond(value, self.usual_sd), change, np.maximum(change, 0))
        for days in self.fading_days:
            for shape in shapes:
                yield Block("new result", self.tests, np.nan_to_num(faded(results.days_ago, days) * shape))
            yield Block("new result", self.words, faded(results.word_days_ago, days))

    def _against_own_level(self, results: ResultNews) -> Iterator[Block]:
        """A patient's own level is the one before the stay or, for want of it, the one at the discharge."""
        change = results.latest - np.where(np.isnan(results.earlier), results.at_discharge, results.earlier)
        for days in self.fading_days:
            for shape in (change, *_beyond(change, self.usual_change_sd)):
                yield Block("change in", self.tests, np.nan_to_num(faded(results.days_ago, days) * shape))


def nearness(days_home: Array, level_days: Sequence[int]) -> Array:
    """How near each day is to each of `level_days`. A row sums to 1."""
    return np.column_stack([np.interp(days_home, level_days, each) for each in np.eye(len(level_days))])


def _beyond(scores: Array, usual: float) -> tuple[Array, Array]:
    """How far each is above the usual range, and how far below."""
    return np.maximum(scores - usual, 0), np.maximum(-scores - usual, 0)


def _days(inputs: Inputs, days_home: Array) -> Array:
    return inputs.coded.windows.discharge + days_home


def _on_an_even_scale(values: Array, inputs: Inputs) -> Array:
    is_positive = [test.is_positive for test in inputs.spec.definitions.tests]
    return np.where(is_positive, np.log(np.maximum(values, 1e-9)), values)


def _centre_and_spread(values: Array, patient: Array) -> tuple[float, float]:
    """The spread is of the middle values, which no single patient can move."""
    if not privacy.can_summarise(values, patient):
        return 0.0, np.inf
    low, median, high = np.nanquantile(values, [0.16, 0.5, 0.84])
    return median, (high - low) / 2 or float(np.nanstd(values)) or np.inf
