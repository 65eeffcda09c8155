"""Cox regression and boosted trees for every day at home."""

from typing import ClassVar

import numpy as np

from readmit.core.arrays import Array
from readmit.core.curves import Curves
from readmit.features.encoding.news import News
from readmit.features.inputs import Inputs, Rows
from readmit.models.average import AverageHazard, Stages
from readmit.models.base import CurveModel, estimator
from readmit.models.cox import Cox
from readmit.models.landmarks import Landmarks, Limits
from readmit.models.lasso import fit_each_cause, numbered_groups
from readmit.models.screening import clear_rare_columns
from readmit.models.trees import GBoost

MOST_LATER_DAYS = 12_000
NEWS_PENALTY = 2.5


@estimator
class Daily(CurveModel):
    """A model of tables, trained on the same kind of rows as the ensemble.

    From the discharges, it learns how a patient compares with the average. From the later days, a linear model for each
    cause learns what news adds to that over the next horizon. How both fade is left to `Calibrated`.
    """

    saves: ClassVar[tuple[str, ...]] = ("average_", "news_", "news_weights_")

    @property
    def news(self) -> News | None:
        return self.news_

    def _fit(self, train: Rows, validation: Rows | None) -> None:
        days = Landmarks.drawn(train, self.horizon, self.seed, Limits(np.inf, MOST_LATER_DAYS))
        rows, weight, stay_rows = days.partly_uncoded(self.seed)
        super()._fit(rows.take(np.arange(stay_rows)), validation)

        self.average_ = AverageHazard.fit(train.outcome, self.horizon, Stages.fit(train.outcome, self.horizon))
        later = rows.take(np.arange(stay_rows, len(weight)))
        self.news_ = News.fit(later.inputs)
        self.news_weights_ = self._fit_news_weights(later, weight[stay_rows:])

    def _fit_news_weights(self, later: Rows, weight: Array) -> Array:
        """Returns the weights shaped (causes, columns of news). The log ratios at the discharge are an offset."""
        exposure = self.average_.exposure(later.inputs.days_home, later.outcome)
        exposure = exposure.under(self._log_ratios_at_discharge(later.inputs))
        exposure = exposure.weighted(weight[:, None, None] * self._is_within_the_horizon)
        news = self.news_.matrix(later.inputs)
        clear_rare_columns(news, later.inputs.patient)
        news -= news.mean(axis=0)
        fits = fit_each_cause(news, numbered_groups(self.news_.groups), exposure, NEWS_PENALTY)
        return np.array([fit.weights for fit in fits], np.float32)

    def _curves(self, inputs: Inputs) -> Curves:
        of_news = np.einsum("np,cp->nc", self.news_.matrix(inputs), self.news_weights_)
        log_ratios = self._log_ratios_at_discharge(inputs) + of_news[:, :, None] * self._is_within_the_horizon
        return self.average_.curves(inputs.days_home, log_ratios)

    def _log_ratios_at_discharge(self, inputs: Inputs) -> Array:
        return self.average_.log_ratios(super()._curves(inputs), np.zeros(len(inputs), int))

    @property
    def _is_within_the_horizon(self) -> Array:
        return self.average_.stages.starts < self.horizon


@estimator
class DailyCox(Daily, Cox):
    pass


@estimator
class DailyGBoost(Daily, GBoost):
    pass
