"""What a model is given."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from readmit.arrays import Array
from readmit.errors import InputError
from readmit.features.histories import Histories


@dataclass(frozen=True, eq=False)
class Inputs:
    """A table of numbers and categories, the number of each row's patient, and any coded histories."""

    table: pl.DataFrame
    patient: Array
    histories: Histories | None = None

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
        return cls(X, np.arange(X.height))

    @property
    def coded(self) -> Histories:
        if self.histories is None:
            raise InputError(
                "This model was trained on records. Give it the `X` of `readmit.prepare`, not a plain table."
            )
        return self.histories

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.table.width

    def __len__(self) -> int:
        return len(self.patient)

    def __getitem__(self, rows: Any) -> "Inputs":
        rows = np.arange(len(self))[rows]
        return Inputs(self.table[rows], self.patient[rows], self.histories and self.histories[rows])

    def drop(self, columns: list[str]) -> "Inputs":
        return replace(self, table=self.table.drop(columns))
