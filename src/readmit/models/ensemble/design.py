"""Everything that is known of a day at home, as one matrix for the ensemble's members."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from readmit.core.arrays import Array
from readmit.features.encoding import Encoding
from readmit.features.encoding.categories import CategoryRates, TableCodes
from readmit.features.encoding.history import History
from readmit.features.encoding.news import LEVEL_DAYS, News, spline_basis
from readmit.features.inputs import Inputs
from readmit.features.late_coding import awaits_coding
from readmit.models.average import Exposure

BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Design:
    """The design matrix: the table, its target encodings, an uncoded flag, the codes, the day and the news.

    The codes are a `history` for records, and `table_codes` for one table.

    The columns are scaled so that a like effect is expected of each unit. A standard deviation of a feature is expected
    to do less than having a code. A piece of news does more, and so does awaiting the coding, which stands for all
    codes.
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
    def fit(cls, inputs: Inputs, stay_rows: int, readmissions: Exposure, daily: bool) -> "Design":
        """All but the news is learnt from the first `stay_rows`, which show the stays themselves."""
        stays, outcomes = inputs[:stay_rows], readmissions.take(np.s_[:stay_rows])
        table_codes, history = None, None
        if inputs.timeline is None:
            table_codes = TableCodes.fit(stays)
        else:
            history = History.fit(stays.coded, stays.patient, outcomes.events, outcomes.expected)
        return cls(
            encoding=Encoding.fit(stays, robust=True, splines=True),
            rates=CategoryRates.fit(stays, outcomes.events, outcomes.expected),
            table_codes=table_codes,
            history=history,
            news=News.fit(inputs) if daily else None,
        )

    @cached_property
    def groups(self) -> list[str]:
        """The group of each column. The group lasso keeps or drops the columns of one group together."""
        of_table = [f"feature {name}" for name in self.encoding.sources] or ["no feature"]
        codes = self.history or self.table_codes
        of_codes = codes.groups if codes else []
        return [*of_table, *self.rates.groups, "coding", *of_codes, *self._groups_since_discharge]

    @property
    def group_count(self) -> int:
        """The number of groups, less those for the stay's own codes, which other columns already stand for."""
        of_table = self.table_codes.groups if self.table_codes else []
        of_history = self.history.groups_of_the_stay if self.history else []
        return len(set(self.groups).difference(of_table, of_history))

    @property
    def is_since_discharge(self) -> Array:
        """Whether each column is about the day or the news."""
        return np.arange(len(self.groups)) >= len(self.groups) - len(self._groups_since_discharge)

    @property
    def is_basic(self) -> Array:
        """Whether each column is a number, a target encoding, the uncoded flag or the day.

        Their effects need not be linear, so the trees and the network get them whatever the lasso found.
        """
        is_a_number = np.arange(len(self.groups)) < len(self.encoding.numbers)
        return is_a_number | np.isin(self.groups, [*self.rates.groups, "coding", "day"])

    @property
    def _groups_since_discharge(self) -> list[str]:
        if self.news is None:
            return []
        return ["day"] * (len(self.level_days) - 1) + self.news.groups

    def matrix(self, inputs: Inputs) -> Array:
        whole = np.empty((len(inputs), len(self.groups)), np.float32)
        for start in range(0, len(inputs), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            block = inputs if len(inputs) <= BLOCK_ROWS else inputs[rows]
            np.concatenate(self._parts(block), axis=1, out=whole[rows])
        return whole

    def training_matrix(self, inputs: Inputs, stay_rows: int, readmissions: Exposure) -> Array:
        """Returns `matrix` for the training rows, with target encodings that leave out each row's own outcome."""
        matrix, shows_a_stay = self.matrix(inputs), np.arange(len(inputs)) < stay_rows
        rates = self.rates.out_of_fold(inputs, readmissions.events * shows_a_stay, readmissions.expected * shows_a_stay)
        matrix[:, np.isin(self.groups, self.rates.groups)] = self.rate_scale * rates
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
            parts.append(spline_basis(inputs.days_home, self.level_days)[:, 1:])
            parts.append(self.news_scale * self.news.matrix(inputs))
        return parts
