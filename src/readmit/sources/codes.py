"""One spelling for each medical code and coding system."""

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


def principal_systems(cells: pl.Series) -> pl.Series:
    """ICD-9 or ICD-10, by a principal diagnosis's shape.

    Both have codes that begin with V or E, but ICD-10's V and ICD-9's E are external causes, which are
    never principal. Anything that is not shaped like an ICD code is taken whole.
    """
    code = pl.first().str.to_uppercase()
    system = (
        pl.when(code.str.contains(r"^(\d{1,3}\.\d{1,2}|\d{2,5}|V\d\d\.?\d{0,2})$"))
        .then(pl.lit("icd9"))
        .when(code.str.contains(r"^[A-Z]\d[\dA-Z]\b|^[A-Z]\d[\dA-Z]{1,5}$"))
        .then(pl.lit("icd10"))
        .when(code.is_not_null())
        .then(pl.lit("diagnosis"))
    )
    return values.text(cells).to_frame().select(system).to_series()
