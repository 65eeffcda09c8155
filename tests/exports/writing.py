"""Spells an export's values and saves its tables."""

import gzip
import sqlite3
from contextlib import closing
from datetime import date

import polars as pl
import polars.selectors as cs
import xlsxwriter

DATABASE, WORKBOOK = "warehouse.db", "extract.xlsx"
DAY_ZERO = {"excel": date(1899, 12, 30), "sas": date(1960, 1, 1)}
RESULTS = cs.matches("^(value|value_number|range|test_[A-Z].*)$") & cs.string()


def write(export, folder):
    """Returns what to give readmit, and each table by the names that it may go by."""
    folder.mkdir(parents=True, exist_ok=True)
    parts = [(table, *part) for table in export.tables for part in _parts(export, table).items()]
    if export.style.container == "sqlite":
        _write_database(folder / DATABASE, {name: rows for _, name, rows in parts})
        return f"sqlite:///{folder / DATABASE}", {name: table for table, name, _ in parts}
    if export.style.container == "workbook":
        _write_workbook(folder / WORKBOOK, {name: rows for _, name, rows in parts}, export.style)
        return folder, {f"{WORKBOOK}, sheet {name}": table for table, name, _ in parts}
    places = {}
    for table, name, rows in parts:
        style = export.style_of(table)
        path = folder / f"{name}.{style.container}"
        path.parent.mkdir(exist_ok=True)
        _write_file(path, rows, style)
        places[f"{name}.{style.container}"] = table
    for name, text in export.other_files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder, places


def _parts(export, table):
    rows = export[table]
    parts = export.parts[table](rows) if table in export.parts else {"{}": rows}
    return {name.format(export.name(table)): _spelt(export, table, rows) for name, rows in parts.items()}


def _spelt(export, table, rows):
    style = export.style_of(table)
    for column in export.words.keys() & set(rows.columns):
        rows = rows.with_columns(pl.col(column).replace_strict(export.words[column], default=None))
    rows = rows.with_columns(RESULTS.replace("hemolysed", export.dialect["haemolysed"]))
    rows = rows.with_columns(cs.time().dt.strftime("%H:%M"))
    if style.is_text:
        rows = _as_text(rows, style)
    elif style.container == "sqlite":
        rows = rows.with_columns(cs.date().cast(str), cs.datetime().dt.strftime("%Y-%m-%d %H:%M:%S"))
    for retouch in export.retouches:
        rows = retouch(table, rows)
    return rows.rename(export.header)


def _as_text(rows, style):
    if style.day_numbers:
        rows = rows.with_columns((cs.date() - pl.lit(DAY_ZERO[style.day_numbers])).dt.total_days())
    return rows.with_columns(
        cs.date().dt.strftime(style.dates),
        cs.datetime().dt.strftime(style.dates + style.times),
        (cs.float() | RESULTS).cast(pl.String).str.replace_all(".", style.decimal, literal=True),
    )


def _write_file(path, rows, style):
    if style.container == "parquet":
        _with_numbers(rows).write_parquet(path)
    elif style.container == "xlsx":
        _write_workbook(path, {"Sheet1": rows}, style)
    else:
        table = rows.write_csv(
            separator=style.separator, line_terminator=style.line_end, quote_style=style.quotes, null_value=style.blank
        )
        above, below = ("".join(line + style.line_end for line in lines) for lines in (style.above, style.below))
        content = (above + table + below).encode(style.encoding)
        path.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def _with_numbers(rows):
    """A column of whole numbers without leading zeros is stored as numbers."""
    whole = [each.name for each in rows.select(cs.string()) if each.str.contains(r"^[1-9]\d{0,14}$").all()]
    return rows.with_columns(cs.by_name(whole).cast(int))


def _write_workbook(path, sheets, style):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm", "strings_to_urls": False}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            lines = [*([line] for line in style.above), rows.columns, *_with_numbers(rows).rows()]
            for number, line in enumerate(lines):
                sheet.write_row(number, 0, map(_as_typed, line))


def _as_typed(cell):
    """A spreadsheet makes a number of what looks like a decimal."""
    is_decimal = isinstance(cell, str) and "." in cell and cell.replace(".", "", 1).isdigit()
    return float(cell) if is_decimal else cell


def _write_database(path, tables):
    with closing(sqlite3.connect(path)) as database, database:
        for name, rows in tables.items():
            rows = _with_numbers(rows)
            columns = ", ".join(f'"{each.name}" {_sql_type(each.dtype)}' for each in rows)
            database.execute(f'CREATE TABLE "{name}" ({columns})')
            database.executemany(f'INSERT INTO "{name}" VALUES ({", ".join("?" * rows.width)})', rows.rows())


def _sql_type(dtype):
    return "INTEGER" if dtype.is_integer() else "REAL" if dtype.is_float() else "TEXT"
