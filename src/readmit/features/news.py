"""News: what has become known of a patient between the discharge and a later day."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.features.counts import DAYS_SINCE, EVER, IN_STAY, OVERDUE, CodeCounts, faded
from readmit.features.documents import Vocabulary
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


@dataclass(frozen=True, eq=False)
class News:
    """The codes and tests that training's patients commonly had at home.

    Attributes:
        tests: Their numbers in the feature spec.
        centre, spread: Each test's median and standard deviation, after taking the log of one that is always positive.
        words: Results that are no plain number, named as in the timeline of results.
        fading_days: How fast the two kinds of effect in `smooth` wear off.
        far_sd: Standard scores are kept within this.
    """

    counts: CodeCounts
    tests: list[int]
    centre: Array
    spread: Array
    words: list[str]
    fading_days: tuple[int, int] = (4, 20)
    far_sd: float = 4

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

    @property
    def subjects(self) -> list[str]:
        """What each column of `matrix` is about."""
        of_tokens = [f"new {token}" for token in self.counts.vocabulary.code_tokens]
        of_systems = [f"{kind} {system}" for kind in ("new", "overdue") for system in self.counts.systems]
        of_results = [f"new result {test}" for test in self.tests] * 6 + [f"new result {word}" for word in self.words]
        against_own_level = [f"new result {test}, against the earlier level" for test in self.tests] * 3
        return of_tokens * 3 + of_systems + (of_results * 2) + (against_own_level * 2)

    def matrix(self, inputs: Inputs) -> Array:
        """On each row's day: `smooth`, then how far each new result is from the patient's own level.

        That is the one before the stay or, for want of it, the one at the discharge.
        """
        matrix, later = np.zeros((len(inputs), len(self.subjects)), np.float32), np.flatnonzero(inputs.days_home)
        if not len(later):
            return matrix
        inputs = inputs if len(later) == len(inputs) else inputs[later]
        codes, results = self.of_codes(inputs, inputs.days_home), self.of_results(inputs, inputs.days_home)
        change = results.latest - np.where(np.isnan(results.earlier), results.at_discharge, results.earlier)
        shapes = (change, np.maximum(change - 0.5, 0), np.maximum(-change - 0.5, 0))
        changes = (faded(results.days_ago, days) * shape for days in self.fading_days for shape in shapes)
        matrix[later] = np.hstack([self.smooth(codes, results), *map(np.nan_to_num, changes)])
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

    def smooth(self, codes: CodeNews, results: ResultNews) -> Array:
        """For a linear model: all zero without news. A value's effect may turn on either side of the usual."""
        fast, slow = (faded(codes.days_ago, days) for days in self.fading_days)
        is_first_ever = np.isnan(codes.before_discharge)
        value, change = results.latest, results.latest - results.at_discharge
        shapes = (1, value, np.maximum(value - 1, 0), np.maximum(-value - 1, 0), change, np.maximum(change, 0))
        columns = [fast, slow, slow * is_first_ever, np.log1p(codes.entries), codes.overdue]
        for days in self.fading_days:
            columns += [np.nan_to_num(faded(results.days_ago, days) * shape) for shape in shapes]
            columns.append(faded(results.word_days_ago, days))
        return np.hstack(columns, dtype=np.float32)


def nearness(days_home: Array, level_days: Sequence[int]) -> Array:
    """How near each day is to each of `level_days`. A row sums to 1."""
    return np.column_stack([np.interp(days_home, level_days, each) for each in np.eye(len(level_days))])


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
