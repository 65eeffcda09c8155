"""What moves the risk at discharge over a whole cohort."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from readmit.codes.titles import title, token_titles
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs
from readmit.metrics.accuracy import mean_of
from readmit.metrics.intervals import resample
from readmit.models import CurveModel
from readmit.scoring.removals import falls_in_risk, removals_of, typical_values

SAMPLE = 400
Direction = Literal["raises", "lowers", "mixed"]


@dataclass(frozen=True)
class Driver:
    """How much a feature, a test or a token moves the risk. Format 1 saved no interval or direction.

    Attributes:
        weight: The mean size of its change in a patient's risk, with the 95% interval `low` to `high`.
        direction: What having the code, or a higher value, does to the risk. It is mixed for categories.
    """

    name: str
    words: str
    weight: float
    low: float | None = None
    high: float | None = None
    direction: Direction | None = None


def drivers(model: CurveModel, profile: Encoding, titles: Mapping[str, str], inputs: Inputs) -> tuple[Driver, ...]:
    """Over a sample of the rows, the weightiest first. A token that few of them have is left out."""
    words = {} if inputs.timeline is None else token_titles(inputs.timeline.common_codes(), titles)
    sample = inputs[np.random.default_rng(0).permutation(len(inputs))[:SAMPLE]]
    named = {
        name: np.nan_to_num(fall)
        for name, fall in _falls_by_name(model, profile, sample).items()
        if np.nansum(np.abs(fall)) / len(sample) > 1e-6
        if name in sample.spec or privacy.is_group(sample.patient[~np.isnan(fall)])
    }
    weights = resample({name: mean_of(np.abs(fall)) for name, fall in named.items()}, sample.patient)
    every = (
        Driver(
            name,
            sample.spec.label(name) if name in sample.spec else words.get(name) or title(name, titles),
            *weights[name].estimate(),
            _direction(name, fall, profile, sample),
        )
        for name, fall in named.items()
    )
    return tuple(sorted(every, key=lambda driver: (driver.weight, driver.name), reverse=True))


def _falls_by_name(model: CurveModel, profile: Encoding, sample: Inputs) -> dict[str, Array]:
    """NaN for the rows that do not have the thing."""
    typical = typical_values(model, sample, profile)
    removals = removals_of(model, sample, typical)
    falls: dict[str, Array] = {}
    for removal, fall in zip(removals, falls_in_risk(model, sample, removals, typical), strict=True):
        falls.setdefault(removal.name, np.full(len(sample), np.nan))[removal.row] = fall
    return falls


def _direction(name: str, falls: Array, profile: Encoding, inputs: Inputs) -> Direction:
    """One way, if three quarters of the change goes that way."""
    if name in profile.levels:
        return "mixed"
    above_typical: Array | float = 1.0
    if name in profile.numbers:
        median = profile.fill[profile.numbers.index(name)]
        above_typical = np.nan_to_num(np.sign(inputs.table[name].cast(float).to_numpy() - median))
    balance = (above_typical * falls).sum() / np.abs(falls).sum()
    return "raises" if balance >= 0.5 else "lowers" if balance <= -0.5 else "mixed"
