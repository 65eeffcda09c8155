"""Medical codes: one spelling for each code and coding system, and the coarser tokens that models see."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from typing import Any, Literal

import polars as pl

from readmit.codes.published import cms_titles
from readmit.core import values
from readmit.core.values import normalise_name

OTHER_NAMES = {
    "icd9": ("icd9cm", "9"),
    "icd10": ("icd10cm", "icd10ca", "icd10am", "icd10gm", "10"),
    "icd9proc": ("icd9pcs", "icd9cmproc", "icd9procedure"),
    "icd10pcs": ("icd10proc",),
    "cci": (),
    "ccpx": (),
    "atc": (),
    "visit": (),
}
SYSTEMS = {name: system for system, others in OTHER_NAMES.items() for name in (system, *others)}
"""The standard name of a system, by each of its names."""
UNPUNCTUATED = ("icd9", "icd10", "icd9proc", "icd10pcs", "cci", "atc")
ICD9 = re.compile(r"\d{1,3}\.\d{1,2}|\d{2,5}|V\d\d\.?\d{0,2}|E\d{3}\.?\d?")
ICD10 = re.compile(r"[A-Z]\d[\dA-Z](\.?[\dA-Z]{1,4}|\.)?[+*†]?")
EITHER_ICD = ("icd", "icdcm", "icdcode")
ED_VISITS = ("ER", "A&E", "AE", "EMER", "EMERGENCY", "EMERGENCY DEPARTMENT", "EMERGENCY ROOM", "ED VISIT", "ER VISIT")

KEPT_CHARACTERS = {"icd9": 3, "icd10": 3, "icd9proc": 3, "icd10pcs": 3, "atc": 5, "cci": 5}
PARENT_CHARACTERS = {"icd9": 2, "icd10": 2, "icd9proc": 2, "icd10pcs": 2, "atc": 3, "cci": 3}
"""How many characters of a code make its token, and how many the token's parent."""

NAMED_SYSTEMS = {"icd10pcs": "icd10(pcs|proc)", "icd9proc": "icd9(cm)?(pcs|proc)", "icd10": "icd10", "icd9": "icd9"}
NUMBERED_COLUMNS = {"diagnoses": "dx|dgns|diag|diagnosis|icd", "procedures": "pr|px|prcdr|proc|procedure|oper"}
AROUND_A_CODE = re.compile(r"^ICD[\w-]*[:/]+|(?:(?<=\d)|(?<=\d[A-Z]))[ :(-]+[A-Z]{3}.*")
"""A system's name before a code, or a title after it."""

Spelling = Literal["icd9", "unpunctuated", "as written"]


def system_named_in(text: str) -> str | None:
    """Returns the system that a header, a file's name or a URL speaks of, as ICD10_CODE does."""
    for system, pattern in NAMED_SYSTEMS.items():
        if re.search(pattern, normalise_name(text)):
            return system
    return "atc" if re.search(r"(?i)(?<![a-z])atc(?![a-z])", text) else None


def codes_in(cell: Any) -> list[str]:
    """Splits a list of diagnoses, such as `I50.9; J44.9`. Any other cell is one code, whatever commas its title has."""
    written = values.clean(cell) or ""
    unquoted = written.strip("[]{} ").replace("'", "").replace('"', "")
    between_bare_codes, between_titled_codes = r"[;|,\s]+", r"\s*[;|]\s*"
    for separator in (between_bare_codes, between_titled_codes):
        parts = [part for part in re.split(separator, unquoted) if part]
        if parts and all(len(code) >= 3 and _is_shaped_as_icd(code) for code in map(_without_title, parts)):
            return parts
    return [written]


def read_systems(cells: pl.Series, dtype: Any = pl.String) -> pl.Series:
    """Returns each system's standard name. A system that is not known keeps its own, in lower case."""

    def standard_name(cell: Any) -> str | None:
        name = values.lower(cell)
        return SYSTEMS.get(normalise_name(name), name) if name else None

    return values.per_value(cells, standard_name, dtype)


def read_codes(cells: pl.Series, systems: pl.Series, dtype: Any = pl.String) -> pl.Series:
    """Returns each code in its system's one spelling, so that `I50.9`, `I509` and `i509 ` are equal.

    Codes of systems that are not `UNPUNCTUATED` only lose their case and padding.
    """
    systems_by_spelling: dict[Spelling, list[str]] = {}
    for system in values.distinct(systems):
        systems_by_spelling.setdefault(_spelling_of(system), []).append(system)

    def in_spelling(spelling: Spelling) -> pl.Series:
        return values.per_value(cells, partial(_spelt, spelling=spelling), dtype)

    spellings: list[Spelling] = sorted(systems_by_spelling) or ["as written"]
    codes = in_spelling(spellings[0])
    for spelling in spellings[1:]:
        is_in_those_systems = systems.is_in(systems_by_spelling[spelling]).fill_null(False)
        codes = in_spelling(spelling).zip_with(is_in_those_systems, codes)
    return codes


def _spelling_of(system: str) -> Spelling:
    if system == "icd9":
        return "icd9"
    return "unpunctuated" if system in UNPUNCTUATED else "as written"


def bare_code(cell: Any) -> str:
    """Returns a diagnosis as the published lists of ICD spell it."""
    return _spelt(cell, "icd9") or ""


@lru_cache(2**17, typed=True)
def _spelt(cell: Any, spelling: Spelling) -> str | None:
    if spelling == "as written":
        return (values.clean(cell) or "").upper() or None
    code = _without_title(cell)
    if spelling == "icd9" and re.match(r"\d\d?\.", code):  # A spreadsheet drops the zero of 038.9.
        category, _, rest = code.partition(".")
        code = category.zfill(3) + rest
    code = re.sub(r"[. +*†-]", "", code)
    return re.sub(r"^([A-Z]\d\d)X$", r"\1", code) or None  # HES fills I10 up with an X.


def _without_title(cell: Any) -> str:
    """Returns `I50.9` for `I50.9 - Heart failure`, and for `ICD10CM:I50.9`."""
    return AROUND_A_CODE.sub("", (values.clean(cell) or "").upper())


def _is_shaped_as_icd(code: str) -> bool:
    return bool(ICD9.fullmatch(code) or ICD10.fullmatch(code))


def icd_systems(
    cells: pl.Series, together: pl.Series | None = None, otherwise: str | None = None, usual: str | None = None
) -> pl.Series:
    """Returns ICD-9 or ICD-10 by each diagnosis's shape, or `otherwise` for what is shaped like neither.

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
    is_icd = pl.col("guessed").is_in(["icd9", "icd10"])
    by_the_others = pl.when(is_icd).then(pl.col("clear").min().over("together"))
    return table.select(pl.coalesce("clear", by_the_others, "guessed")).to_series()


def diagnosis_systems(stays: pl.DataFrame, usual: str | None = None) -> pl.Series:
    """Returns the system of each stay's `diagnosis`: as its `diagnosis_system` says, or else by its shape.

    The column's `usual` system settles any doubt.
    """
    system = icd_systems(stays["diagnosis"], otherwise="diagnosis", usual=usual)
    if usual and usual not in ("icd9", "icd10"):
        system = system.set(system.is_not_null(), usual)
    if "diagnosis_system" not in stays.columns:
        return system
    named = read_systems(stays["diagnosis_system"])
    return named.zip_with(named.is_not_null() & system.is_not_null(), system)


def clear_revisions(cells: pl.Series) -> pl.Series:
    """Returns the revision of ICD for each diagnosis whose shape only one revision has."""
    return values.per_value(cells, _clear_revision)


def _clear_revision(cell: Any) -> str | None:
    code = _without_title(cell)
    fits_icd9, fits_icd10 = bool(ICD9.fullmatch(code)), bool(ICD10.fullmatch(code))
    if fits_icd9 == fits_icd10:
        return None
    return "icd9" if fits_icd9 else "icd10"


def certain_revisions(cells: pl.Series) -> pl.Series:
    """Returns the revision of each cell that can only be a diagnosis, unlike a test called B12 or numbered 5091."""

    def revision(cell: Any) -> str | None:
        code = _without_title(cell)
        if len(code) < 4 or code.isdecimal() or not _is_shaped_as_icd(code):
            return None
        for system in ("icd10", "icd9"):
            if _spelt(code, _spelling_of(system)) in cms_titles(system):
                return system
        return None

    return values.per_value(cells, revision)


def bare_numbers(cells: pl.Series) -> dict[Any, str]:
    """Returns the digits of each cell that has no more. Those are ICD-9 without its dot, or a site's own codes."""
    codes = {cell: _without_title(cell) for cell in values.distinct(cells)}
    return {cell: code for cell, code in codes.items() if code.isdecimal()}


def are_icd9(numbers: Iterable[str]) -> bool:
    """Whether most of these numbers are real ICD-9 codes or categories, as nearly all are in ICD-9 records.

    Of the numbers up to 9,999 under two thirds are, and of those up to 99,999 a seventh.
    """
    candidates = {code for code in numbers if 3 <= len(code) <= 5}
    real = candidates & {code[:length] for code in cms_titles("icd9") for length in (3, 4, 5)}
    return len(real) >= 0.75 * len(candidates)


def kind_of_numbered_column(column: str) -> str | None:
    """Returns "diagnoses" for a column named like DX1, and "procedures" for one like PROC_2."""
    for kind, names in NUMBERED_COLUMNS.items():
        pattern = rf"(icd9|icd10|i10|secondary|sec|other)?({names})(code|cd)?\d\d?(code|cd)?"
        if re.fullmatch(pattern, normalise_name(column)):
            return kind
    return None


def token_of(name: str, kept_characters: Mapping[str, int] = KEPT_CHARACTERS) -> str:
    """Cuts a code such as "icd10:I509" to its token, "icd10:I50". The system stays: ICD-9's V42 is not ICD-10's."""
    system, code = name.split(":", 1)
    if system == "ccpx":
        return re.sub(r"(\.\d).*", r"\1", name)
    return f"{system}:{code[: kept_characters.get(system)]}"
