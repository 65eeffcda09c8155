"""An encounter's class and an admission's type, as HL7, Epic, Cerner and the NHS word them."""

import re
from collections.abc import Mapping
from typing import get_args

import polars as pl

from readmit.codes import words
from readmit.core.errors import InputError, listed
from readmit.core.settings import AdmissionType, EncounterClass

# HL7's letters and codes, and the usual abbreviations.
_CLASS_CODES = {
    "inpatient": "i ip inp imp acute nonac",
    "observation": "obs obsenc os ss",
    "emergency": "e ed er ae a&e emer",
    "outpatient": "o op opd amb av dc p r prenc hh vr fld",
}
CLASS_CODES = {code: name for name, codes in _CLASS_CODES.items() for code in codes.split()}
# In order: an "observation outpatient" is observed, a "day case admission" is no stay, and an "emergency admission" is.
CLASS_WORDS = {
    "observation": "observa",
    "outpatient": "out ?patient|pre ?admi|pre ?reg|day ?(case|surgery|patient)|same day|regular (day|night)|ambula|"
    "clinic\\b|office|recurring|series|specimen|tele(phone|health|medicine)|virtual|wellness|urgent ?care|teilstation|"
    "consult|externe|poliklini",
    "inpatient": "in ?patient|admission|admit\\b|newborn|mother and baby|(voll)?station|hospitali[sz]a|interna[cm]|"
    "ricover|opname|klinisch",
    "emergency": "emergenc|accident|notfall|notaufnahme|urgenc|pronto soccorso|spoed",
}
TYPE_WORDS = {
    "emergency": "non ?elective|unplanned|unscheduled|emergen|urgen|trauma|notfall|spoed",
    "elective": "electi|planned|scheduled|routine|booked|waiting list|surgical same day|elektiv|geplant|programm?[ae]",
    "other": "newborn|birth|born|matern|obstetric|labou?r|ante ?partum|post ?partum|transfer|other",
    "unknown": "unknown|not (known|available|applicable)|unavailable",
}
TURNED_ROUND = re.compile(r"\b(not|non) (emergen|urgen|planned|scheduled)")
# The NHS's methods of admission, which have two characters and so cannot be taken for another list's.
_TYPE_CODES = {
    "emergency": "e 21 22 23 24 25 28 2a 2b 2c 2d",
    "elective": "11 12 13",
    "other": "31 32 81 82 83",
    "unknown": "98 99",
}
TYPE_CODES = {code: name for name, codes in _TYPE_CODES.items() for code in codes.split()}


def class_meaning(own: Mapping[str, str]) -> words.Meaning:
    codes = CLASS_CODES | words.by_spelling(own)
    return lambda written: codes.get(words.spelling(written)) or words.by_wording(written, CLASS_WORDS)


def type_meaning(own: Mapping[str, str]) -> words.Meaning:
    codes = TYPE_CODES | words.by_spelling(own)
    return lambda written: codes.get(words.spelling(written)) or words.by_wording(written, TYPE_WORDS, TURNED_ROUND)


def read_classes(cells: pl.Series, own: Mapping[str, str], where: str) -> pl.Series:
    if unknown := words.unknown_values(cells, meaning := class_meaning(own)):
        raise InputError(
            f"In {where}, these classes of encounter are unknown: {listed(unknown, most=5)}. "
            f"Each must mean one of {listed(get_args(EncounterClass))}.",
            f'Give that in admissions.classes = {{ "{unknown[0]}" = "..." }}. '
            "If the column means something else, list it under features.categories.",
        )
    return words.meanings_of(cells, meaning)


def read_types(cells: pl.Series, meaning: words.Meaning, where: str) -> pl.Series:
    if unknown := words.unknown_values(cells, meaning):
        raise InputError(
            f"In {where}, '{unknown[0]}' is neither yes nor no, nor a known type of admission.",
            f'Give one of {listed(get_args(AdmissionType))} for it in admissions.types = {{ "{unknown[0]}" = "..." }}. '
            "If the column means something else, list it under features.categories or features.ignore.",
        )
    return words.meanings_of(cells, meaning).replace("unknown", None)
