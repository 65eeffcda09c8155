"""What moved each patient's risk: the fall in it when a feature is made typical, or a code is taken out of the history.

This describes the model, not the patient's biology: taking a cause of the forecast away need not prevent a return.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from readmit.codes.titles import title, token_titles
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.features.blocks.lace import SUMS, with_sums_updated
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs
from readmit.features.timeline import STAY_MARKERS
from readmit.metrics.accuracy import mean_of
from readmit.metrics.intervals import resample
from readmit.models import Model

MOST_CODES, BATCH = 60, 20_000
SMALLEST_CHANGE = 0.002
SAMPLE = 400

Direction = Literal["raises", "lowers", "mixed"]


@dataclass(frozen=True)
class Driver:
    """How much a feature or a token moves the risk over a cohort. Format 1 saved no interval or direction.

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


class Removal(NamedTuple):
    """One thing taken from one row: the feature `name`, or else the token `name`, whose latest code is `code`."""

    row: int
    name: str
    token_number: int = -1
    code: str = ""
    days_ago: int = 0


@dataclass(frozen=True)
class Explainer:
    model: Model
    profile: Encoding
    titles: Mapping[str, str]

    def reasons(self, inputs: Inputs, most: int = 3) -> list[list[str]]:
        """For each row, the few things that raised its risk most, in words."""
        reasons: list[dict[str, str]] = [{} for _ in range(len(inputs))]
        removals = self._removals(inputs)
        falls = self._falls_in_risk(inputs, removals)
        for i in np.argsort(-falls.round(7), kind="stable"):
            row, name = removals[i].row, removals[i].name
            if falls[i] >= SMALLEST_CHANGE and len(reasons[row]) < most:
                # The main diagnosis is both a feature and a token, and is worth saying once.
                is_code = name in inputs.spec and inputs.spec[name].kind == "code"
                reasons[row].setdefault(inputs.table[name][row] if is_code else name, self._words(removals[i], inputs))
        return [list(each.values()) for each in reasons]

    def drivers(self, inputs: Inputs) -> tuple[Driver, ...]:
        """The same over a sample of rows, the weightiest first. A token that few of them have is left out."""
        words = {} if inputs.timeline is None else token_titles(inputs.timeline.common_codes(), self.titles)
        sample = inputs[np.random.default_rng(0).permutation(len(inputs))[:SAMPLE]]
        removals = self._removals(sample)
        falls: dict[str, Array] = {}
        for removal, fall in zip(removals, self._falls_in_risk(sample, removals), strict=True):
            falls.setdefault(removal.name, np.full(len(sample), np.nan))[removal.row] = fall
        named = {
            name: np.nan_to_num(fall)
            for name, fall in falls.items()
            if np.nansum(np.abs(fall)) / len(sample) > 1e-6
            if name in sample.spec or privacy.is_group(sample.patient[~np.isnan(fall)])
        }
        weights = resample({name: mean_of(np.abs(fall)) for name, fall in named.items()}, sample.patient)
        drivers = (
            Driver(
                name,
                sample.spec.label(name) if name in sample.spec else words.get(name) or title(name, self.titles),
                *weights[name].estimate(),
                self._direction(name, fall, sample),
            )
            for name, fall in named.items()
        )
        return tuple(sorted(drivers, key=lambda driver: (driver.weight, driver.name), reverse=True))

    def _removals(self, inputs: Inputs) -> list[Removal]:
        features = [
            Removal(row, name)
            for name, typical in self._typical(inputs).items()
            for row in inputs.table[name].ne_missing(typical).arg_true()
        ]
        codes_matter = inputs.timeline is not None and (self.model.reads_codes or "charlson" in inputs.table.columns)
        return features + (_token_removals(inputs) if codes_matter else [])

    def _typical(self, inputs: Inputs) -> dict[str, float | str | None]:
        """LACE and Charlson are not among them: what they sum up is the plainer reason."""
        sums = () if inputs.timeline is None else SUMS
        return {name: value for name, value in self.profile.typical().items() if name not in sums}

    def _falls_in_risk(self, inputs: Inputs, removals: list[Removal]) -> Array:
        risk, falls = self.model.predict_risk(inputs), np.zeros(len(removals))
        for start in range(0, len(removals), BATCH):
            batch = removals[start : start + BATCH]
            risk_without = self.model.predict_risk(self._without(inputs, batch))
            falls[start : start + BATCH] = risk[[removal.row for removal in batch]] - risk_without
        return falls

    def _without(self, inputs: Inputs, removals: list[Removal]) -> Inputs:
        """A copy of its row for each removal, with that one thing taken out."""
        copies = inputs[[removal.row for removal in removals]]
        removed = pl.Series([removal.name for removal in removals])
        table = copies.table.with_columns(
            pl.when(removed == name).then(pl.lit(typical)).otherwise(name).alias(name)
            for name, typical in self._typical(inputs).items()
        )
        tokens = np.array([removal.token_number for removal in removals])
        timeline = None if copies.timeline is None else copies.timeline.without_token(tokens)
        return with_sums_updated(copies, replace(copies, table=table, timeline=timeline))

    def _direction(self, name: str, falls: Array, inputs: Inputs) -> Direction:
        """One way, if three quarters of the change goes that way."""
        if name in self.profile.levels:
            return "mixed"
        above_typical: Array | float = 1.0
        if name in self.profile.numbers:
            median = self.profile.fill[self.profile.numbers.index(name)]
            above_typical = np.nan_to_num(np.sign(inputs.table[name].cast(float).to_numpy() - median))
        balance = (above_typical * falls).sum() / np.abs(falls).sum()
        return "raises" if balance >= 0.5 else "lowers" if balance <= -0.5 else "mixed"

    def _words(self, removal: Removal, inputs: Inputs) -> str:
        if removal.code:
            near = {0: "at discharge", 1: "the day before discharge"}
            when = near.get(removal.days_ago, f"last recorded {removal.days_ago} days before discharge")
            return f"{title(removal.code, self.titles)}, {when}"
        feature, value = inputs.spec[removal.name], inputs.table[removal.name][removal.row]
        if value is None:
            return f"{feature.label}: {feature.blank_means or 'not recorded'}"
        if isinstance(value, str):
            is_code = feature.kind == "code" and ":" in value
            return f"{feature.label}: {title(value, self.titles) if is_code else value.replace('_', ' ')}"
        if feature.name in self.profile.flags:
            return f"{feature.label}: {'yes' if value else 'no'}"
        typical = self.profile.typical()[feature.name]
        comparison = "" if typical is None else f" (typically {_number(float(typical), feature.unit)})"
        return f"{feature.label}: {_number(value, feature.unit)}{comparison}"


def _token_removals(inputs: Inputs) -> list[Removal]:
    """Each row's latest tokens. Admissions and discharges are not among them: features say the same more plainly."""
    timeline, removals = inputs.coded, []
    tokens, token_of_code = timeline.tokens()
    for row in range(len(inputs)):
        entries = timeline.entries(row)
        newest_first, days_ago = entries.code[::-1], entries.days_ago[::-1]
        _, latest_of_each_token = np.unique(token_of_code[newest_first], return_index=True)
        for i in np.sort(latest_of_each_token)[:MOST_CODES]:
            code, number = timeline.names[newest_first[i]], int(token_of_code[newest_first[i]])
            if not code.startswith(STAY_MARKERS):
                removals.append(Removal(row, tokens[number], number, code, int(days_ago[i])))
    return removals


def _number(value: float, unit: str) -> str:
    if unit == "years":  # An age is the years completed.
        return str(math.floor(value))
    return f"{value:,.0f}" if abs(value) >= 20 else f"{value:.3g}"
