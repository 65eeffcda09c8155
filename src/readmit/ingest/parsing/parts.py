"""A table's rows as every source hands them over: in parts, which are data frames with each row's file and number.

Parts are joined whole or in batches here. A user's own data frames become parts too, without being written to disk.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from readmit.core.errors import InputError, nearest
from readmit.core.values import normalise_name

FILE, ROW = "__file", "__row"
"""The columns that hold each row's file, and its number there."""
MAX_COLUMNS = 2_000
MAX_TABLE_BYTES = 8 * 2**30
BATCH_ROWS = 2**20
Parts = Iterable[pl.DataFrame]
"""A table's rows, a piece at a time. Cells are text, unless they come from Parquet or from a data frame."""


def whole(parts: Parts) -> pl.DataFrame:
    """Join the parts into one frame, which must fit within `MAX_TABLE_BYTES`."""
    held = []
    for part in parts:
        held.append(part)
        check_size(held)
    return pl.concat(held, how="diagonal_relaxed")


def check_size(held: Sequence[pl.DataFrame]) -> None:
    if sum(part.estimated_size() for part in held) > MAX_TABLE_BYTES:
        first_file = next(part[FILE][0] for part in held if part.height)
        raise InputError(
            f"{first_file} unpacks to more than the limit of {MAX_TABLE_BYTES / 2**30:g} GiB. "
            "Leave out columns or years that the study does not need."
        )


def batches(parts: Parts) -> Iterator[pl.DataFrame]:
    """Join and cut the parts into batches. The first has `BATCH_ROWS` rows, to show how the table is written.

    Later ones have a quarter of that, which keeps them in the processor's cache. The last may have somewhat more.
    """
    later_size = math.ceil(BATCH_ROWS / 4)
    held, rows, size = [], 0, BATCH_ROWS
    for part in parts:
        held.append(part)
        rows += part.height
        while rows >= size + later_size // 2:
            together = pl.concat(held, how="diagonal_relaxed")
            yield together[:size]
            held = [together[size:]]
            rows -= size
            size = later_size
    yield pl.concat(held, how="diagonal_relaxed")


def checked_names(path: Path | str, header: Sequence[str]) -> list[str]:
    """Return a header's cells as names for columns. Raises `InputError` if two are alike, or there are too many."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}. Leave some out.")
    # Leading underscores go, as they mark the columns that readmit adds.
    names = [" ".join(cell.strip("\ufeff").split()).lstrip("_") or f"unnamed {i}" for i, cell in enumerate(header, 1)]
    seen: dict[str, str] = {}
    for i, name in enumerate(names):
        if normalise_name(name) in seen:
            raise InputError(f"{path} has two columns named '{seen[normalise_name(name)]}' and '{name}'. Rename one.")
        seen[normalise_name(name)] = name
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            names[i] = f"'{name}'"  # Polars would take it for a pattern.
    return names


def with_plain_types(part: pl.DataFrame) -> pl.DataFrame:
    """Turn durations into days, as a spreadsheet holds them, and refuse types that could only be guessed at."""
    for name, dtype in part.schema.items():
        if isinstance(dtype, pl.Binary | pl.BaseExtension):
            held = "bytes" if dtype == pl.Binary else "a type of pandas's or Arrow's own"
            raise InputError(f"The column '{name}' holds {held}. Save it as text or dates, or leave it out.")
    durations = [column.dt.total_days(fractional=True) for column in part if column.dtype == pl.Duration]
    return part.with_columns(durations) if durations else part


TABLES = ("admissions", "patients", "events", "measurements", "weather", "titles")


def named_frames(frames: Mapping[str, Any]) -> dict[str, pl.DataFrame]:
    """Check the names of a user's frames, and return them as Polars frames."""
    for name in frames:
        if name not in TABLES:
            raise InputError(f"There is no table '{name}'. {nearest(str(name), TABLES)}")
    if frames.get("admissions") is None:
        raise InputError('The frames need one under the name "admissions".')
    return {name: as_polars(frame, name) for name, frame in frames.items() if frame is not None}


def as_polars(frame: Any, name: str) -> pl.DataFrame:
    """Return a pandas or Polars frame as a Polars one. The named levels of a pandas index become columns."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        frame = frame.lazy().collect()
        return frame.rename(dict(zip(frame.columns, checked_names(Path(name), frame.columns), strict=True)))
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise InputError(f"{name} is a {type(frame).__name__}. Give a path, or a pandas or Polars data frame.")
    if in_the_index := [level for level in frame.index.names if level and level not in frame.columns]:
        frame = frame.reset_index(in_the_index)
    headers = checked_names(Path(name), list(map(str, frame.columns)))
    columns = (_from_pandas(column) for _, column in frame.items())
    return pl.DataFrame([pl.Series(header, column) for header, column in zip(headers, columns, strict=True)])


def _from_pandas(column: Any) -> Any:
    """Return a pandas column as numbers, local times or text, which is all that a file could hold."""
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
    """Return the columns that pandas knows to be categories, although their labels are numbers."""
    columns = (column for frame in frames if hasattr(frame, "iloc") for _, column in frame.items())
    return [str(each.name) for each in columns if each.dtype == "category" and _are_numbered(each)]


def frame_parts(name: str, frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield a frame's rows in parts. The first is empty, so that a frame without rows still shows its columns."""
    numbers = pl.int_range(1, pl.len() + 1).alias(ROW)
    rows = with_plain_types(frame).with_columns(numbers, pl.lit(name, pl.Categorical).alias(FILE))
    yield rows.clear()
    yield from rows.iter_slices(BATCH_ROWS)
