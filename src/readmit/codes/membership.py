"""Whether values are medical codes: how many are in the published list, against how many chance would put there.

A shape proves little. A weight of 72.4, bed C34 and practice C81047 all have that of a diagnosis. But so do their
neighbours, 72.5, C35 and C81048, and about as many of those are in the list. Real codes are in it far more often
than their neighbours are.
"""

import re
import string
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from readmit.codes.published import is_on_cms_list, who_codes
from readmit.codes.systems import ICD9, ICD10, bare_code

ATC = re.compile(r"[ABCDGHJLMNPRSV]\d\d[A-Z]{2}(\d\d)?")
DOTTED_AS_ICD = re.compile(r"[^.]*|(\w{3}|\d\d|[Ee]\d{3})\..*|.*[\s:].*")
"""Text with no dot, or with its dot where ICD has one. A number such as 1.25, or a room such as C3.12, is neither."""
LONGEST_NATIONAL_CODE = 5
"""Countries add a character of their own to the four of WHO's ICD-10. HES fills the fourth with X."""


class Membership(NamedTuple):
    """The number of distinct `codes`, the `share` of them that is in the list, and the `chance` of so high a share."""

    codes: int
    share: float
    chance: float


def among_diagnoses(codes: Iterable[str]) -> Membership:
    """Tests values against ICD-9 and ICD-10, with or without the dot."""
    distinct = {bare_code(code) if DOTTED_AS_ICD.fullmatch(code) else code for code in codes}
    return _membership(distinct, _is_diagnosis)


def among_procedures(codes: Iterable[str]) -> Membership:
    """Tests values against ICD-10-PCS and the third volume of ICD-9-CM."""
    return _membership({code.upper().replace(".", "") for code in codes}, _is_procedure)


def are_drugs(codes: Iterable[str]) -> bool:
    """Whether nearly all the values are shaped like ATC. No list of it is free to ship, but its shape is its own."""
    is_atc = [bool(ATC.fullmatch(code.upper())) for code in codes]
    return sum(is_atc) >= 0.9 * len(is_atc) > 0


def _membership(distinct: set[str], is_listed: Callable[[str], bool]) -> Membership:
    if not distinct:
        return Membership(codes=0, share=0.0, chance=1.0)
    hits = sum(map(is_listed, distinct))
    share = hits / len(distinct)
    if share < 0.5:  # These are no codes, so their neighbours need not be looked up.
        return Membership(len(distinct), share, chance=1.0)
    by_chance = [np.mean([is_listed(neighbour) for neighbour in _neighbours(code)]) for code in distinct]
    return Membership(len(distinct), share, _chance_of(hits, by_chance))


def _neighbours(code: str) -> list[str]:
    """Returns the code with each of the ten digits in the last place that every country's ICD has."""
    place = len(code) - 1 if code.isdecimal() or len(code) == 7 else min(len(code), 4) - 1
    return [code[:place] + digit + code[place + 1 :] for digit in string.digits]


def _chance_of(hits: int, chances: list[np.floating]) -> float:
    """Returns the chance of so many hits or more, from independent trials with these chances."""
    of_each_count = np.ones(1)
    for chance in chances:
        of_each_count = np.convolve(of_each_count, [1 - chance, chance])
    return float(of_each_count[hits:].sum())


def _is_diagnosis(code: str) -> bool:
    if ICD9.fullmatch(code) and is_on_cms_list(code, "icd9"):
        return True
    if not ICD10.fullmatch(code):
        return False
    if is_on_cms_list(code, "icd10"):
        return True
    as_who_has_it = code[:4].removesuffix("X")
    could_be_national = len(code) <= LONGEST_NATIONAL_CODE
    return could_be_national and (is_on_cms_list(as_who_has_it, "icd10") or as_who_has_it in who_codes())


def _is_procedure(code: str) -> bool:
    if len(code) == 7:
        return is_on_cms_list(code, "icd10pcs")
    return code.isdecimal() and is_on_cms_list(code, "icd9proc")
