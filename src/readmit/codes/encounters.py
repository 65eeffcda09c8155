"""An encounter's class and an admission's type, as HL7, Epic, Cerner and the NHS word them."""

from collections.abc import Mapping
from typing import get_args

import polars as pl

from readmit.codes import words
from readmit.core.errors import InputError, listed
from readmit.core.settings import AdmissionType, EncounterClass

# HL7's letters and codes, and the usual abbreviations.
CLASS_CODES = {
    "inpatient": "i ip inp imp acute nonac",
    "observation": "obs obsenc os ss",
    "emergency": "e ed er ae a&e emer seh",
    "outpatient": "o op opd amb av dc p r prenc hh vr fld",
}
KINDS_OF_STAY = "surgery|surgical|ordinary|emergency|elective|direct|urgent|hospital|acute|maternity|medical|same day"
CLASS_WORDS = (
    ("observation", "observa|beobachtung|osservazione|uhcd"),
    ("outpatient", "pre ?(admi|reg)|(?<!same )day ?(case|patient|admi|hosp)|regular (day|night)|de jour|teilstation"),
    ("inpatient", f"in ?patient|^(({KINDS_OF_STAY}) )*admi(ssion|t)( procedure)?$|^newborn$|mother and baby"),
    ("emergency", "emergenc|accident|notfall|notaufnahme|urgenc|pronto soc|spoed|akutbesok|akutmottag"),
    ("outpatient", r"out ?patient|day surgery|ambula|clinic\b|office|recurring|series|specimen|home health|wellness"),
    ("outpatient", "tele(phone|health|medicine)|virtual|urgent ?care|consult|externe|poliklini|oppenvard"),
    ("inpatient", "^(voll)?station|^hospitali[sz]a|^interna[cm]|^ricover|^opname|^klinisch|^slutenvard"),
)
NOT = "(non|not|no|un|nicht|nao) ?"
TYPE_WORDS = (
    ("unknown", "unknown|not (known|available|applicable)|unavailable"),
    ("other", f"{NOT}(emergen|urgen)|other than in an emergency"),
    ("emergency", f"{NOT}(ele[ck]t|plan|schedul|geplant|program|routine)|emergen|urgen|trauma|notfall|spoed"),
    ("emergency", "a[ck]u+t+$"),
    ("elective", "ele[ck]?ti|planned|scheduled|routine|booked|waiting list|surgical same day|geplant|programm?[ae]"),
    ("elective", "einweisung|gepland|planerad|planlagt|eletiv"),
    ("other", "newborn|birth|born|matern|obstetric|labou?r|ante ?partum|post ?partum|transfer|other"),
)
# The NHS's methods of admission, which have two characters and so cannot be taken for another list's.
TYPE_CODES = {
    "emergency": "e 21 22 23 24 25 28 2a 2b 2c 2d",
    "elective": "11 12 13",
    "other": "31 32 81 82 83",
    "unknown": "98 99",
}
TYPE_CODES_BY_HEADER = {
    "aufnahmeanlass": {"emergency": "n", "elective": "e z", "other": "r v a g b"},
    "tiping": {"emergency": "1", "elective": "2"},
    "admitcat": {"emergency": "u", "elective": "l", "other": "n r s"},
    "carint": {"emergency": "2 3 4 5 6", "elective": "1"},
}
"""The codes of Germany's § 21 KHEntgG, Spain's CMBD, Canada's DAD and Brazil's SIH, each under its own header alone."""


def class_meaning(own: Mapping[str, str]) -> words.Meaning:
    """Returns what each class of encounter means. The user's `own` meanings come first."""
    return words.meaning_by(words.by_code(CLASS_CODES) | words.by_spelling(own), CLASS_WORDS)


def type_meaning(own: Mapping[str, str]) -> words.Meaning:
    """Returns what each type of admission means. Here a negation has a meaning: "not elective" is an emergency."""
    return words.meaning_by(words.by_code(TYPE_CODES) | words.by_spelling(own), TYPE_WORDS, unless=None)


def read_classes(cells: pl.Series, own: Mapping[str, str], where: str) -> pl.Series:
    """Returns the standard classes. A value of no known meaning stops the command."""
    meaning = class_meaning(own)
    if unknown := words.unknown_values(cells, meaning):
        raise InputError(
            f"In {where}, these classes of encounter are unknown: {listed(unknown, most=5)}. "
            f"Each must mean one of {listed(get_args(EncounterClass))}.",
            f'Give that in admissions.classes = {{ "{unknown[0]}" = "..." }}. '
            "If the column means something else, list it under features.categories.",
        )
    return words.meanings_of(cells, meaning)


def read_types(cells: pl.Series, meaning: words.Meaning, where: str) -> pl.Series:
    """Returns the standard types. A value of no known meaning stops the command."""
    if unknown := words.unknown_values(cells, meaning):
        raise InputError(
            f"In {where}, '{unknown[0]}' is neither yes nor no, nor a known type of admission.",
            f'Give one of {listed(get_args(AdmissionType))} for it in admissions.types = {{ "{unknown[0]}" = "..." }}. '
            "If the column means something else, list it under features.categories or features.ignore.",
        )
    return words.meanings_of(cells, meaning, blank="unknown")
