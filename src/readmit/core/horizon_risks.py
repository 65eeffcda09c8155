"""The forecast of a model that learnt from a yes/no outcome, which says nothing of when."""

from typing import NoReturn

import numpy as np
import polars as pl

from readmit.core.arrays import Array
from readmit.core.curves import Curves
from readmit.core.errors import InputError


class HorizonRisks(Curves):
    """Curves that answer only for the horizon, where they end.

    Examples:
        >>> HorizonRisks.of(Curves(np.array([0, 30]), np.array([[[0, 0.2]]])), 30).risk(30)
        array([0.2])
    """

    @classmethod
    def of(cls, curves: Curves, horizon: float) -> "HorizonRisks":
        return cls(np.array([horizon], float), curves.risk([horizon])[None], steps=True, rows=curves.rows)

    def __repr__(self) -> str:
        return f"HorizonRisks({len(self):,} rows, at day {self.times[-1]:g})"

    def _repr_html_(self) -> str:
        shown, horizon = self[:5], self.times[-1]
        risks = pl.DataFrame({f"risk_{horizon:g}": shown.risk(horizon).round(3)})
        return f"<p>{self!r}</p>{(risks if shown.rows is None else shown.rows.hstack(risks))._repr_html_()}"

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise InputError(
            f"This model learnt from a yes/no outcome, so it gives only the risk at its horizon, {self.times[-1]:g}. "
            "For other days, train on data that says when each event happened."
        )

    quantile = area = sooner_than = given_home = counted_from = plot = _refuse

    def _check(self, days: Array) -> None:
        if (days != self.times[-1]).any():
            self._refuse()
