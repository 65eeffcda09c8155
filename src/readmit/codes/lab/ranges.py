"""Two kinds of range for the commonest tests and vital signs.

`LEVELS` says how low and how high a result can be. Its ranges are this project's own, and wide on purpose: they tell
slips and other units from illness. `REFERENCES` says where a clinician would call an adult's result abnormal. Its
sources are named in docs/reasons.md.
"""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, TypeVar

from readmit.codes.lab.analytes import analyte_of
from readmit.codes.lab.units import Conversion, conversion
from readmit.codes.words import plain_words
from readmit.core.values import normalise_name

Entry = TypeVar("Entry")
Range = tuple[float, float]


class Levels(NamedTuple):
    """What nearly all inpatients have, and what a living person can have, in the first of the customary `units`."""

    units: str
    usual: Range
    possible: Range


HAEMATOCRIT = "ha?e?matocrit|hct|4544-3"
TEMPERATURE = "(body)?temp(eratur[ea]?)?|8310-5"
PULSE = "heartrate|pulse(rate)?|8867-4"
BREATHING = "resp(iratory)?rate|9279-1"
SATURATION = "spo2|oxygensaturation|59408-5"
SYSTOLIC = ".*systolic.*|8480-6"
DIASTOLIC = ".*diastolic.*|8462-4"
LEVELS = {
    "haemoglobin": Levels("g/dL g/L mmol/L", (6, 18), (1, 28)),
    "sodium": Levels("mmol/L", (120, 155), (70, 260)),
    "potassium": Levels("mmol/L", (2.7, 6.5), (0.5, 20)),
    "chloride": Levels("mmol/L", (85, 120), (30, 220)),
    "bicarbonate": Levels("mmol/L", (10, 42), (0.5, 100)),
    "calcium": Levels("mg/dL mmol/L", (6.5, 12), (1, 35)),
    "magnesium": Levels("mg/dL mmol/L", (1.2, 3), (0.1, 35)),
    "phosphate": Levels("mg/dL mmol/L", (1.5, 8), (0.05, 70)),
    "creatinine": Levels("mg/dL µmol/L", (0.3, 12), (0.03, 45)),
    "ureanitrogen": Levels("mg/dL mmol/L", (5, 110), (0.3, 500)),
    "urea": Levels("mmol/L mg/dL g/L", (1.8, 40), (0.1, 180)),
    "uricacid": Levels("mg/dL µmol/L mmol/L", (2, 13), (0.05, 90)),
    "glucose": Levels("mg/dL mmol/L g/L", (55, 450), (8, 3000)),
    "hba1c": Levels("% mmol/mol", (4.3, 14), (2.2, 26)),
    "lactate": Levels("mmol/L mg/dL", (0.5, 10), (0.05, 60)),
    "bilirubin": Levels("mg/dL µmol/L", (0.15, 10), (0.005, 120)),
    "albumin": Levels("g/dL g/L", (1.6, 5.2), (0.3, 9)),
    "cholesterol": Levels("mg/dL mmol/L g/L", (70, 350), (10, 4000)),
    "triglycerides": Levels("mg/dL mmol/L g/L", (35, 700), (4, 40_000)),
    "whitecells": Levels("10*9/L /µL", (1, 40), (0.005, 1500)),
    "platelets": Levels("10*9/L /µL", (20, 800), (0.2, 8000)),
    "mchc": Levels("g/dL g/L mmol/L", (28, 37), (15, 60)),
    HAEMATOCRIT: Levels("% L/L", (18, 55), (3, 90)),
    TEMPERATURE: Levels("Cel [degF]", (34, 41), (10, 47)),
    PULSE: Levels("/min", (40, 150), (0, 350)),
    BREATHING: Levels("/min", (8, 40), (0, 150)),
    SATURATION: Levels("%", (80, 100), (0, 100)),
    SYSTOLIC: Levels("mm[Hg]", (80, 200), (0, 400)),
    DIASTOLIC: Levels("mm[Hg]", (40, 120), (0, 370)),
}


RISES = {
    r"trop|\b(hs)?c?tn[it]|hcg|viral|\b[dr]na\b|copies|psa|afp|fetoprot|\bcea\b|\bca ?\d|thyr[eo]+globulin|calcitonin"
    r"|\bpct\b|interleukin|\bil ?6|tit(re|er)|antibod|antigen|colon(y|ies)": 1e6,
    r"\bcp?k|kinas|ferr?itin|bnp|natriuret|m[yi]oglobin|d ?dimer|transaminas|transferas|\b(a[ls]a?t|s?g[op]t|ldh?)\b"
    r"|lipas|am[yi]las|crp|reactive|\btsh|prolactin|\bige\b": 1e4,
}
"""Patterns for the names of tests that illness can take to so many times their usual level."""


class Limits(NamedTuple):
    """A reference range. A side that does no harm has no limit.

    A `rise` or a `fall` of that size is a worsening, even within the limits.
    """

    low: float = -math.inf
    high: float = math.inf
    rise: float = math.inf
    fall: float = math.inf


class Reference(NamedTuple):
    """A test's limits in one `unit`, which is None for a test that has only one scale.

    Tests of one `topic` tell a nurse the same thing.
    """

    topic: str
    unit: str | None
    limits: Limits


REFERENCES = {
    "sodium": Reference("sodium", "mmol/L", Limits(135, 145)),
    "potassium": Reference("potassium", "mmol/L", Limits(3.5, 5.0)),
    "chloride": Reference("chloride", "mmol/L", Limits(95, 108)),
    "bicarbonate|(calculated)?totalco2": Reference("bicarbonate", "mmol/L", Limits(22, 30)),
    "aniongap": Reference("anion gap", "mEq/L", Limits(high=16)),
    "calcium": Reference("calcium", "mg/dL", Limits(8.5, 10.5)),
    "magnesium": Reference("magnesium", "mg/dL", Limits(1.6, 2.6)),
    "phosphate": Reference("phosphate", "mg/dL", Limits(2.5, 4.5)),
    "creatinine": Reference("kidneys", "mg/dL", Limits(high=1.3, rise=0.3)),
    "ureanitrogen": Reference("kidneys", "mg/dL", Limits(high=21)),
    "urea": Reference("kidneys", "mmol/L", Limits(high=7.5)),
    "(e|estimated)?gfr.*|33914-3|62238-1|98979-8": Reference("kidneys", "mL/min", Limits(low=60)),
    "uricacid": Reference("uric acid", "mmol/L", Limits(high=0.48)),
    "glucose": Reference("glucose", "mg/dL", Limits(70, 180)),
    "hba1c": Reference("glucose", "%", Limits(high=6.5)),
    "lactate": Reference("lactate", "mmol/L", Limits(high=2.2)),
    "albumin": Reference("albumin", "g/dL", Limits(low=3.5)),
    "bilirubin": Reference("bilirubin", "mg/dL", Limits(high=1.5)),
    "alt|alat|alanineaminotransferase.*|1742-6": Reference("liver enzymes", "U/L", Limits(high=63)),
    "ast|asat|aspa\\w+aminotransferase.*|1920-8": Reference("liver enzymes", "U/L", Limits(high=40)),
    "alp|alkalinephosphatase|6768-6": Reference("liver enzymes", "U/L", Limits(high=147)),
    "cholesterol": Reference("lipids", "mg/dL", Limits(high=240)),
    "triglycerides": Reference("lipids", "mg/dL", Limits(high=200)),
    "(hs)?troponin[it]?": Reference("troponin", "ng/mL", Limits(high=0.04)),
    "crp|creactiveprotein|1988-5": Reference("crp", "mg/L", Limits(high=8)),
    "haemoglobin": Reference("red cells", "g/dL", Limits(low=12, fall=2)),
    HAEMATOCRIT: Reference("red cells", "%", Limits(low=36, fall=6)),
    "rbc|red(blood)?cells?(count)?|erythrocytes|789-8": Reference("red cells", "10*12/L", Limits(low=4)),
    # These describe an anaemia, and alone they are no cause for a call.
    "mchc?|mcv|rdw(sd|cv)?": Reference("red cells", None, Limits()),
    "whitecells": Reference("white cells", "10*9/L", Limits(4, 11)),
    "platelets": Reference("platelets", "10*9/L", Limits(130, 450)),
    "inr(pt)?|6301-6": Reference("clotting", None, Limits(high=1.5)),
    "pt|prothrombintime|5902-2": Reference("clotting", "s", Limits(high=17)),
    "a?ptt|14979-9": Reference("clotting", "s", Limits(high=40)),
    TEMPERATURE: Reference("temperature", "Cel", Limits(35.1, 38)),
    PULSE: Reference("pulse", "/min", Limits(51, 100)),
    BREATHING: Reference("breathing", "/min", Limits(9, 20)),
    SATURATION: Reference("oxygen", "%", Limits(low=94)),
    SYSTOLIC: Reference("blood pressure", "mm[Hg]", Limits(101, 160)),
    DIASTOLIC: Reference("blood pressure", "mm[Hg]", Limits(high=100)),
}


def levels_of(label: str, code: str) -> Levels | None:
    return _look_up(LEVELS, label, code)


def greatest_rise(label: str) -> float:
    """Returns how many times its usual level a test can reach in illness, or 1 if it is not among `RISES`."""
    words = plain_words(label)
    return next((rise for pattern, rise in RISES.items() if re.search(pattern, words)), 1)


@lru_cache(2**12)
def reference_of(name: str, code: str = "") -> Reference | None:
    return _look_up(REFERENCES, name, code)


@lru_cache(2**12)
def limits_of(name: str, code: str, unit: str | None, median: float | None) -> Limits | None:
    """Returns a test's reference limits in its own unit. If the unit is not given, the test's `median` may show it."""
    reference = reference_of(name, code)
    if reference is None:
        return None
    if reference.unit is None:
        return reference.limits
    unit = unit or _only_likely_unit(name, code, median)
    to_own_unit = conversion(reference.unit, unit, analyte_of(None, name)) if unit else None
    return None if to_own_unit is None else _converted(reference.limits, to_own_unit)


def _only_likely_unit(name: str, code: str, median: float | None) -> str | None:
    """Returns the customary unit in which the median is a usual level, if there is just one."""
    levels = levels_of(name, code)
    if levels is None or median is None:
        return None
    units, (low, high) = levels.units.split(), levels.usual
    likely = []
    for unit in units:
        to_first_unit = conversion(unit, units[0], analyte_of(None, name))
        if to_first_unit and low <= to_first_unit.of(median) <= high:
            likely.append(unit)
    return likely[0] if len(likely) == 1 else None


def _converted(limits: Limits, way: Conversion) -> Limits:
    """Converts limits to another unit. A rise or a fall is a difference, so it takes no offset."""
    converted = way.of(limits.low), way.of(limits.high), way.factor * limits.rise, way.factor * limits.fall
    return Limits(*(round(limit, 4) for limit in converted))


def _look_up(table: Mapping[str, Entry], name: str, code: str) -> Entry | None:
    """Returns the first entry whose pattern is the test's name, in lower case and without separators, or its code."""
    for pattern, entry in table.items():
        if re.fullmatch(pattern, normalise_name(name)) or re.fullmatch(pattern, code.lower()):
            return entry
    return None
