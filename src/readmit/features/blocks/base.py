"""What a block computes its features from."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from readmit.cohort import Cohort
from readmit.features.timeline import Timeline

Columns = Mapping[str, pl.Series]
"""The features of the earlier blocks, by name."""


class Discharges(NamedTuple):
    """The discharges to compute features for.

    Attributes:
        people: The row of the patients table for each index discharge.
        timeline: The coded events, as known at each discharge.
        results: The measurements likewise, or None if the spec has no tests.
    """

    cohort: Cohort
    people: pl.DataFrame
    timeline: Timeline
    results: Timeline | None
    weather: pl.DataFrame | None
