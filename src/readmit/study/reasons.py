"""What moved each patient's risk: the fall in it when a feature is made typical, or a code is taken out of the history.

This describes the model, not the patient's biology: taking a cause of the forecast away need not prevent a return.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.arrays import Array
from readmit.features.documents import token_of
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs
from readmit.features.labels import label
from readmit.features.lace import rescored
from readmit.features.titles import title
from readmit.models import Model
from readmit.study.describe import SMALLEST_COUNT

MOST_CODES, BATCH = 60, 20_000
SMALLEST_CHANGE = 0.002
SAMPLE = 400


class Driver(NamedTuple):
    """Over a cohort: the mean size of a feature's or token's change, and the mean change where there is one."""

    name: str
    words: str
    weight: float
    change: float


class _Trial(NamedTuple):
    row: int
    name: str
    family: int = -1
    code: str = ""
    days_ago: int = 0


@dataclass(frozen=True)
class Explainer:
    model: Model
    profile: Encoding
    titles: Mapping[str, str]

    def reasons(self, inputs: Inputs, most: int = 3) -> list[list[str]]:
        """For each row, the few things that raised its risk most, in words."""
        found: list[list[str]] = [[] for _ in range(len(inputs))]
        said = set()
        trials, changes = self._changes(inputs)
        for i in np.argsort(-changes.round(7), kind="stable"):
            trial = trials[i]
            if changes[i] >= SMALLEST_CHANGE and len(found[trial.row]) < most:
                # The main diagnosis is both a feature and a code, and is worth saying once.
                subject = trial.row, inputs.table["diagnosis"][trial.row] if trial.name == "diagnosis" else trial.name
                if subject not in said:
                    said.add(subject)
                    found[trial.row].append(self._words(trial, inputs.table))
        return found

    def drivers(self, inputs: Inputs) -> list[Driver]:
        """The same over a sample of rows, the weightiest first. A code needs 11 patients of the sample to be named."""
        inputs = inputs[np.random.default_rng(0).permutation(len(inputs))[:SAMPLE]]
        trials, changes = self._changes(inputs)
        if not trials:
            return []
        table = pl.DataFrame(trials).with_columns(
            change=changes, patient=pl.lit(pl.Series(inputs.patient)).gather("row")
        )
        summed = table.group_by("name").agg(
            pl.col("code").mode().min(),
            weight=pl.col("change").abs().sum() / len(inputs),
            change=pl.col("change").mean(),
            patients=pl.col("patient").n_unique(),
        )
        named = summed.filter((pl.col("code") == "") | (pl.col("patients") >= SMALLEST_COUNT), pl.col("weight") > 1e-6)
        return [
            Driver(name, title(code, self.titles) if code else label(name), weight, change)
            for name, code, weight, change, _ in named.sort("weight", "name", descending=True).rows()
        ]

    def _changes(self, inputs: Inputs) -> tuple[list[_Trial], Array]:
        # LACE and Charlson only sum up other things, which are the plainer reasons. They change along with those.
        sums = ("lace", "charlson") if inputs.histories else ()
        typical = {name: value for name, value in self.profile.typical().items() if name not in sums}
        trials = [
            _Trial(row, name)
            for name, value in typical.items()
            for row in inputs.table[name].ne_missing(value).arg_true()
        ]
        histories = inputs.histories
        if histories and (self.model.reads_codes or "charlson" in inputs.table.columns):
            family = np.unique([token_of(name) for name in histories.names], return_inverse=True)[1]
            for row in range(len(inputs)):
                codes, ago = (each[::-1] for each in histories.events(row))
                for i in np.sort(np.unique(family[codes], return_index=True)[1])[:MOST_CODES]:
                    name = histories.names[codes[i]]
                    if not name.startswith(("admission:", "discharge:")):  # Features say the same more plainly.
                        trials.append(_Trial(row, token_of(name), int(family[codes[i]]), name, int(ago[i])))
            inputs = replace(
                inputs, histories=replace(histories, windows=histories.windows._replace(family=family.astype(np.int32)))
            )
        risk, changes = self.model.predict_risk(inputs), np.zeros(len(trials))
        for start in range(0, len(trials), BATCH):
            rows, names, families, *_ = zip(*trials[start : start + BATCH], strict=True)
            changed, what = inputs[list(rows)], pl.Series(names)
            columns = (
                pl.when(what == name).then(pl.lit(value)).otherwise(name).alias(name) for name, value in typical.items()
            )
            muted = changed.histories and replace(
                changed.histories, windows=changed.histories.windows._replace(muted=np.array(families, np.int32))
            )
            table = changed.table.with_columns(columns)
            table = rescored(changed.table, table, muted) if muted else table
            changes[start : start + BATCH] = risk[list(rows)] - self.model.predict_risk(
                Inputs(table, changed.patient, muted)
            )
        return trials, changes

    def _words(self, trial: _Trial, table: pl.DataFrame) -> str:
        if trial.code:
            when = {0: "at discharge", 1: "the day before discharge"}.get(
                trial.days_ago, f"last recorded {trial.days_ago} days before discharge"
            )
            return f"{title(trial.code, self.titles)}, {when}"
        name, value, usual = trial.name, table[trial.name][trial.row], self.profile.typical()[trial.name]
        if value is None:
            return f"{label(name)}: not recorded"
        if isinstance(value, str):
            coded = name == "diagnosis" and ":" in value
            return f"{label(name)}: {title(value, self.titles) if coded else value.replace('_', ' ')}"
        if name in self.profile.flags:
            return f"{label(name)}: {'yes' if value else 'no'}"
        return f"{label(name)}: {_number(value)}" + ("" if usual is None else f" (typically {_number(usual)})")


def _number(value: float | str) -> str:
    return f"{value:,.0f}" if abs(float(value)) >= 20 else f"{value:.3g}"
