"""How numbers and models are written on a page."""

import math

from readmit.metrics.intervals import Estimate
from readmit.study.evidence import SMALLEST_COUNT

MODELS = {
    "km": "The same curve for everybody",
    "lace": "The LACE index",
    "xgboost": "Boosted trees, yes/no label",
    "dnn": "Network on codes, yes/no label",
    "nmtlr": "Survival network on features",
    "smtlr": "Survival network on codes",
    "cox": "Cox regression",
    "gboost": "Boosted trees, Cox loss",
    "maxsurv": "Maxout network",
    "emaxsurv": "Maxout network with weather",
}
BLANK = "–"


def model(spec: str) -> str:
    return MODELS[spec.partition(":")[0].strip()]


def count(number: int) -> str:
    """A count small enough to point at a person is not given."""
    return f"under {SMALLEST_COUNT}" if 0 < number < SMALLEST_COUNT else f"{number:,}"


def percent(share: float, places: int = 1) -> str:
    return BLANK if math.isnan(share) else f"{share:.{places}%}"


def fixed(value: float, places: int = 3, sign: str = "") -> str:
    return BLANK if math.isnan(value) else f"{value:{sign}z.{places}f}".replace("-", "−")


def interval(estimate: Estimate, places: int = 3, sign: str = "") -> str:
    if math.isnan(estimate.low):
        return ""
    return f"{fixed(estimate.low, places, sign)} to {fixed(estimate.high, places, sign)}"
