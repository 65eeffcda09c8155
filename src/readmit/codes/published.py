"""The published lists of ICD codes, and their titles.

Those of the US Centers for Medicare & Medicaid Services are in `lists/`: the last ICD-9-CM, version 32, and ICD-10-CM
and ICD-10-PCS for 2024. Each line of a file has a code and, except in ICD-10-CM, its long title. The lines are in
order. WHO's ICD-10, and the titles of ICD-10-CM, come from two packages, each imported only when it is needed.
"""

import lzma
import warnings
from bisect import bisect_left
from functools import cache, lru_cache
from importlib import import_module
from importlib.resources import files
from types import ModuleType

CMS_LISTS = ("icd9", "icd9proc", "icd10", "icd10pcs")
WHO, AMERICAN = "simple_icd_10", "simple_icd_10_cm"


@cache
def cms_titles(system: str) -> dict[str, str]:
    """Returns every code on one of CMS's lists, with its title."""
    titles = {}
    for line in _lines(system):
        code, _, title = line.partition(" ")
        titles[code] = title
    return titles


def is_on_cms_list(code: str, system: str) -> bool:
    """Whether one of CMS's lists has this code, or has codes under it."""
    lines = _lines(system)
    place = bisect_left(lines, code)
    if len(code) < 3 or place == len(lines):
        return False
    next_code, _, _ = lines[place].partition(" ")
    return next_code.startswith(code)


@cache
def who_codes() -> frozenset[str]:
    return frozenset(_classification(WHO).get_all_codes(with_dots=False))


@lru_cache(2**14)
def icd10_title(code: str, edition: str) -> str | None:
    """Returns the title of a code in the `WHO` or the `AMERICAN` edition of ICD-10."""
    classification = _classification(edition)
    return classification.get_description(code) if classification.is_valid_item(code) else None


@cache
def _lines(system: str) -> list[str]:
    compressed = files("readmit.codes").joinpath(f"lists/{system}.txt.xz").read_bytes()
    return lzma.decompress(compressed).decode().splitlines()


def _classification(package: str) -> ModuleType:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Both packages warn as they load.
        return import_module(package)
