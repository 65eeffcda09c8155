"""Late coding. A stay's diagnoses are coded days after it ends: there in training, absent on the first morning."""

from dataclasses import replace

import numpy as np
import polars as pl

from readmit.arrays import Array
from readmit.features.histories import NEVER
from readmit.features.inputs import Inputs
from readmit.features.lace import rescored


def coded_late(inputs: Inputs) -> bool:
    """Whether any of these stays has diagnoses of its own that could be missing."""
    return inputs.histories is not None and bool(inputs.histories.stay_is_coded().any())


def uncoded(inputs: Inputs) -> Inputs:
    """The inputs without any diagnosis dated in the stay itself."""
    return _without(inputs, inputs.coded.windows.admit)


def partly_uncoded(inputs: Inputs, seed: int) -> Inputs:
    """By lot, a fifth of rows lose all of their stay's diagnoses, and a tenth those dated at the discharge."""
    windows, lot = inputs.coded.windows, np.random.default_rng(seed).random(len(inputs))
    return _without(inputs, np.select([lot < 0.2, lot < 0.3], [windows.admit, windows.discharge], NEVER))


def _without(inputs: Inputs, from_day: Array) -> Inputs:
    before, table = inputs.coded, inputs.table
    after = replace(before, windows=before.windows._replace(uncoded_from=from_day.astype(np.int32)))
    changed = table.with_columns(pl.when(pl.Series(from_day == NEVER)).then(pl.col("^diagnosis$")))
    return Inputs(rescored(table, changed, after), inputs.patient, after)
