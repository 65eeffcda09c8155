"""What a model is given."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from readmit.core.arrays import Array
from readmit.core.errors import InputError
from readmit.features.spec import Feature, FeatureSpec
from readmit.features.timeline import Timeline


@dataclass(frozen=True, eq=False)
class Inputs:
    """A table of features, the number of each row's patient, what each column is, and any coded history."""

    table: pl.DataFrame
    patient: Array
    spec: FeatureSpec
    timeline: Timeline | None = None

    @classmethod
    def of(cls, X: Any) -> "Inputs":
        """From a NumPy array or a pandas or Polars table. Each row is then a patient of its own."""
        if isinstance(X, Inputs):
            return X
        if not hasattr(X, "columns"):
            matrix = np.asarray(X, dtype=float)
            if matrix.ndim != 2:
                raise ValueError("X must have a row for each subject and a column for each feature.")
            X = pl.from_numpy(matrix, [f"x{i}" for i in range(matrix.shape[1])], orient="row")
        elif not isinstance(X, pl.DataFrame):
            X = pl.DataFrame([pl.Series(str(name), column) for name, column in X.items()])
        return cls(X, np.arange(X.height), FeatureSpec.of_table(X))

    @property
    def coded(self) -> Timeline:
        if self.timeline is None:
            raise InputError(
                "This model was trained on records. Give it the `X` of `readmit.prepare`, not a plain table."
            )
        return self.timeline

    @property
    def has_events(self) -> bool:
        return self.timeline is not None and self.timeline.from_events

    @property
    def features(self) -> list[Feature]:
        """What each column is."""
        return [self.spec[name] for name in self.table.columns]

    @property
    def weather_columns(self) -> list[str]:
        return [feature.name for feature in self.features if feature.block == "weather"]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.table.width

    def __len__(self) -> int:
        return len(self.patient)

    def __getitem__(self, rows: Any) -> "Inputs":
        rows = np.arange(len(self))[rows]
        return Inputs(
            self.table[rows], self.patient[rows], self.spec, None if self.timeline is None else self.timeline[rows]
        )

    def drop(self, columns: list[str]) -> "Inputs":
        return replace(self, table=self.table.drop(columns))

    def for_models(self) -> "Inputs":
        """Without the features that are there only to describe the patients."""
        return self.drop([feature.name for feature in self.features if feature.role != "input"])
