"""Time cut into bins, for models that give each cause a chance in each bin."""

from dataclasses import dataclass

import numpy as np

from readmit.core.arrays import CENSORED, Array, Outcome
from readmit.core.curves import Curves
from readmit.metrics.population import causes_of


@dataclass(frozen=True, eq=False)
class Bins:
    """Bin j holds the times above `edges[j]`, up to and with `edges[j + 1]`. The first also holds time 0."""

    edges: Array
    causes: tuple[int, ...]

    @classmethod
    def fit(cls, outcome: Outcome, horizon: float, count: int | None = None) -> "Bins":
        """Bins with like numbers of events, by default more as there are more, and edges about the horizon."""
        times, last = outcome.time[outcome.event != CENSORED], outcome.time.max() or horizon
        count = count or int(np.clip(np.sqrt(len(times)), 2, 16))
        even = np.quantile(times, np.arange(1, count) / count, method="lower") if len(times) else np.zeros(0)
        fixed = np.array([7 * horizon / 30, horizon, 3 * horizon])
        # An edge close beside a fixed one would leave a sliver of a bin.
        even = even[(np.abs(even[:, None] - fixed) > 0.1 * fixed).all(axis=1)]
        edges = np.r_[0, even, fixed, last]
        return cls(np.unique(edges[edges <= last]), causes_of(outcome.event))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def place(self, time: Array) -> tuple[Array, Array]:
        """Each time's bin, and how much of that bin had passed. Times past the last edge fill the last bin."""
        bin = np.clip(np.searchsorted(self.edges, time) - 1, 0, len(self) - 1)
        return bin, np.minimum((time - self.edges[bin]) / np.diff(self.edges)[bin], 1)

    def seen(self, outcome: Outcome) -> Array:
        """Whether each row's event, by cause, is one that these bins hold: shape (rows, causes)."""
        return (outcome.event[:, None] == self.causes) & (outcome.time <= self.edges[-1])[:, None]

    def curves(self, incidence: Array) -> Curves:
        """From the cumulative incidence at each bin's end, shaped (causes, rows, bins)."""
        return Curves(self.edges, np.pad(np.minimum(incidence, 1), ((0, 0), (0, 0), (1, 0))), self.causes)
