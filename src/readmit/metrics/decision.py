"""What acting on a forecast would be worth."""

import numpy as np
from numpy.typing import ArrayLike

from readmit.core.arrays import Array, ratio
from readmit.metrics.population import checked, incidence_and_variance


def net_benefit(
    time: ArrayLike, event: ArrayLike, risk: ArrayLike, thresholds: ArrayLike, horizon: float = 30
) -> Array:
    """Cases found per row, less false alarms at the threshold's odds, when all at or above it are flagged.

    Censoring is met by the Aalen-Johansen estimate among the flagged (Vickers et al. 2008).
    """
    outcome, risk = checked(time, event, risk)

    def benefit(threshold: float) -> float:
        flagged = risk >= threshold
        if not flagged.any():
            return 0.0
        rate = incidence_and_variance(outcome.take(flagged), horizon)[0]
        return float(flagged.mean() * (rate - (1 - rate) * threshold / (1 - threshold)))

    return np.array([benefit(threshold) for threshold in np.atleast_1d(thresholds)])


def top_share(risk: Array, share: float) -> Array:
    """1 for rows in the top `share` by risk, and 0 for the rest. Rows tied at the line share what is left."""
    line = np.quantile(risk, 1 - share, method="lower")
    above, tied = risk > line, risk == line
    return above + tied * ratio(share * len(risk) - above.sum(), tied.sum()).clip(0, 1)
