"""Medical codes: one spelling for each code and coding system, and the coarser tokens that models see."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from typing import Any

import polars as pl

from readmit.codes import cms
from readmit.core import values
from readmit.core.values import normalise_name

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
UNPUNCTUATED = ("icd9", "icd10", "icd9proc", "icd10pcs", "cci", "atc")
ICD9 = re.compile(r"\d{1,3}\.\d{1,2}|\d{2,5}|V\d\d\.?\d{0,2}|E\d{3}\.?\d?")
ICD10 = re.compile(r"[A-Z]\d[\dA-Z](\.?[\dA-Z]{1,4}|\.)?[+*†]?")
EITHER_ICD = ("icd", "icdcm", "icdcode")
ED_VISITS = ("ER", "A&E", "AE", "EMER", "EMERGENCY", "EMERGENCY DEPARTMENT", "EMERGENCY ROOM", "ED VISIT", "ER VISIT")

KEPT_CHARACTERS = {"icd9": 3, "icd10": 3, "icd9proc": 3, "icd10pcs": 3, "atc": 5, "cci": 5}
PARENT_CHARACTERS = {"icd9": 2, "icd10": 2, "icd9proc": 2, "icd10pcs": 2, "atc": 3, "cci": 3}


def system_named_in(text: str) -> str | None:
    """The system that a header, a file's name or a URL speaks of, as ICD10_CODE does."""
    patterns = {"icd10pcs": "icd10(pcs|proc)", "icd9proc": "icd9(cm)?(pcs|proc)", "icd10": "icd10", "icd9": "icd9"}
    named = (system for system, pattern in patterns.items() if re.search(pattern, normalise_name(text)))
    return next(named, "atc" if re.search(r"(?i)(?<![a-z])atc(?![a-z])", text) else None)


def codes_in(cell: Any) -> list[str]:
    """The diagnoses in a cell such as `I50.9; J44.9`. Any other cell is one code, whatever commas its title has."""
    written = values.clean(cell) or ""
    for marks in (r"[;|,\s]+", r"\s*[;|]\s*"):
        codes = [code for code in re.split(marks, written.strip("[]{} ").replace("'", "").replace('"', "")) if code]
        bare = list(map(_without_title, codes))
        if codes and all(len(code) >= 3 and (ICD9.fullmatch(code) or ICD10.fullmatch(code)) for code in bare):
            return codes
    return [written]


def read_systems(cells: pl.Series, dtype: Any = pl.String) -> pl.Series:
    return values.per_value(
        cells, lambda cell: (name := values.lower(cell)) and SYSTEMS.get(normalise_name(name), name), dtype
    )


def read_codes(cells: pl.Series, systems: pl.Series, dtype: Any = pl.String) -> pl.Series:
    """`I50.9`, `I509` and `i509 ` are one code. Codes of other systems only lose their case and padding."""
    spellings = {
        system: system if system == "icd9" else "bare" if system in UNPUNCTUATED else ""
        for system in values.distinct(systems)
    }
    read = None
    for spelling in set(spellings.values()) or [""]:
        spelt = values.per_value(cells, partial(_spelt, spelling=spelling), dtype)
        theirs = [system for system in spellings if spellings[system] == spelling]
        read = spelt if read is None else spelt.zip_with(systems.is_in(theirs).fill_null(False), read)
    assert read is not None
    return read


def bare_code(cell: Any) -> str:
    """As the published lists of ICD spell it."""
    return _spelt(cell, "icd9") or ""


@lru_cache(2**17, typed=True)
def _spelt(cell: Any, spelling: str) -> str | None:
    code = _without_title(cell) if spelling else (values.clean(cell) or "").upper()
    if spelling == "icd9" and re.match(r"\d\d?\.", code):
        code = code.partition(".")[0].zfill(3) + code.partition(".")[2]  # A spreadsheet drops the zero of 038.9.
    if spelling:
        code = re.sub(r"^([A-Z]\d\d)X$", r"\1", re.sub(r"[. +*†-]", "", code))  # HES fills I10 up with an X.
    return code or None


def _without_title(cell: Any) -> str:
    """`I50.9 - Heart failure` and `ICD10CM:I50.9` as `I50.9`."""
    return re.sub(r"^ICD[\w-]*[:/]+|(?:(?<=\d)|(?<=\d[A-Z]))[ :(-]+[A-Z]{3}.*", "", (values.clean(cell) or "").upper())


def icd_systems(
    cells: pl.Series, together: pl.Series | None = None, otherwise: str | None = None, usual: str | None = None
) -> pl.Series:
    """ICD-9 or ICD-10 by each diagnosis's shape, or `otherwise` for what is shaped like neither.

    Both have codes that begin with V or E. Those follow the other codes that they are `together` with, or else the
    column's `usual` revision. Failing that, they are taken not to be external causes (ICD-10's V, ICD-9's E), which
    never stand alone.
    """

    def best_guess(cell: Any) -> str | None:
        code = _without_title(cell)
        if ICD9.fullmatch(code) and ICD10.fullmatch(code):
            return usual or ("icd10" if code.startswith("E") else "icd9")
        return _clear_revision(cell) or (otherwise if code else None)

    guessed = values.per_value(cells, best_guess)
    if together is None:
        return guessed
    table = pl.DataFrame({"guessed": guessed, "clear": clear_revisions(cells), "together": together})
    neighbours = pl.when(pl.col("guessed").is_in(["icd9", "icd10"])).then(pl.col("clear").min().over("together"))
    return table.select(pl.coalesce("clear", neighbours, "guessed")).to_series()


def diagnosis_systems(stays: pl.DataFrame, usual: str | None = None) -> pl.Series:
    """That of each `diagnosis`: as its `diagnosis_system` says, or else by its shape. The `usual` one settles doubt."""
    system = icd_systems(stays["diagnosis"], otherwise="diagnosis", usual=usual)
    if usual and usual not in ("icd9", "icd10"):
        system = system.set(system.is_not_null(), usual)
    if "diagnosis_system" not in stays.columns:
        return system
    named = read_systems(stays["diagnosis_system"])
    return named.zip_with(named.is_not_null() & system.is_not_null(), system)


def clear_revisions(cells: pl.Series) -> pl.Series:
    """That of each diagnosis whose shape only one revision has."""
    return values.per_value(cells, _clear_revision)


def _clear_revision(cell: Any) -> str | None:
    code = _without_title(cell)
    nine, ten = bool(ICD9.fullmatch(code)), bool(ICD10.fullmatch(code))
    return None if nine == ten else "icd9" if nine else "icd10"


def real_diagnoses(cells: pl.Series) -> pl.Series:
    """The revision of each cell that can only be a diagnosis, as against a test called B12 or numbered 5091."""

    def revision(cell: Any) -> str | None:
        code = _without_title(cell)
        if len(code) < 4 or code.isdecimal() or not (ICD9.fullmatch(code) or ICD10.fullmatch(code)):
            return None
        real = (system for system in ("icd10", "icd9") if _spelt(code, system) in cms.titles_of(system))
        return next(real, None)

    return values.per_value(cells, revision)


def bare_numbers(cells: pl.Series) -> dict[Any, str]:
    """The cells that are only digits, with those digits. They are ICD-9 diagnoses without the dot, or a site's own."""
    return {cell: code for cell in values.distinct(cells) if (code := _without_title(cell)).isdecimal()}


def are_icd9(numbers: Iterable[str]) -> bool:
    """Whether most of these numbers are real ICD-9 codes or categories, as nearly all are in ICD-9 records.

    Of the numbers up to 9,999 under two thirds are, and of those up to 99,999 a seventh.
    """
    candidates = {code for code in numbers if 3 <= len(code) <= 5}
    real = candidates & {code[:length] for code in cms.titles_of("icd9") for length in (3, 4, 5)}
    return len(real) >= 0.75 * len(candidates)


def numbered_kind(column: str) -> str | None:
    """ "diagnoses" for a column named like DX1, and "procedures" for one like PROC_2."""
    patterns = {"diagnoses": "dx|dgns|diag|diagnosis|icd", "procedures": "pr|px|prcdr|proc|procedure|oper"}
    around = r"(icd9|icd10|i10|secondary|sec|other)?({})(code|cd)?\d\d?(code|cd)?"
    return next(
        (kind for kind, words in patterns.items() if re.fullmatch(around.format(words), normalise_name(column))), None
    )


def token_of(name: str, kept_characters: Mapping[str, int] = KEPT_CHARACTERS) -> str:
    """From "icd10:I509" to "icd10:I50". The system stays, as ICD-9's V42 is not ICD-10's."""
    system, code = name.split(":", 1)
    if system == "ccpx":
        return re.sub(r"(\.\d).*", r"\1", name)
    return f"{system}:{code[: kept_characters.get(system)]}"
