"""Units of measurement, as laboratories write them, and the way from one to another."""

import re
import unicodedata
from functools import cache, lru_cache
from itertools import product
from threading import Lock
from typing import Any, NamedTuple

from readmit.codes.lab.analytes import MCHC, Analyte

# Laboratories write units in any case, so Pint's own list would misread them: its k/ul is no count of cells.
FORMAT_2_DEFINITIONS = (
    *("kilo- = 1e3 = k-", "deci- = 1e-1 = d-", "centi- = 1e-2 = c-", "milli- = 1e-3 = m-"),
    *("micro- = 1e-6 = u- = mc-", "nano- = 1e-9 = n-", "pico- = 1e-12 = p-", "femto- = 1e-15 = f-"),
    *("gram = [mass] = g = gm", "pound = 453.59237 * gram = lb = lbs", "ounce = pound / 16 = oz"),
    *("litre = [volume] = l = liter", "cubic_millimetre = 1e-6 * litre = mm3 = cumm"),
    *("mole = [substance] = mol", "equivalent = [charge] = eq = val", "unit = [activity] = u = iu"),
    *("metre = [length] = m", "inch = 0.0254 * metre = in_i = inches"),
    *("second = [time] = s = sec", "minute = 60 * second = min", "hour = 60 * minute = h = hr"),
    *("pascal = [pressure] = pa", "mercury = 133.322 * pascal = mmhg"),
    *("kelvin = [temperature]", "celsius = kelvin; offset: 273.15 = c = cel = degc"),
    "fahrenheit = 5 / 9 * kelvin; offset: 233.15 + 200 / 9 = f = degf",
)
DEFINITIONS = (
    *FORMAT_2_DEFINITIONS,
    *("@alias gram = gr = gramme", "@alias pound = lb_av", "@alias ounce = oz_av", "@alias unit = ui = ie"),
    *("@alias metre = meter", "@alias second = sek = seg", "@alias mercury = torr"),
    *("foot = 12 * inch = ft = ft_i = feet", "day = 24 * hour = d", "square_metre = metre ** 2 = m2"),
    *("katal = 6e7 * unit = kat", "osmole = [osmoles] = osm = osmol", "fraction = [fraction]", "pct = fraction / 100"),
)
COUNTS = {"#": "1", "cells": "1", "gpt": "1e9"}
COUNTS |= dict.fromkeys(["k", "thou", "thous"], "1e3") | dict.fromkeys(["m", "mil", "mill"], "1e6")
SHORT_FORMS = {"mm": "mmol/l", "um": "umol/l"}
"""Among results, mM is far commoner than millimetres."""
RESPELLINGS = (
    (r" per |(?<=\w)\\(?=\w)", "/"),
    (r"[\s\[\]]|(?<=degree)_", ""),
    (r"/?[({]?1[.,]73.*", ""),  # A filtration rate is for this area of body, whether its unit says so or not.
    (r"\{.*?\}", ""),
    (r"\.([a-z]+)-1", r"/\1"),
    (r"/100ml$|(?<=g)%$", "/dl"),
    (r"/\(?24\.?h(rs?|ours?)?\)?$", "/d"),
    (r"/c(u\.)?mm$|/mm[\^*]3$", "/mm3"),
    (r"/m[\^*]2$", "/m2"),
    (r"^[x×*]?10(3|6|9|12)(cells)?/", r"1e\1/"),
    (r"(?<=\d)(cells|x)/", "/"),
    (r"^x?(1000|th|thousands?|tsd)/", "1e3/"),
    (r"^(millions?|mio)/", "1e6/"),
    (r"^giga/", "1e9/"),
    (r"^(t|tpt|tera)/l$", "1e12/l"),
    (r"^(bpm|(beats?|breaths?|b|resp|insp)?/min(ute)?)$", "1/min"),
    (r"^(deg(rees?)?|grad)(c|f|celsius|fahrenheit)$", r"\3"),
    (r"^(%|percent|vol%)$", "pct"),
    (r"^(l/l|1/1|1)$", "fraction"),
    (r"^([mu]?)e/(m?l)$", r"\1u/\2"),
    (r"^um[\^*]?3$", "fl"),
    (r"^in$", "inch"),
)
"""Patterns for what laboratories write, each with the spelling that the definitions know. They apply in turn."""
PLAIN = re.compile(r"(1e\d\d?|1|[a-z_]+[23]?)(/[a-z_]+[23]?){0,2}")
"""Only text of this shape is given to Pint, which would work out any sum that a cell held."""
LONGEST_UNIT, MOST_REMEMBERED = 100, 2**16
ONE_AT_A_TIME = Lock()
"""Pint's registry changes as it is used, and two threads that ask for it first would each get their own."""


class Conversion(NamedTuple):
    """The straight line from one unit to another."""

    factor: float = 1.0
    offset: float = 0.0

    def of(self, value: float) -> float:
        return value * self.factor + self.offset


class _Size(NamedTuple):
    """What a unit measures, and the conversion to the base unit of that dimension."""

    dimension: str
    to_base: Conversion


IFCC_HBA1C = _Size("[fraction]", Conversion(0.0009148, 0.02152))
"""The master equation from mmol/mol to the share that is given in %. No other test is reported in both."""


@lru_cache(MOST_REMEMBERED)
def conversion(unit: str, target: str, analyte: Analyte | None = None) -> Conversion | None:
    """Returns the conversion from `unit` to `target`, or None. The `analyte` lets a mass be turned into moles.

    >>> round(conversion("g/L", "g/dL").factor, 6)
    0.1
    """
    unit, target = spelling(unit), spelling(target)
    if unit == target:
        return Conversion()
    for one, other in product(_meanings(unit, analyte), _meanings(target, analyte)):
        if found := _between(one, other):
            return found
    return None


def conversion_in_format_2(unit: str, target: str, analyte: Analyte | None) -> Conversion | None:
    """Returns the conversion as models of format 2 knew it.

    Such a model has a test of its own for each spelling that it could not convert, and that test must keep its rows.
    """
    unit, target = _tidied(unit), _tidied(target)
    if unit == target:
        return Conversion()
    return _between(_size(unit, analyte, FORMAT_2_DEFINITIONS), _size(target, analyte, FORMAT_2_DEFINITIONS))


@lru_cache(MOST_REMEMBERED)
def spelling(unit: str) -> str:
    """Returns one spelling for `µmol/L` and `UMOL/L`, and one for `K/uL`, `10*3/uL` and `x10³/µL`."""
    plain = unicodedata.normalize("NFKC", unit[:LONGEST_UNIT].replace("º", "°")).lower().replace("μ", "u")
    for pattern, replacement in RESPELLINGS:
        plain = re.sub(pattern, replacement, plain)
    return _tidied(plain)


def _tidied(unit: str) -> str:
    """Takes the last steps of `spelling`, which are all that format 2 took: case, spaces, powers of ten and counts."""
    plain = re.sub(r"[\s\[\]°]|\{.*?\}", "", unit.lower().replace("µ", "u").replace("μ", "u")).rstrip(".")
    plain = SHORT_FORMS.get(plain, plain)
    plain = re.sub(r"^[x×*]?10(?:\*\*?|\^|e|\()(\d+)\)?", r"1e\1", plain)
    top, slash, bottom = plain.partition("/")
    is_a_count = bottom in ("ul", "mcl", "nl", "pl", "mm3", "cumm", "l") and (not top or top in COUNTS)
    return f"{COUNTS.get(top, '1')}/{bottom}" if is_a_count and slash else plain


def _meanings(unit: str, analyte: Analyte | None) -> list[_Size | None]:
    """Returns what a unit may mean. A few have two meanings, and the unit at the other end shows which is meant."""
    if unit == "mmol/mol":
        return [IFCC_HBA1C, _size("umol/mmol", analyte)]
    if unit == "g/l":
        return [_size(unit, analyte), _size("1e9/l", analyte)]
    if unit == "pct" and analyte == MCHC:
        return [_size("g/dl", analyte)]
    return [_size(unit, analyte)]


def _between(one: _Size | None, other: _Size | None) -> Conversion | None:
    if one is None or other is None or one.dimension != other.dimension:
        return None
    there, back = one.to_base, other.to_base
    return Conversion(there.factor / back.factor, (there.offset - back.offset) / back.factor)


@lru_cache(MOST_REMEMBERED)
def _size(unit: str, analyte: Analyte | None, definitions: tuple[str, ...] = DEFINITIONS) -> _Size | None:
    """Asks Pint what a unit measures and how large it is. Returns None for a unit that is not defined."""
    if not PLAIN.fullmatch(unit):
        return None
    import pint

    with ONE_AT_A_TIME:
        registry = _registry(definitions)
        try:
            one = _in_moles(registry.Quantity(registry(unit)), analyte, registry)
            one_in_base, zero_in_base = one.to_root_units().magnitude, 0.0
            if one.check("[temperature]"):
                zero_in_base = registry.Quantity(0, one.units).to_root_units().magnitude
            dimension = str(one.dimensionality)
            if one.dimensionless and definitions == DEFINITIONS:
                # Both mg/g and mmol/mol are pure numbers, and yet not of one kind.
                numerator, _, _ = unit.partition("/")
                dimension = f"ratio of {registry.Quantity(numerator).dimensionality}"
        except (pint.PintError, ValueError):
            return None
    return _Size(dimension, Conversion(factor=one_in_base - zero_in_base, offset=zero_in_base))


def _in_moles(quantity: Any, analyte: Analyte | None, registry: Any) -> Any:
    """Turns a concentration by mass or by charge into one in moles, where the analyte allows it."""
    if analyte and analyte.molar_mass and quantity.check("[mass] / [volume]"):
        return quantity / (analyte.molar_mass * registry("g/mol"))
    if analyte and analyte.charge and quantity.check("[charge] / [volume]"):
        return quantity / (analyte.charge * registry("eq/mol"))
    return quantity


@cache
def _registry(definitions: tuple[str, ...]) -> Any:
    import pint

    return pint.UnitRegistry(definitions)
