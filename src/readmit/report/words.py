"""How numbers and models are written on a page."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from readmit.features.labels import label
from readmit.features.titles import title
from readmit.metrics.intervals import Estimate
from readmit.study.describe import SMALLEST_COUNT

MODELS = {
    "km": "The same curve for everybody",
    "lace": "The LACE index",
    "xgboost": "Boosted trees, yes/no label",
    "dnn": "Network on codes, yes/no label",
    "nmtlr": "Survival network on features",
    "smtlr": "Survival network on codes",
    "ensemble": "Trees, network and Cox, combined",
    "cox": "Cox regression",
    "gboost": "Boosted trees, Cox loss",
    "deepsurv": "Network, Cox loss",
    "resdeeps-elu": "Residual network, ELU",
    "resdeeps-celu": "Residual network, CELU",
    "resdeeps-gelu": "Residual network, GELU",
    "deephit": "Network on time bins",
    "maxsurv": "Maxout network",
    "emaxsurv": "Maxout network with weather",
}
BLANK = "–"


class Terms(NamedTuple):
    """Records have discharges, readmissions and days. One table has only rows, events and times."""

    rows: str
    event: str
    events: str
    had: str
    within: str
    day: str
    axis: str
    calls: str

    @classmethod
    def of(cls, records: bool, horizon: float) -> "Terms":
        if records:
            within = f"within {horizon:g} days"
            return cls(
                "discharges",
                "readmission",
                "readmissions",
                "were readmitted",
                within,
                "Day",
                "Days since discharge",
                "calls",
            )
        return cls("rows", "event", "events", "had the event", f"by time {horizon:g}", "Time", "Time", "flags")


def model(spec: str) -> str:
    return MODELS[spec.partition(":")[0].strip()]


def count(number: int) -> str:
    """A count small enough to point at a person is not given."""
    return f"under {SMALLEST_COUNT}" if 0 < number < SMALLEST_COUNT else f"{number:,}"


def counts(numbers: Sequence[int]) -> list[str]:
    """Counts with a known total. If one is hidden the others are rounded, so that it cannot be worked out."""
    if not any(0 < number < SMALLEST_COUNT for number in numbers):
        return [count(number) for number in numbers]
    return [count(n) if n < SMALLEST_COUNT else "11 to 14" if n < 15 else f"≈{round(n, -1):,}" for n in numbers]


def percent(share: float, places: int = 1) -> str:
    return BLANK if math.isnan(share) else f"{share:.{places}%}"


def fixed(value: float, places: int = 3, sign: str = "") -> str:
    return BLANK if math.isnan(value) else f"{value:{sign}z.{places}f}".replace("-", "−")


def interval(estimate: Estimate, places: int = 3, sign: str = "") -> str:
    if math.isnan(estimate.low):
        return ""
    return f"{fixed(estimate.low, places, sign)} to {fixed(estimate.high, places, sign)}"


def figures(value: float) -> str:
    """About three significant figures."""
    return fixed(value, 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2)


def p(value: float) -> str:
    return "<0.001" if value < 0.001 else fixed(value)


def feature(name: str) -> str:
    if name.startswith("diagnosis: icd"):
        name = f"diagnosis: {title(name.removeprefix('diagnosis: '), {})}"
    return "All four" if name == "all" else label(name)
