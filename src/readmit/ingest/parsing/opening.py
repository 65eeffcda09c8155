"""From a table's rows, wherever they are kept, to a `Table`: counted, filtered by `where`, and reshaped."""

import re
from collections.abc import Callable, Iterator
from itertools import chain

import polars as pl

from readmit.core import values
from readmit.core.log import Log
from readmit.core.records import STREAMS
from readmit.core.settings import EventsSettings, FileSettings, MeasurementsSettings, TableSettings
from readmit.core.threads import prefetched
from readmit.core.values import normalise_name
from readmit.ingest.parsing.parts import FILE, Parts, batches, whole
from readmit.ingest.parsing.table import Table, without_empty_rows

SAMPLE_ROWS = 20_000

TEST_AND_UNIT = re.compile(r"(.+?)\s*[(\[]([^()\[\]]*[/%][^()\[\]]*)[)\]]")


def open_table(
    section: str, name: str, parts: Parts, settings: FileSettings | TableSettings, log: Log, in_batches: bool = False
) -> Table:
    """Open a table with its first batch, or with all its rows. Events and measurements are always in batches."""
    pieces = _pieces(_counted(parts, name, log), in_batches or section in STREAMS)
    before_filter = None
    if _has_a_filter(settings):
        first = next(pieces)
        before_filter = Table(section, name, first.gather_every(first.height // SAMPLE_ROWS + 1), settings, Log())
        pieces = chain([first], pieces)
    pieces = _filtered_and_reshaped(section, name, pieces, settings, log)
    opened = Table(section, name, next(pieces), settings, log, later=pieces)
    opened.before_filter = before_filter
    return opened


def later_batches(
    section: str, name: str, read: Callable[[], Parts], settings: FileSettings, log: Log
) -> Iterator[pl.DataFrame]:
    """Yield the cells of further files of a table that is open."""
    pieces = _pieces(_counted(read(), name, log), in_batches=True)
    return _filtered_and_reshaped(section, name, pieces, settings, log)


def test_named_in(header: str) -> str:
    return _test_in(header)["code"] or header


def _pieces(parts: Parts, in_batches: bool) -> Iterator[pl.DataFrame]:
    return prefetched(batches(parts)) if in_batches else iter([whole(parts)])


def _has_a_filter(settings: FileSettings | TableSettings) -> bool:
    if not isinstance(settings, FileSettings):
        return False
    return bool(settings.where or (settings.trained and (settings.trained.where or settings.trained.withheld)))


def _filtered_and_reshaped(
    section: str, name: str, pieces: Iterator[pl.DataFrame], settings: FileSettings | TableSettings, log: Log
) -> Iterator[pl.DataFrame]:
    if not isinstance(settings, FileSettings):
        return pieces
    if _has_a_filter(settings):
        from readmit.ingest.parsing.filtering import filtered

        pieces = (filtered(Table(section, name, piece, settings, Log()), settings, log) for piece in pieces)
    return (_reshaped(piece, settings) for piece in pieces)


def _counted(parts: Parts, name: str, log: Log) -> Iterator[pl.DataFrame]:
    """Drop each part's empty rows, and count the others in the log. A table that is read twice counts once."""
    rows_read = dict[str, int]()
    for part in map(without_empty_rows, parts):
        if part.height:
            file = part[FILE][0]
            rows_read[file] = rows_read.get(file, 0) + part.height
            log.rows_read[file] = rows_read[file]
        yield part
    if not rows_read:
        log.rows_read[name] = 0


def _reshaped(cells: pl.DataFrame, settings: FileSettings) -> pl.DataFrame:
    """Drop the `unused` columns, and give each test or code across a row a row of its own.

    A table that has none of the columns that the settings name is left as it is.
    """
    if unused := _headers_for(cells, settings.unused):
        cells = cells.drop(unused)
    if isinstance(settings, MeasurementsSettings) and (tests := _columns_of_tests(cells, settings.tests or [])):
        return _stacked(cells, tests, "value", [_test_in(header) for header in tests])
    if isinstance(settings, EventsSettings) and (codes := _headers_for(cells, settings.codes or [])):
        return _stacked(cells, codes, "code", [{"rank": str(rank)} for rank in range(1, len(codes) + 1)])
    if isinstance(settings, EventsSettings) and settings.kind == "ed_visits":
        return _with_constants(cells, {"system": "visit", "code": "ED"})
    return cells


def _test_in(header: str) -> dict[str, str | None]:
    """Return the code and the unit in a header such as "Sodium (mmol/L)"."""
    match = TEST_AND_UNIT.fullmatch(header)
    return {"code": match[1], "unit": match[2]} if match else {"code": header, "unit": None}


def _columns_of_tests(cells: pl.DataFrame, headers: list[str]) -> list[str]:
    """Return the columns that have these tests. A test whose header is gone may be there in another unit."""
    gone = {normalise_name(test_named_in(header)) for header in headers if not _headers_for(cells, [header])}
    in_other_units = [header for header in cells.columns if normalise_name(test_named_in(header)) in gone]
    return list(dict.fromkeys([*_headers_for(cells, headers), *in_other_units]))


def _headers_for(cells: pl.DataFrame, names: list[str]) -> list[str]:
    """Return the headers that have these names, whatever their case and spacing."""
    headers = {normalise_name(header): header for header in cells.columns}
    return [headers[key] for key in map(normalise_name, names) if key in headers]


def _stacked(cells: pl.DataFrame, headers: list[str], name: str, constants: list[dict]) -> pl.DataFrame:
    """Return a row for each filled cell of these columns, with the cell as `name`, and its column's `constants`."""
    rest = cells.drop(headers).drop(name, strict=False)
    stacked = []
    for header, its_constants in zip(headers, constants, strict=True):
        rows = rest.hstack([values.text(cells[header]).alias(name)]).drop_nulls(name)
        stacked.append(_with_constants(rows, its_constants))
    return pl.concat(stacked)


def _with_constants(cells: pl.DataFrame, constants: dict) -> pl.DataFrame:
    cells = cells.drop(_headers_for(cells, list(constants)))
    return cells.with_columns(pl.lit(value, pl.String).alias(name) for name, value in constants.items())
