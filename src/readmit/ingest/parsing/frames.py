"""Data frames, given in place of files. They are never written to disk to be read."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from readmit.core.errors import InputError, nearest
from readmit.ingest.parsing.files import BATCH_ROWS, FILE, ROW, checked_names

TABLES = ("admissions", "patients", "events", "measurements", "weather", "titles")


def named_frames(frames: Mapping[str, Any]) -> dict[str, pl.DataFrame]:
    for name in (name for name in frames if name not in TABLES):
        raise InputError(f"There is no table '{name}'. {nearest(str(name), TABLES)}")
    if frames.get("admissions") is None:
        raise InputError('The frames need one under the name "admissions".')
    return {name: as_polars(frame, name) for name, frame in frames.items() if frame is not None}


def as_polars(frame: Any, name: str) -> pl.DataFrame:
    """A pandas index counts as columns if it has names."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        frame = frame.lazy().collect()
        return frame.rename(dict(zip(frame.columns, checked_names(Path(name), frame.columns), strict=True)))
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise InputError(f"{name} is a {type(frame).__name__}. Give a path, or a pandas or Polars data frame.")
    if in_the_index := [level for level in frame.index.names if level and level not in frame.columns]:
        frame = frame.reset_index(in_the_index)
    headers = checked_names(Path(name), list(map(str, frame.columns)))
    columns = (_plain(column) for _, column in frame.items())
    return pl.DataFrame([pl.Series(header, column) for header, column in zip(headers, columns, strict=True)])


def _plain(column: Any) -> Any:
    """A pandas column as numbers, local times or text, which is all that a file could hold."""
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if column.dtype == "category":
        return column if _are_numbered(column) else column.cat.rename_categories(str)
    if getattr(column.dtype, "tz", None):
        return column.dt.tz_localize(None)
    return column.astype("string") if column.dtype.kind == "O" else column


def _are_numbered(categories: Any) -> bool:
    return categories.cat.categories.dtype.kind in ("i", "u", "f")


def numbered_categories(frames: Iterable[Any]) -> list[str]:
    """The columns that pandas knows to be categories, although their labels are numbers."""
    columns = (column for frame in frames if hasattr(frame, "iloc") for _, column in frame.items())
    return [str(each.name) for each in columns if each.dtype == "category" and _are_numbered(each)]


def frame_parts(name: str, frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    rows = frame.with_columns(pl.int_range(1, pl.len() + 1).alias(ROW), pl.lit(name, pl.Categorical).alias(FILE))
    yield rows.clear()
    yield from rows.iter_slices(BATCH_ROWS)
