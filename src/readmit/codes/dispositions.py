"""Where a patient went at discharge, from words or from a named system of codes."""

import re
from collections.abc import Mapping, Sequence
from typing import get_args

import polars as pl

from readmit.codes import words
from readmit.core import values
from readmit.core.errors import InputError, listed
from readmit.core.settings import Disposition

STILL_IN = "still_in_hospital"
"""The disposition of an interim bill, which closes while the stay goes on."""

NO_STAY = "no_stay"
"""The disposition of a stillbirth or a dead donor, who has a record but was never a patient."""

UNKNOWN = "unknown"

UNIT = "rehabilitation or psychiatric unit"
"""A kind of facility. For CMS, a move there is no return. A format writes these words where its own code means that."""
UB04_UNIT_CODES = ("62", "65", "90", "93")

DEATH = (
    "(dead|death|died|deceased|expired|expiry|funeral|morgue|mortuary|"
    r"verstorben|tod|deces|decede|exitus|fallecid.|obito|overleden|decedut.|decesso|avliden)\b"
)
SENT = "^(discharged? )?(transferred )?(to )?"
WORDS = (
    (STILL_IN, "still (a patient|patient|in)"),
    ("died", DEATH),
    ("against_advice", r"against|[dl]?ama\b|self discharge|gegen arztlich|contre avis|alta voluntaria"),
    ("against_advice", "tegen advies|dimissione volontaria|alta a pedido"),
    ("absent", "abscond|elope|awol|absent"),
    ("hospice", "hospice|hospiz"),
    ("home_care", f"home ?health|{SENT}home ?(care|iv|(with|w) (?!(a )?plan|self|family|spouse|parent))"),
    ("home_care", "(hospitali[sz]a|interna|aten|ass?ist|soins).* domicil|thuiszorg"),
    ("home", rf"{SENT}(home|court|self ?care)\b|^(usual|temporary) place of residence"),
    ("transfer", "federal (health ?care |health )?(facility|hospital|hc)|admitted as an inpatient to this"),
    ("facility", r"^facility$|snf\b|icf\b|ltac|skilled|long term|reha|intermediate care|(sub|post) ?acute|swing bed"),
    ("facility", "(nursing|care|rest|veterans|group) (home|facility)|assisted living|custodial|residential|psych"),
    (
        "facility",
        r"pflegeheim|ehpad|socio ?sanitari|verpleeghuis|verzorgingshuis|casa de repouso|sarskilt boende|rsa\b",
    ),
    ("facility", "alternat(e|iv)e? care site|another type of (health ?care )?institution"),
    ("transfer", "^transfer(red)?$|acute (transfer|care|hospital)|cancer center|verlegung|verlegt|transfert|traslado"),
    ("transfer", "ander ziekenhuis|overplaatsing|trasferi|outro hospital|annat sjukhus"),
    ("transfer", "(short term|general|another|other|cancer|children s|federal|access) (general )?hospital"),
    ("home", "^routine( discharge| home)*$|self ?care|(own|patient s|return|sent) home|law enforcement"),
    ("home", "nach hause|domicil|(naar |t)huis$|eigen woonomgeving|para casa$|till hemmet"),
    (UNKNOWN, "^unknown$"),
)

SYSTEMS: dict[str, dict[str, tuple[int | str, ...]]] = {
    "ub04": {
        "home": (1, 21, 81, 87),
        "home_care": (6, 86),
        "facility": (3, 4, 61, 62, 63, 64, 65, 69, 70, 83, 84, 89, 90, 91, 92, 93, 95),
        "hospice": (50, 51),
        "against_advice": (7,),
        "transfer": (2, 5, 9, 43, 66, 82, 85, 88, 94),
        "died": (20, 40, 41, 42),
        STILL_IN: (30,),
    },
    "dad": {
        "home": (5,),
        "home_care": (4,),
        "facility": (2, 3),
        "against_advice": (6,),
        "transfer": (1,),
        "absent": (12,),
        "died": (7,),
        NO_STAY: (8, 9),
    },
    "dad2018": {
        "home": (5,),
        "home_care": (4,),
        "facility": (30, 40, 90),
        "against_advice": (62,),
        "transfer": (10, 20),
        "absent": (61, 65),
        "died": (66, 67, 72, 73, 74),
        NO_STAY: (8, 9),
    },
    "nhs": {  # The destination of discharge.
        "home": (19, 29, 37, 38, 40, 42, 66, 89),
        "facility": (30, 48, 49, 50, 53, 54, 55, 56, 65, 84, 85, 86),
        "hospice": (88,),
        "transfer": (51, 52, 87),
        "died": (79,),
        STILL_IN: (98,),
        UNKNOWN: (99,),
    },
    "sgb5": {  # Germany's Entlassungsgrund by § 301 SGB V: its first two digits.
        "home": (1, 2, 3, 14, 19, 20, 28),
        "facility": (9, 10, 13, 30),
        "hospice": (11,),
        "against_advice": (4, 15),
        "transfer": (6, 8, 12, 16, 17, 18, 22, 23, 29),
        "died": (7,),
        STILL_IN: (5, 24, 25, 26, 27),
        UNKNOWN: (21,),
    },
    "pmsi": {"home": (8,), "facility": (6,), "transfer": (0, 7), "died": (9,)},  # France's mode de sortie.
    "cmbd": {  # Spain's tipo de alta.
        "home": (1,),
        "facility": (5,),
        "against_advice": (3,),
        "transfer": (2,),
        "died": (4,),
        UNKNOWN: (8, 9),
    },
    "pcornet": {
        "home": ("ho",),
        "home_care": ("hh",),
        "facility": ("af", "al", "nh", "rh", "rs", "sn"),
        "hospice": ("hs",),
        "against_advice": ("am",),
        "transfer": ("ip",),
        "absent": ("aw",),
        "died": ("ex",),
        STILL_IN: ("sh",),
        UNKNOWN: ("ni", "un", "ot"),
    },
}
# The data set of § 21 KHEntgG adds a digit, for whether the patient is fit for work.
SYSTEMS["p21"] = {
    name: tuple(f"{code}{fit_for_work}" for code in codes for fit_for_work in (1, 2, 9))
    for name, codes in SYSTEMS["sgb5"].items()
}
Lists = Sequence[str | Mapping[str, str]]
"""The lists of codes in use: names of `SYSTEMS`, and tables of the user's own. A later one overrides an earlier."""


def read_dispositions(cells: pl.Series, lists: Lists, where: str) -> pl.Series:
    """Returns standard dispositions, `STILL_IN` or `NO_STAY`. A value of no known meaning stops the command."""
    meaning = disposition_meaning(lists)
    unknown = words.unknown_values(cells, meaning)
    if unknown and not lists and words.spelling(unknown[0]).isdigit():
        raise InputError(
            f"In {where}, dispositions are codes such as {unknown[0]}, whose meaning depends on the system.",
            f"Set admissions.dispositions to one of {listed(SYSTEMS)}, or to a table of your own.",
        )
    if unknown:
        named_lists = [f'"{each}"' for each in lists if isinstance(each, str)]
        setting = [*named_lists, f'{{ "{unknown[0]}" = "..." }}']
        raise InputError(
            f"In {where}, these dispositions are unknown: {listed(unknown, most=5)}. "
            f"Each must mean one of {listed(get_args(Disposition))}.",
            "Find out what each stands for, since it may be a death or a transfer, and give that in "
            f"admissions.dispositions = [{', '.join(setting)}].",
        )
    return words.meanings_of(cells, meaning, blank=UNKNOWN)


def disposition_meaning(lists: Lists) -> words.Meaning:
    """Returns what each disposition means, by these lists of codes or else by its words."""
    codes = {"notknown": UNKNOWN}
    for each in lists:
        if isinstance(each, str):
            codes |= {str(code): name for name, numbers in SYSTEMS[each].items() for code in numbers}
        else:
            codes |= words.by_spelling(each)
    return words.meaning_by(codes, WORDS)


def is_a_unit(written: str, lists: Lists) -> bool:
    """Whether a disposition is a rehabilitation or psychiatric unit. A nursing home that offers either is none."""
    if disposition_meaning(lists)(written) != "facility":
        return False
    if "ub04" in lists and words.spelling(written) in UB04_UNIT_CODES:
        return True
    return bool(re.search(r"(?i)\b(reha|psy)", written)) and not re.search("(?i)snf|skilled|nursing", written)


def goes_to_a_unit(cells: pl.Series, lists: Lists) -> pl.Series:
    """Whether each cell's disposition is a rehabilitation or psychiatric unit."""
    return values.per_value(cells, lambda cell: is_a_unit(values.clean(cell) or "", lists), pl.Boolean)
