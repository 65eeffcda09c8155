"""What a block computes its features from."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from readmit.cohort import Cohort
from readmit.features.timeline import Timeline

Columns = Mapping[str, pl.Series]
"""The features of the earlier blocks, by name."""


class Discharges(NamedTuple):
    """`people` has each index's row of the patients table, and `timeline` and `results` its windows on the past."""

    cohort: Cohort
    people: pl.DataFrame
    timeline: Timeline
    results: Timeline | None
    weather: pl.DataFrame | None
