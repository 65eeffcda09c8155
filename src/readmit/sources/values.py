"""Text, numbers and yes/no values, as people and their systems write them."""

from collections.abc import Callable, Iterable

import polars as pl

from readmit.errors import InputError

BLANKS = ["", "null", "na", "n/a", "#n/a", "<na>", "nan", "nat", "?", ".", "-", "--", "–", "—", "\\n"]
YES = ["1", "1.0", "1,0", "y", "yes", "t", "true"]
NO = ["0", "0.0", "0,0", "n", "no", "f", "false"]

_UNDECIDED = r"^-?[1-9]\d{0,2}[.,]\d{3}$"
_WITH_POINT = r"^-?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)(e[+-]?\d+)?$"
_WITH_COMMA = r"^-?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?(e[+-]?\d+)?$"


def per_value(cells: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Convert each distinct value once: a column of millions has only thousands of dates or codes."""
    distinct = cells.drop_nulls().unique()
    converted = convert(distinct)
    if distinct.is_empty():
        return pl.repeat(None, cells.len(), dtype=converted.dtype, eager=True).alias(cells.name)
    return cells.replace_strict(distinct, converted, default=None, return_dtype=converted.dtype)


def text(cells: pl.Series) -> pl.Series:
    """Text with one kind of space and apostrophe, and the usual spellings of nothing as null."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    # ="007" is how exports keep Excel from dropping leading zeros.
    cell = pl.first().cast(pl.String).str.normalize("NFC").str.replace_all(r"[\s\x00]+", " ").str.strip_chars()
    cell = cell.str.replace_all("’", "'").str.replace(r'^="(.*)"$', "$1")
    return cells.to_frame().select(pl.when(~cell.str.to_lowercase().is_in(BLANKS)).then(cell)).to_series()


def flags(cells: pl.Series, yes: Iterable[str] = (), no: Iterable[str] = ()) -> pl.Series:
    """True, False, or null for anything else."""
    meaning = dict.fromkeys([*YES, *yes], True) | dict.fromkeys([*NO, *no], False)
    return text(cells).str.to_lowercase().replace_strict(meaning, default=None, return_dtype=pl.Boolean)


def decimal_marks(cells: pl.Series) -> set[str]:
    """The decimal marks that these cells prove. `1,234` proves nothing."""
    bare = _bare(cells.unique())
    point, comma = bare.str.contains(_WITH_POINT), bare.str.contains(_WITH_COMMA)
    return {mark for mark, only in {".": point & ~comma, ",": comma & ~point}.items() if only.any()}


def numbers(cells: pl.Series, decimal: str | None, where: str, setting: str) -> pl.Series:
    """Floats, with null for what is no number. `<0.01` is read as its limit.

    `decimal` is the table's mark, for a column that does not show its own.
    """
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return _finite(cells.cast(pl.Float64))

    def convert(distinct: pl.Series) -> pl.Series:
        bare = _bare(distinct)
        point, comma = bare.str.contains(_WITH_POINT), bare.str.contains(_WITH_COMMA)
        undecided = bare.filter(bare.str.contains(_UNDECIDED))
        mark = None
        if undecided.len():
            marks = decimal_marks(distinct)
            mark = marks.pop() if len(marks) == 1 else decimal
            # Beside 950, 1.234 may be either; alone, it is taken as written.
            if mark is None and (undecided.str.contains(",").any() or bare.str.contains(r"^-?\d+$").any()):
                raise InputError(
                    f"In {where}, {undecided.sort()[0]} could have a decimal mark or a thousands separator. "
                    f'Set {setting}.decimal to "." or ",".'
                )
        use_comma = comma & (~point | (mark == ","))
        plain = bare.str.replace_all(",", "").zip_with(
            ~use_comma, bare.str.replace_all(r"\.", "").str.replace(",", ".")
        )
        return _finite(plain.set(~(point | comma).fill_null(False), None).cast(pl.Float64, strict=False))

    return per_value(cells.cast(pl.String), convert)


def _bare(cells: pl.Series) -> pl.Series:
    """A number's digits and marks, without limit signs, currency, percent or grouping spaces."""
    bare = text(cells).str.to_lowercase().str.replace("−", "-").str.replace(r"^\((.*\d.*)\)$", "-$1")
    bare = bare.str.replace(r"^'?(?:[<>≤≥]=?)?\s*\+?(-?)[$€£]?\s*", "$1").str.replace(r"\s*[%$€£]$", "")
    return bare.str.replace_all(r"(\d)[\s'’](\d{3})", "$1$2").str.replace_all(r"(\d)[\s'’](\d{3})", "$1$2")


def _finite(values: pl.Series) -> pl.Series:
    return values.set(~values.is_finite().fill_null(False), None)
