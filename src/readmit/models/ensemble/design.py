"""Everything that is known of a day at home, as one matrix for the ensemble's members."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from readmit.core.arrays import Array
from readmit.features.category_rates import CategoryRates
from readmit.features.encoding import Encoding
from readmit.features.history import History
from readmit.features.inputs import Inputs
from readmit.features.late_coding import awaits_coding
from readmit.features.news import LEVEL_DAYS, News, nearness
from readmit.features.table_codes import TableCodes
from readmit.models.average import Exposure

BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Design:
    """Columns: the table's, its rates, whether the coding is awaited, the codes, the day, and the news.

    All are scaled so that a like effect is expected of each unit. A standard deviation of a feature is expected to do
    less than having a code. A piece of news does more, and so does awaiting the coding, which stands for all codes.
    """

    encoding: Encoding
    rates: CategoryRates
    table_codes: TableCodes | None
    history: History | None
    news: News | None
    level_days: tuple[int, ...] = LEVEL_DAYS
    table_scale: float = 0.4
    rate_scale: float = 2
    news_scale: float = 4
    coding_scale: float = 4

    @classmethod
    def fit(cls, inputs: Inputs, stays: int, readmissions: Exposure, daily: bool) -> "Design":
        """The first so many rows show the `stays`. `readmissions` has each row's early ones."""
        first, early = inputs[:stays], readmissions.take(np.s_[:stays])
        return cls(
            Encoding.fit(first, tame=True, bend=True),
            CategoryRates.fit(first, early.events, early.expected),
            TableCodes.fit(first) if inputs.timeline is None else None,
            None if inputs.timeline is None else History.fit(first.coded, first.patient, early.events, early.expected),
            News.fit(inputs) if daily else None,
        )

    @cached_property
    def subjects(self) -> list[str]:
        """What each column is about. The columns of one subject are kept or dropped together."""
        of_table = [f"feature {name}" for name in self.encoding.sources] or ["no feature"]
        of_codes = [subject for part in (self.table_codes, self.history) if part for subject in part.subjects]
        return [*of_table, *self.rates.subjects, "coding", *of_codes, *self._subjects_since_discharge]

    @property
    def subject_count(self) -> int:
        """The codes of the stay itself are among the other columns already, and are not counted again."""
        of_table = self.table_codes.subjects if self.table_codes else []
        of_history = self.history.subjects_of_the_stay if self.history else []
        return len(set(self.subjects).difference(of_table, of_history))

    @property
    def subject_numbers(self) -> Array:
        return np.unique(self.subjects, return_inverse=True)[1]

    @property
    def is_since_discharge(self) -> Array:
        """Which columns are the day and the news."""
        return np.arange(len(self.subjects)) >= len(self.subjects) - len(self._subjects_since_discharge)

    @property
    def is_basic(self) -> Array:
        """Which are the table's numbers and rates, the coding and the day. Their effects need not be straight."""
        is_a_number = np.arange(len(self.subjects)) < len(self.encoding.numbers)
        return is_a_number | np.isin(self.subjects, [*self.rates.subjects, "coding", "day"])

    @property
    def _subjects_since_discharge(self) -> list[str]:
        return [*["day"] * (len(self.level_days) - 1), *self.news.subjects] if self.news else []

    def matrix(self, inputs: Inputs) -> Array:
        whole = np.empty((len(inputs), len(self.subjects)), np.float32)
        for start in range(0, len(inputs), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            np.concatenate(self._parts(inputs if len(inputs) <= BLOCK_ROWS else inputs[rows]), axis=1, out=whole[rows])
        return whole

    def training_matrix(self, inputs: Inputs, stays: int, readmissions: Exposure) -> Array:
        """For the rows that it was fitted to, whose own outcomes are in the rates."""
        matrix, shows_a_stay = self.matrix(inputs), np.arange(len(inputs)) < stays
        rates = self.rates.out_of_fold(inputs, readmissions.events * shows_a_stay, readmissions.expected * shows_a_stay)
        matrix[:, np.isin(self.subjects, self.rates.subjects)] = self.rate_scale * rates
        return matrix

    def _parts(self, inputs: Inputs) -> list[Array]:
        parts = [
            self.table_scale * self.encoding.dense(inputs.table),
            self.rate_scale * self.rates.matrix(inputs.table),
            self.coding_scale * awaits_coding(inputs)[:, None],
        ]
        if self.table_codes:
            parts.append(self.table_codes.matrix(inputs.table))
        if self.history:
            parts.append(self.history.matrix(inputs.coded))
        if self.news:
            parts.append(nearness(inputs.days_home, self.level_days)[:, 1:])
            parts.append(self.news_scale * self.news.matrix(inputs))
        return parts
