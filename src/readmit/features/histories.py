"""Every patient's coded events, sorted once, with each discharge's window on them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numba
import numpy as np
import polars as pl

from readmit.arrays import Array
from readmit.cohort import Cohort
from readmit.errors import InputError
from readmit.records import EVENTS

# Within a day, events go in this order of systems, with all others where the "" stands, and then by code.
SYSTEM_ORDER = ("visit", "admission", "icd9", "icd10", "", "discharge")
DIAGNOSES = ("icd9:", "icd10:", "diagnosis:")
NEVER = 2**31 - 1
CODE_BITS, DAY_BITS, DAY_ZERO = 21, 18, 50_000


class Windows(NamedTuple):
    """What compiled code reads. Row r's events are `start[r]` to `stop[r]`, where `visible` allows."""

    # For each event
    code: Array
    day: Array
    known: Array
    # For each code
    is_diagnosis: Array
    family: Array
    # For each row. Diagnoses from the day `uncoded_from` on, and codes of the `muted` family, are hidden.
    start: Array
    stop: Array
    admit: Array
    discharge: Array
    uncoded_from: Array
    muted: Array

    @classmethod
    def of(
        cls, names: list[str], events: tuple[Array, Array, Array], rows: tuple[Array, Array, Array, Array]
    ) -> "Windows":
        """With nothing hidden."""
        is_diagnosis = np.array([name.startswith(DIAGNOSES) for name in names])
        never = np.full(len(rows[0]), NEVER, np.int32)
        return cls(*events, is_diagnosis, np.zeros(len(names), np.int32), *rows, never, never)


@numba.njit(cache=True, inline="always")
def visible(w: Windows, row: int, i: int) -> bool:
    uncoded = w.day[i] >= w.uncoded_from[row] and w.is_diagnosis[w.code[i]]
    return w.known[i] <= w.discharge[row] and not uncoded and w.family[w.code[i]] != w.muted[row]


@dataclass(frozen=True, eq=False)
class Histories:
    """`names` spells each code as "system:code". Taking rows shares the events, and copies only the windows.

    Without an events table (`from_events`), they hold just the stays' own tokens.
    """

    names: list[str]
    windows: Windows
    from_events: bool = True

    def __getitem__(self, rows: Array) -> "Histories":
        per_row = Windows._fields[Windows._fields.index("start") :]
        return replace(
            self, windows=self.windows._replace(**{name: getattr(self.windows, name)[rows] for name in per_row})
        )

    def stay_is_coded(self) -> Array:
        """Whether each row has a diagnosis that is dated in its own stay, and known."""
        return _stay_is_coded(self.windows)

    def events(self, row: int) -> tuple[Array, Array]:
        """One row's codes, and how many days before its discharge each was: the oldest first."""
        found = _events(self.windows, row)
        return self.windows.code[found], self.windows.discharge[row] - self.windows.day[found]

    def latest(self) -> "Histories":
        """One row for each patient: the last, whose history holds the others'."""
        order = np.lexsort((self.windows.stop, self.windows.start))
        return self[order[np.diff(self.windows.start[order], append=-1) != 0]]

    def before(self, day: int) -> "Histories":
        """As they stood on the eve of that day."""
        return replace(self, windows=self.windows._replace(discharge=np.minimum(self.windows.discharge, day - 1)))

    def counts(self) -> Array:
        """How often each code occurs among these rows' patients, up to each one's last discharge."""
        return _counts(self.latest().windows, len(self.names))


def code_order(name: str) -> tuple[int, str, str]:
    system, code = name.split(":", 1)
    return SYSTEM_ORDER.index(system if system in SYSTEM_ORDER else ""), system, code


def build_histories(recorded: pl.LazyFrame | None, cohort: Cohort, ignored: Collection[str] = ()) -> Histories:
    """The recorded events, with each stay's admission, principal diagnosis and discharge among them."""
    indexes = cohort.indexes
    patients = indexes["patient_id"].unique(maintain_order=True)
    events = pl.concat([*([] if recorded is None else [recorded.collect()]), _of_stays(cohort, ignored)])

    pair = pl.col("system").to_physical().cast(pl.Int64) * 2**32 + pl.col("code").to_physical()
    codes = (
        events.select("system", "code").unique().select(pl.format("{}:{}", "system", "code").alias("name"), pair=pair)
    )
    if codes.height >= 2**CODE_BITS:
        raise InputError(f"The events have over {2**CODE_BITS:,} different codes. Leave out free text and values.")
    names = codes["name"].to_list()
    codes = codes[sorted(range(len(names)), key=lambda i: code_order(names[i]))]

    # Patient, day and code in one integer: a single sort, and then a binary search for each window.
    patient = _numbered(pl.col("patient_id"), patients)
    events = events.select(
        key=_key(patient, pl.col("date")) + _numbered(pair, codes["pair"]), known=pl.col("known").to_physical()
    ).drop_nulls("key")
    late = events["known"].count()
    events = events.with_columns(pl.col("known").fill_null(-DAY_ZERO)).sort("key", "known") if late else events
    keys = events["key"].to_numpy() if late else np.sort(events["key"].to_numpy())
    first = np.diff(keys, prepend=-1) != 0  # A code counts once a day.
    keys = keys[first]
    day = ((keys >> CODE_BITS) % 2**DAY_BITS - DAY_ZERO).astype(np.int32)

    patient = pl.col("patient_id").rle_id().cast(pl.Int64)
    bounds = indexes.select(
        start=patient * 2 ** (DAY_BITS + CODE_BITS), stop=_key(patient, pl.col("discharge")) + 2**CODE_BITS
    )
    names = codes["name"].to_list()
    known = np.maximum(day, events["known"].to_numpy()[first]) if late else day
    start, stop = (np.searchsorted(keys, bound.to_numpy()) for bound in bounds)
    admit, discharge = (indexes[name].to_physical().to_numpy().copy() for name in ("admit", "discharge"))
    windows = Windows.of(names, ((keys % 2**CODE_BITS).astype(np.int32), day, known), (start, stop, admit, discharge))
    return Histories(names, windows, recorded is not None)


def _of_stays(cohort: Cohort, ignored: Collection[str]) -> pl.DataFrame:
    def unless_ignored(name: str, code: pl.Expr) -> pl.Expr:
        return pl.lit("ANY") if name in ignored else code.fill_null("ANY")

    def events(table: pl.DataFrame, date: str, system: pl.Expr, code: pl.Expr) -> pl.DataFrame:
        return table.select("patient_id", date=pl.col(date).dt.date(), system=system, code=code)

    urgency = pl.col("emergency").replace_strict({True: "EMERGENCY", False: "ELECTIVE"}, default=None)
    disposition = pl.col("disposition").str.to_uppercase()
    parts = [
        events(cohort.episodes, "admit", pl.lit("admission"), unless_ignored("emergency", urgency)),
        events(cohort.episodes, "discharge", pl.lit("discharge"), unless_ignored("disposition", disposition)),
    ]
    if "diagnosis" not in ignored:
        parts.append(events(cohort.stays, "discharge", pl.col("diagnosis_system"), pl.col("diagnosis")))
    return pl.concat(parts, how="vertical_relaxed").drop_nulls().with_columns(known=None).cast(EVENTS)


def _numbered(values: pl.Expr, order: pl.Series) -> pl.Expr:
    return values.replace_strict(order, pl.int_range(order.len(), eager=True), default=None, return_dtype=pl.Int64)


def _key(patient: pl.Expr, date: pl.Expr) -> pl.Expr:
    return (patient * 2**DAY_BITS + date.to_physical() + DAY_ZERO) * 2**CODE_BITS


@numba.njit(cache=True, nogil=True)
def _counts(w: Windows, codes: int) -> Array:
    counts = np.zeros(codes, np.int64)
    for row in range(len(w.start)):
        for i in range(w.start[row], w.stop[row]):
            counts[w.code[i]] += visible(w, row, i)
    return counts


@numba.njit(cache=True, nogil=True)
def _stay_is_coded(w: Windows) -> Array:
    coded = np.zeros(len(w.start), np.bool_)
    for row in range(len(w.start)):
        i = w.stop[row] - 1
        while i >= w.start[row] and w.day[i] >= w.admit[row] and not coded[row]:
            coded[row] = w.is_diagnosis[w.code[i]] and visible(w, row, i)
            i -= 1
    return coded


@numba.njit(cache=True, nogil=True)
def _events(w: Windows, row: int) -> Array:
    return np.array([i for i in range(w.start[row], w.stop[row]) if visible(w, row, i)], np.int64)
