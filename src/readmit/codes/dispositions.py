"""Where a patient went at discharge, from words or from a named system of codes."""

from collections.abc import Mapping
from typing import get_args

import polars as pl

from readmit.core import values
from readmit.core.errors import InputError, listed
from readmit.core.settings import Disposition
from readmit.core.values import normalise_name

_WORDS = {
    "home": "routine, self care, home or self care, home/self care, discharged home, discharged to home",
    "home_care": "home health, home health care, home with care, home with support",
    "facility": "snf, skilled nursing facility, nursing home, care home, long term care, rehab, rehabilitation",
    "hospice": "home hospice",
    "against_advice": "ama, dama, lama, against medical advice, left against medical advice, self discharge",
    "transfer": "transferred, acute transfer, acute hospital",
    "absent": "absconded, eloped, awol",
    "died": "dead, death, deceased, expired, expiry",
}
WORDS = {normalise_name(word): name for name, words in _WORDS.items() for word in (name, *words.split(","))}

# None: the patient has not left.
SYSTEMS: dict[str, dict[str | None, tuple[int, ...]]] = {
    "ub04": {
        "home": (1, 21, 81, 87),
        "home_care": (6, 86),
        "facility": (3, 4, 61, 62, 63, 64, 65, 69, 70, 83, 84, 89, 90, 91, 92, 93, 95),
        "hospice": (50, 51),
        "against_advice": (7,),
        "transfer": (2, 5, 9, 43, 66, 82, 85, 88, 94),
        "died": (20, 40, 41, 42),
        None: (30,),
    },
    "dad": {
        "home": (5,),
        "home_care": (4,),
        "facility": (2, 3),
        "against_advice": (6,),
        "transfer": (1,),
        "absent": (12,),
        "died": (7,),
    },
    "dad2018": {
        "home": (5,),
        "home_care": (4,),
        "facility": (30, 40, 90),
        "against_advice": (62,),
        "transfer": (10, 20),
        "absent": (61, 65),
        "died": (66, 67, 72, 73, 74),
    },
}
STILL_IN = "still_in_hospital"
"""The disposition of an interim bill, which closes while the stay goes on."""


def read_dispositions(cells: pl.Series, system: str | Mapping[str, str] | None, where: str) -> pl.Series:
    """Standard dispositions, or `STILL_IN`. An unknown value stops the command."""
    meaning = dict(WORDS)
    if isinstance(system, str):
        meaning |= {str(code): name or STILL_IN for name, codes in SYSTEMS[system].items() for code in codes}
    elif system:
        meaning |= {_spelling(written): name for written, name in system.items()}

    unknown = sorted(
        {words for cell in values.distinct(cells) if (words := values.clean(cell)) and _spelling(words) not in meaning}
    )
    if unknown and system is None and _spelling(unknown[0]).isdigit():
        raise InputError(
            f"In {where}, dispositions are codes such as {unknown[0]}, whose meaning depends on the system.",
            f"Set admissions.dispositions to one of {listed(SYSTEMS)}, or to a table of your own.",
        )
    if unknown:
        raise InputError(
            f"In {where}, these dispositions are unknown: {listed(unknown, most=5)}. "
            f"Each must mean one of {listed(get_args(Disposition))}.",
            "Find out what each stands for, since it may be a death or a transfer, and give that in "
            f'admissions.dispositions = {{ "{unknown[0]}" = "..." }}.',
        )
    return values.per_value(cells, lambda cell: (words := values.clean(cell)) and meaning[_spelling(words)])


def _spelling(written: str) -> str:
    """`7`, `07` and `7.0` are one code."""
    whole = written.strip().removesuffix(".0").removesuffix(",0")
    return (whole.lstrip("0") or "0") if whole.isdigit() else normalise_name(written)
