"""Each patient's forecast: the chance of having been readmitted, or of having died first, by any day."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from readmit.core.arrays import DIED, READMITTED, Array, as_days, ratio
from readmit.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DAILY_KNOTS, LATER_KNOTS = 90, 30
USUAL_DAYS = (120, 180, 270, 365, 730, 1095)
ROWS_SHOWN, DAYS_SHOWN = 5, (7, 30, 90, 365)


@dataclass(frozen=True, eq=False)
class Curves:
    """Cumulative incidence for many rows, by cause.

    Attributes:
        times: Rising knots, from 0 to the end of the training data's follow-up.
        incidence: Shape (causes, rows, knots).
        causes: The event code of each cause. Readmission (1) comes first.
        steps: Whether a curve stays level between knots, or runs straight from one to the next.
        rows: Whose curves these are, when they were predicted from files.
        reach: For curves that count from a day at home, how many days of follow-up each has left. Later risks are NaN.

    Examples:
        >>> curves = Curves(np.array([0, 30, 90]), np.array([[[0, 0.2, 0.6]]]))
        >>> curves.risk([15, 30])
        array([[0.1, 0.2]])
        >>> curves.median()
        array([75.])
        >>> curves.given_home(30).risk(90).round(2)
        array([0.5])
    """

    times: Array
    incidence: Array
    causes: tuple[int, ...] = (READMITTED,)
    steps: bool = False
    rows: pl.DataFrame | None = None
    reach: Array | None = None

    def __len__(self) -> int:
        return self.incidence.shape[1]

    def __repr__(self) -> str:
        return f"Curves({len(self):,} rows, to day {self.times[-1]:g}, causes {self.causes})"

    def _repr_html_(self) -> str:
        shown = self[:ROWS_SHOWN]
        table = pl.DataFrame({f"risk_{day:g}": shown.risk(day).round(3) for day in self._days_shown()})
        if shown.rows is not None:
            table = shown.rows.hstack(table)
        return f"<p>{self!r}</p>{table._repr_html_()}"

    def __getitem__(self, which: Any) -> "Curves":
        chosen = np.atleast_1d(np.arange(len(self))[which])
        rows = None if self.rows is None else self.rows[chosen]
        reach = None if self.reach is None else self.reach[chosen]
        return replace(self, incidence=self.incidence[:, chosen], rows=rows, reach=reach)

    def risk(self, days: ArrayLike, cause: int = READMITTED) -> Array:
        """The chance of readmission on or before a day, shaped (rows,). For several days it is (rows, days)."""
        if cause not in self.causes:
            raise InputError(f"The training data had no event {cause}, so the model has no curve for it.")
        days = as_days(days)
        risk = self._at(self.incidence[self.causes.index(cause)], days)
        if self.reach is None:
            return risk
        is_past_reach = np.less.outer(self.reach, days)
        return np.where(is_past_reach, np.nan, risk)

    def risk_each(self, days: ArrayLike) -> Array:
        """The chance of readmission by a day that differs from row to row."""
        days = np.broadcast_to(as_days(days), len(self))
        risk = self._at(self.incidence[0], days, rows=np.arange(len(self)))
        return risk if self.reach is None else np.where(self.reach < days, np.nan, risk)

    def death(self, days: ArrayLike) -> Array:
        """The chance of dying by that day without having been readmitted."""
        return self.risk(days, DIED)

    def survival(self, days: ArrayLike) -> Array:
        """The chance of being alive and not readmitted at the end of that day."""
        return 1 - self.first_event().risk(days)

    def quantile(self, share: float) -> Array:
        """The day on which the risk of readmission reaches `share`; NaN where it never does."""
        if not 0 < share < 1:
            raise InputError(f"A quantile lies between 0 and 1, not at {share}.")
        risk, row = self.incidence[0], np.arange(len(self))
        reached = risk >= share - 1e-12
        after = reached.argmax(axis=1)
        day = self.times[after]
        if not self.steps:
            before = np.maximum(after - 1, 0)
            overshoot, rise = risk[row, after] - share, risk[row, after] - risk[row, before]
            day = day - ratio(overshoot, rise, otherwise=0) * (day - self.times[before])
        is_within_reach = self.reach is None or day <= self.reach
        return np.where(reached[row, after] & is_within_reach, day, np.nan)

    def median(self) -> Array:
        """The day by which readmission is as likely as not; NaN where that day is past the follow-up."""
        return self.quantile(0.5)

    def interval(self, share: float = 0.5) -> tuple[Array, Array]:
        """The days between which the middle `share` of such patients come back: by default the quartiles."""
        return self.quantile((1 - share) / 2), self.quantile((1 + share) / 2)

    def relative_risk(self, other: "Curves", days: float) -> Array:
        """How many times likelier each row is to be back by that day than the matching row (or only row) of `other`."""
        return ratio(self.risk(days), other.risk(days))

    def sooner_than(self, other: "Curves") -> Array:
        """The chance that each row is back before the matching row (or only row) of `other`, given that either is."""
        days = np.union1d(self.times, other.times)
        days = days[days <= min(self.times[-1], other.times[-1])]
        ours, theirs = self.risk(days), other.risk(days)
        other_not_back = 1 - theirs + np.diff(theirs, prepend=0) / 2  # Two returns in one interval count half.
        back_first = (np.diff(ours, prepend=0) * other_not_back).sum(axis=1)
        either_back = 1 - (1 - ours[:, -1]) * (1 - theirs[:, -1])
        return ratio(back_first, either_back)

    def first_event(self) -> "Curves":
        """The curves for an event of any kind."""
        whole = self.incidence if len(self.causes) == 1 else self.incidence.sum(axis=0, keepdims=True)
        return replace(self, incidence=whole, causes=(READMITTED,))

    def area(self, until: float) -> Array:
        """The area under the readmission curve: a ranking of rows that needs no single horizon."""
        self._check(np.asarray(until))
        # Each interval's width, cut at `until`, is shared between the knots at its two ends.
        width = np.diff(np.minimum(self.times, until))
        to_right_knot = np.zeros_like(width) if self.steps else width**2 / np.diff(self.times) / 2
        knot_weight = np.r_[width - to_right_knot, 0] + np.r_[0, to_right_knot]
        # Summed row by row: a matrix product can round equal curves differently, and so break their tie.
        return np.einsum("nt,t->n", self.incidence[0], knot_weight)

    def given_home(self, days: ArrayLike) -> "Curves":
        """The curves of patients known to be alive and at home after `days` (one number, or one a row).

        Days still count from the discharge: `given_home(7).risk(30)` covers days 8 to 30.
        """
        days = np.broadcast_to(as_days(days), len(self))
        times = np.union1d(self.times, days)
        incidence = np.stack([self._at(cause, times) for cause in self.incidence])
        so_far = incidence[:, np.arange(len(self)), np.searchsorted(times, days), None]
        return replace(self, times=times, incidence=_given_no_event(incidence, so_far))

    def counted_from(self, days: Array, times: Array) -> "Curves":
        """The curves of `given_home`, but with time counted from each row's day. `times` are the new knots, from 0."""
        since_discharge = np.minimum(days[:, None] + times, self.times[-1])
        rows = np.arange(len(self))[:, None]
        incidence = np.stack([self._at(cause, since_discharge, rows) for cause in self.incidence])
        # On the day of the discharge, that day's own events are still to come.
        so_far = incidence[:, :, :1] * (days > 0)[:, None]
        return Curves(times.astype(float), _given_no_event(incidence, so_far), self.causes, reach=self.times[-1] - days)

    def plot(self, until: float | None = None, ax: "Axes | None" = None, most: int = 10) -> "Axes":
        """Draw the first `most` readmission curves; pick others with `curves[rows].plot()`."""
        from matplotlib import pyplot, ticker

        ax = ax or pyplot.subplots()[1]
        shown = self[:most]
        names = range(len(shown)) if shown.rows is None else [" ".join(map(str, r)) for r in shown.rows.rows()]
        until = until or self.times[-1]
        days = np.r_[self.times[self.times < until], until]
        for risk, name in zip(shown.risk(days), names, strict=True):
            ax.plot(days, risk, label=str(name), drawstyle="steps-post" if self.steps else "default")
        ax.set(xlabel="Days since discharge", ylabel="Risk of readmission", xlim=(0, until), ylim=(0, None))
        ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        ax.legend(frameon=False)
        return ax

    def _days_shown(self) -> list[float]:
        return [day for day in DAYS_SHOWN if day <= self.times[-1]] or [self.times[-1]]

    def _check(self, days: Array) -> None:
        if not (days >= 0).all():
            raise InputError("A day must be a number, zero or more.")
        if (days > self.times[-1]).any():
            raise InputError(
                f"Day {days.max():g} is past the follow-up in the training data, which ends at day "
                f"{self.times[-1]:g}. Ask for an earlier day."
            )

    def _at(self, values: Array, days: ArrayLike, rows: Array | None = None) -> Array:
        """Reads one cause's `values` for every row on each of the days or, with `rows`, for each row on its own day."""

        def knot(at: Array) -> Array:
            return values.take(at, axis=1) if rows is None else values[rows, at]

        days = as_days(days)
        self._check(days)
        before = np.searchsorted(self.times, days, side="right") - 1
        if self.steps:
            return knot(before)
        low, after = knot(before), np.searchsorted(self.times, days)
        fraction = ratio(days - self.times[before], self.times[after] - self.times[before], otherwise=0)
        return low + fraction * (knot(after) - low)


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

    def _days_shown(self) -> list[float]:
        return [self.times[-1]]

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise InputError(
            f"This model learnt from a yes/no outcome, so it gives only the risk at its horizon, {self.times[-1]:g}. "
            "For other days, train on data that says when each event happened."
        )

    quantile = area = sooner_than = given_home = counted_from = plot = _refuse

    def _check(self, days: Array) -> None:
        if (days != self.times[-1]).any():
            self._refuse()


def days_ahead(until: float, horizon: float) -> Array:
    """Returns the knots of a curve that counts from a day at home: every day at first, then ever fewer.

    The days that are often asked for are always among them.
    """
    later = np.geomspace(DAILY_KNOTS, max(until, DAILY_KNOTS), LATER_KNOTS).round()
    often_asked_for = [*USUAL_DAYS, 7 / 30 * horizon, horizon, 3 * horizon, until]
    knots = np.unique([*range(DAILY_KNOTS), *later, *often_asked_for])
    return knots[knots <= until]


def _given_no_event(incidence: Array, so_far: Array) -> Array:
    """Conditions each cause's incidence on there having been no event yet. `so_far` is its incidence until now."""
    still_to_come = np.maximum(incidence - so_far, 0)
    event_free = 1 - so_far.sum(axis=0)
    return np.minimum(ratio(still_to_come, event_free, otherwise=0), 1)
