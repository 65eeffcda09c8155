"""Forecasts that count from a day at home."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from readmit.core.arrays import Array
from readmit.core.curves import Curves
from readmit.features.inputs import Inputs
from readmit.models.base import CurveModel
from readmit.models.daily.update import STAGE_ENDS, DailyUpdate

DAILY_KNOTS, LATER_KNOTS = 90, 30


@dataclass(frozen=True, eq=False)
class Ahead:
    """Each row's forecast after its `days_home`. Without an `update`, only the passing of those days counts.

    Attributes:
        at_discharge: The model's curves. `rows` has each row's among them.
        effects: Those of each row's news, if there is an update.
    """

    model: CurveModel
    update: DailyUpdate | None
    inputs: Inputs
    days_home: Array
    at_discharge: Curves
    rows: Array
    effects: Array | None = None

    @classmethod
    def of(
        cls,
        model: CurveModel,
        update: DailyUpdate | None,
        inputs: Inputs,
        days_home: Array,
        curves: Curves | None = None,
    ) -> "Ahead":
        """`curves` are the model's for these inputs, if it has made them already."""
        curves = model.predict_curves(inputs) if curves is None else curves
        return cls(model, update, inputs, days_home, curves, np.arange(len(inputs))).with_news_of(inputs)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Array) -> "Ahead":
        effects = None if self.effects is None else self.effects[rows]
        return replace(
            self, inputs=self.inputs[rows], days_home=self.days_home[rows], rows=self.rows[rows], effects=effects
        )

    def after(self, days_home: Array) -> "Ahead":
        return replace(self, days_home=days_home).with_news_of(self.inputs)

    def with_news_of(self, inputs: Inputs) -> "Ahead":
        """The same forecast at discharge, updated with the news in these inputs."""
        return replace(self, effects=self.update.effects(inputs, self.days_home) if self.update else None)

    def with_stays_of(self, inputs: Inputs) -> "Ahead":
        """The same news, on top of the forecast at discharge that these inputs give."""
        return replace(self, at_discharge=self.model.predict_curves(inputs), rows=np.arange(len(inputs)))

    @property
    def reach(self) -> Array:
        """How many days ahead the training data's follow-up lets the model see."""
        return self.at_discharge.times[-1] - self.days_home

    def risk(self) -> Array:
        """Of readmission in the next horizon; NaN where that is out of reach."""
        horizon = self.model.horizon
        return self._curves(self._knots(horizon, ()) if self.update else np.array([0, horizon])).risk(horizon)

    def curves(self, days: Iterable[float] = ()) -> Curves:
        """They are NaN beyond each row's reach. These `days` are among their knots."""
        return self._curves(self._knots(self.at_discharge.times[-1], days))

    def _knots(self, until: float, days: Iterable[float]) -> Array:
        later = np.geomspace(DAILY_KNOTS, max(self.at_discharge.times[-1], DAILY_KNOTS), LATER_KNOTS).round()
        knots = np.unique([*range(DAILY_KNOTS), *later, *(STAGE_ENDS * self.model.horizon), *days, until])
        return knots[(knots >= 0) & (knots <= until)]

    def _curves(self, knots: Array) -> Curves:
        curves = self.at_discharge.counted_from(self.days_home, knots, self.rows)
        if self.update and self.effects is not None:
            curves = self.update.applied(curves, self.effects, self.days_home)
        return replace(curves, incidence=np.where(knots <= self.reach[:, None], curves.incidence, np.nan))
