"""Late coding. A stay is coded days after it ends: its codes are there in training, and absent on the first morning."""

from dataclasses import replace

import numpy as np
import polars as pl

from readmit.core.arrays import Array
from readmit.features.blocks import hospital_score
from readmit.features.blocks.lace import with_sums_updated
from readmit.features.inputs import Inputs
from readmit.features.spec import ANY_DIAGNOSIS


def coded_late(inputs: Inputs) -> bool:
    """Whether a stay that is not coded yet can be told from one that has nothing to code."""
    return inputs.timeline is not None and inputs.spec.coding.sign in (ANY_DIAGNOSIS, *inputs.table.columns)


def awaits_coding(inputs: Inputs) -> Array:
    """Returns whether each row lacks the sign of having been coded, as of that row's day."""
    sign = inputs.spec.coding.sign
    if sign is None or not coded_late(inputs):
        return np.zeros(len(inputs), bool)
    if sign == ANY_DIAGNOSIS:  # Asking what one code adds to a risk does not undo the coding.
        return ~inputs.coded.with_every_token().stay_is_coded()
    return inputs.table[sign].is_null().to_numpy()


def uncoded(inputs: Inputs, rows: Array | None = None) -> Inputs:
    """Returns the inputs as they were before their stays were coded: for the rows of this mask, or for all."""
    rows = np.ones(len(inputs), bool) if rows is None else rows
    if not coded_late(inputs) or not rows.any():
        return inputs
    coding = inputs.spec.coding
    columns = [name for name in coding.features if name in inputs.table]
    table = inputs.table.with_columns(pl.when(pl.Series(~rows)).then(name).alias(name) for name in columns)
    withheld = replace(inputs, table=table, timeline=inputs.coded.uncoded(rows, coding))
    return replace(withheld, table=_with_scores_updated(inputs.at_discharge(), withheld.at_discharge()))


def without_partial_coding(inputs: Inputs) -> Inputs:
    """Takes from each stay that awaits its coding what has come of it so far, so that all such stays look alike."""
    return uncoded(inputs, awaits_coding(inputs))


def _with_scores_updated(before: Inputs, after: Inputs) -> pl.DataFrame:
    """Returns the table of `after`, with Charlson, LACE and HOSPITAL short of the points that were withheld."""
    table = with_sums_updated(before, after).table
    if hospital_score.NAME not in table:
        return table
    lost = hospital_score.points_for_codes(before.coded) - hospital_score.points_for_codes(after.coded)
    return table.with_columns(pl.col(hospital_score.NAME) - pl.Series(lost))
