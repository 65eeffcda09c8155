"""Late coding. A stay's diagnoses are coded days after it ends: there in training, absent on the first morning."""

from dataclasses import replace

import numpy as np
import polars as pl

from readmit.core.arrays import Array
from readmit.features.blocks.lace import with_sums_updated
from readmit.features.inputs import Inputs
from readmit.features.timeline import NEVER


def coded_late(inputs: Inputs) -> bool:
    """Whether any of these stays has diagnoses of its own that could be missing."""
    return inputs.timeline is not None and bool(inputs.timeline.stay_is_coded().any())


def uncoded(inputs: Inputs) -> Inputs:
    """The inputs without any diagnosis dated in the stay itself."""
    return _without(inputs, inputs.coded.windows.admit)


def as_coded_and_not(inputs: Inputs, late: bool) -> list[Inputs]:
    return [inputs, uncoded(inputs)] if late else [inputs]


def partly_uncoded(inputs: Inputs, seed: int) -> Inputs:
    """By lot, a fifth of rows lose all of their stay's diagnoses, and a tenth those dated at the discharge."""
    windows, lot = inputs.coded.windows, np.random.default_rng(seed).random(len(inputs))
    return _without(inputs, np.select([lot < 0.2, lot < 0.3], [windows.admit, windows.discharge], NEVER))


def _without(inputs: Inputs, from_day: Array) -> Inputs:
    table = inputs.table.with_columns(pl.when(pl.Series(from_day == NEVER)).then(pl.col("^diagnosis$")))
    return with_sums_updated(
        inputs, replace(inputs, table=table, timeline=inputs.coded.without_diagnoses_from(from_day))
    )
