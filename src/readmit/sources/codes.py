"""One spelling for each medical code and coding system."""

import re

import polars as pl

from readmit.records import key
from readmit.sources import values

_SYSTEMS = {
    "icd9": ("icd9cm", "9"),
    "icd10": ("icd10cm", "icd10ca", "icd10am", "icd10gm", "10"),
    "icd9proc": ("icd9pcs", "icd9cmproc", "icd9procedure"),
    "icd10pcs": ("icd10proc",),
    "cci": (),
    "ccpx": (),
    "atc": (),
    "visit": (),
}
SYSTEMS = {name: system for system, others in _SYSTEMS.items() for name in (system, *others)}
UNPUNCTUATED = ["icd9", "icd10", "icd9proc", "icd10pcs", "cci", "atc"]


def read_systems(cells: pl.Series) -> pl.Series:
    def convert(distinct: pl.Series) -> pl.Series:
        names = [name and SYSTEMS.get(key(name), name.lower()) for name in values.text(distinct)]
        return pl.Series(names, dtype=pl.String)

    return values.per_value(cells, convert)


def read_codes(cells: pl.Series, systems: pl.Series) -> pl.Series:
    """`I50.9`, `I509` and `i509 ` are one code. Codes of other systems only lose their case and padding."""
    whole = values.per_value(cells, lambda distinct: values.text(distinct).str.to_uppercase())
    # A spreadsheet drops the leading zeros of ICD-9 038.9; the dot still shows how many.
    zeros = r"^(\d{1,2})\."
    padded = values.per_value(
        whole, lambda codes: codes.str.replace(zeros, "00$1.").str.replace(r"^0+(\d{3})\.", "$1.")
    )
    bare = values.per_value(
        padded.zip_with(systems.eq_missing("icd9"), whole), lambda codes: codes.str.replace_all(r"[.\s-]", "")
    )
    return bare.zip_with(systems.is_in(UNPUNCTUATED).fill_null(False), whole)


def icd_systems(cells: pl.Series, together: pl.Series | None = None) -> pl.Series:
    """ICD-9 or ICD-10 by each diagnosis's shape, and null for what is shaped like neither.

    Both have codes that begin with V or E. Those follow the other codes that they are `together` with. Failing that,
    they are taken not to be external causes (ICD-10's V, ICD-9's E), which never stand alone.
    """
    code = pl.col("code")
    nine = code.str.contains(r"^(\d{1,3}\.\d{1,2}|\d{2,5}|V\d\d\.?\d{0,2}|E\d{3}\.?\d?)$")
    ten = code.str.contains(r"^[A-Z]\d[\dA-Z](\.?[\dA-Z]{1,4}|\.)?[+*†]?$")
    is_ten: pl.Expr = pl.when(nine ^ ten).then(ten)
    if together is not None:
        is_ten = pl.coalesce(is_ten, pl.when(nine).then(is_ten.max().over("together")))
    is_ten = pl.coalesce(is_ten, pl.when(nine).then(code.str.starts_with("E")))
    table = values.text(cells).str.to_uppercase().to_frame("code").with_columns(together=together)
    return table.select(is_ten.replace_strict({True: "icd10", False: "icd9"}, default=None)).to_series()


def numbered_kind(column: str) -> str | None:
    """ "diagnoses" for a column named like DX1, and "procedures" for one like PROC_2."""
    patterns = {"diagnoses": "dx|dgns|diag|diagnosis|icd", "procedures": "pr|px|prcdr|proc|procedure|oper"}
    around = r"(icd9|icd10|i10|secondary|sec|other)?({})(code|cd)?\d\d?(code|cd)?"
    return next((kind for kind, words in patterns.items() if re.fullmatch(around.format(words), key(column))), None)
