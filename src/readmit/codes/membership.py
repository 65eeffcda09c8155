"""Whether values are medical codes: how many are in the published list, against how many chance would put there.

A shape proves little. A weight of 72.4, bed C34 and practice C81047 all have that of a diagnosis. But so do their
neighbours, 72.5, C35 and C81048, and about as many of those are in the list. Real codes are in it far more often
than their neighbours are.
"""

import re
import string
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from readmit.codes import cms
from readmit.codes.systems import ICD9, ICD10, bare_code

ATC = re.compile(r"[ABCDGHJLMNPRSV]\d\d[A-Z]{2}(\d\d)?")
DOTTED_AS_ICD = re.compile(r"[^.]*|(\w{3}|\d\d|[Ee]\d{3})\..*|.*[\s:].*")
"""Not as a number such as 1.25 is, or a room such as C3.12."""
LONGEST_NATIONAL_CODE = 5
"""Countries add a character of their own to the four of WHO's ICD-10. HES fills the fourth with X."""


class Membership(NamedTuple):
    """Of `codes` different values, the `share` that is in the list, and the `chance` of so many being in it."""

    codes: int
    share: float
    chance: float


def among_diagnoses(codes: Iterable[str]) -> Membership:
    """In ICD-9 or ICD-10, with or without the dot."""
    return _membership({bare_code(code) if DOTTED_AS_ICD.fullmatch(code) else code for code in codes}, _is_diagnosis)


def among_procedures(codes: Iterable[str]) -> Membership:
    """In ICD-10-PCS or ICD-9-CM's third volume."""
    return _membership({code.upper().replace(".", "") for code in codes}, _is_procedure)


def are_drugs(codes: Iterable[str]) -> bool:
    """No list of ATC is free to ship, but nothing else is spelt like it."""
    is_atc = [bool(ATC.fullmatch(code.upper())) for code in codes]
    return sum(is_atc) >= 0.9 * len(is_atc) > 0


def _membership(distinct: set[str], is_listed: Callable[[str], bool]) -> Membership:
    if not distinct:
        return Membership(0, 0.0, 1.0)
    listed = [code for code in distinct if is_listed(code)]
    if len(listed) < len(distinct) / 2:
        return Membership(len(distinct), len(listed) / len(distinct), 1.0)
    by_chance = [np.mean([is_listed(neighbour) for neighbour in _neighbours(code)]) for code in distinct]
    return Membership(len(distinct), len(listed) / len(distinct), _chance_of(len(listed), by_chance))


def _neighbours(code: str) -> list[str]:
    """The codes that differ from it in the last digit that every country's ICD has."""
    place = len(code) - 1 if code.isdecimal() or len(code) == 7 else min(len(code), 4) - 1
    return [code[:place] + digit + code[place + 1 :] for digit in string.digits]


def _chance_of(hits: int, chances: list[np.floating]) -> float:
    """That of so many hits or more, from trials with these chances."""
    of_each_count = np.ones(1)
    for chance in chances:
        of_each_count = np.convolve(of_each_count, [1 - chance, chance])
    return float(of_each_count[hits:].sum())


def _is_diagnosis(code: str) -> bool:
    if ICD9.fullmatch(code) and cms.is_listed(code, "icd9"):
        return True
    if not ICD10.fullmatch(code):
        return False
    if cms.is_listed(code, "icd10"):
        return True
    of_who = code[:4].removesuffix("X")
    return len(code) <= LONGEST_NATIONAL_CODE and (cms.is_listed(of_who, "icd10") or of_who in _who_codes())


def _is_procedure(code: str) -> bool:
    if len(code) == 7:
        return cms.is_listed(code, "icd10pcs")
    return code.isdecimal() and cms.is_listed(code, "icd9proc")


@cache
def _who_codes() -> frozenset[str]:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Its own, as it loads.
        import simple_icd_10

    return frozenset(simple_icd_10.get_all_codes(with_dots=False))
