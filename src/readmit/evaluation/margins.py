"""The one way to judge a figure: good, bad or not yet known, from its interval against a margin that matters."""

import math
from typing import Literal, NamedTuple

from scipy import special

from readmit.core.privacy import SMALLEST_GROUP
from readmit.metrics.intervals import Estimate

Verdict = Literal["good", "bad", "unknown"]


class Margin(NamedTuple):
    """A figure below `line` falls short by enough to matter. One below `serious` falls far short.

    Bad takes a whole interval below the line. Good takes an estimate that reaches the line, with an interval that
    rules out a serious shortfall. So "unknown" always lies between the two, and narrows as the data grow.
    """

    line: float
    serious: float

    def judge(self, figure: Estimate) -> Verdict:
        """Judges a figure for which higher is better."""
        if figure.high < self.line:
            return "bad"
        if figure.value >= self.line and figure.low > self.serious:
            return "good"
        return "unknown"

    def judge_ratio(self, ratio: Estimate) -> Verdict:
        """Judges a ratio that should be 1. It is as bad to be too high as too low by the same factor."""
        return worst(self.judge(ratio), self.judge(_inverse(ratio)))


USEFUL_RANKING = Margin(0.55, 0.55)
"""The AUROC or concordance. Chance is 0.5."""
BETTER_RANKING = Margin(0.01, 0)
"""One score's AUROC less another's."""
SAME_RANKING = Margin(-0.01, -0.02)
LATER_RANKING = Margin(-0.03, -0.1)
GROUP_RANKING = Margin(-0.05, -0.15)
LEVEL = Margin(1 / 1.1, 0.75)
"""Observed / expected."""
SLOPE = Margin(0.8, 0.6)
GROUP_LEVEL = Margin(0.8, 0.5)

EVENTS_TO_JUDGE, EVENTS_TO_RECOMMEND = 25, 100
"""With fewer events than the first, an interval from resampling is too narrow to go by. A model is not recommended,
nor recalibrated, on fewer than the second (Collins et al. 2016)."""


def is_far_short(observed: int, expected: float, margin: Margin) -> bool:
    """Whether a withheld count is far too low. It is taken at its most, so the answer tells nothing of it."""
    most = max(observed, SMALLEST_GROUP - 1)
    return bool(special.gammaincinv(most + 1, 0.975) < margin.line * expected)  # An exact Poisson bound.


def worst(*verdicts: Verdict) -> Verdict:
    if "bad" in verdicts:
        return "bad"
    return "unknown" if "unknown" in verdicts or not verdicts else "good"


def _inverse(ratio: Estimate) -> Estimate:
    value, high, low = (math.inf if each <= 0 else 1 / each for each in ratio)
    return Estimate(value, low, high)
