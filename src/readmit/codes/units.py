"""Units of measurement, as laboratories write them, and the way from one to another."""

import re
from functools import cache, lru_cache
from threading import Lock
from typing import Any, NamedTuple

from readmit.codes.analytes import Analyte

# Laboratories write units in any case, so Pint's own list would misread them: its k/ul is no count of cells.
DEFINITIONS = (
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
COUNTS = {
    "k": "1e3",
    "thou": "1e3",
    "thous": "1e3",
    "m": "1e6",
    "mil": "1e6",
    "mill": "1e6",
    "#": "1",
    "cells": "1",
    "gpt": "1e9",
}
SHORT_FORMS = {"mm": "mmol/l", "um": "umol/l"}
"""Among results, mM is far commoner than millimetres."""
PLAIN = re.compile(r"(1e\d\d?|1|[a-z_]+3?)(/[a-z_]+3?){0,2}")
ONE_AT_A_TIME = Lock()
"""Pint's registry changes as it is used, and two threads that ask for it first would each get their own."""


class Conversion(NamedTuple):
    factor: float = 1.0
    offset: float = 0.0


def spelling(unit: str) -> str:
    """One for `µmol/L` and `UMOL/L`, and one for `K/uL`, `10*3/uL` and `x10^3/µL`."""
    plain = re.sub(r"[\s\[\]°]|\{.*?\}", "", unit.lower().replace("µ", "u").replace("μ", "u")).rstrip(".")
    plain = SHORT_FORMS.get(plain, plain)
    plain = re.sub(r"^[x×*]?10(?:\*\*?|\^|e|\()(\d+)\)?", r"1e\1", plain)
    top, slash, bottom = plain.partition("/")
    is_a_count = bottom in ("ul", "mcl", "nl", "pl", "mm3", "cumm", "l") and (not top or top in COUNTS)
    return f"{COUNTS.get(top, '1')}/{bottom}" if is_a_count and slash else plain


@lru_cache(2**12)
def conversion(unit: str, target: str, analyte: Analyte | None = None) -> Conversion | None:
    """What turns a value in `unit` into one in `target`, or None if nothing is known to.

    >>> round(conversion("g/L", "g/dL").factor, 6)
    0.1
    """
    unit, target = spelling(unit), spelling(target)
    if unit == target:
        return Conversion()
    if not (PLAIN.fullmatch(unit) and PLAIN.fullmatch(target)):
        return None
    import pint

    with ONE_AT_A_TIME:
        try:
            return _between(_registry()(unit), _registry()(target), analyte)
        except (pint.PintError, AttributeError):  # A bare number has no unit to convert.
            return None


def _between(one: Any, other: Any, analyte: Analyte | None) -> Conversion:
    if one.check("[temperature]"):
        zero = _registry().Quantity(0, one.units).m_as(other.units)
        return Conversion(one.m_as(other.units) - zero, zero)
    return Conversion((_in_moles(one, analyte) / _in_moles(other, analyte)).m_as("dimensionless"))


def _in_moles(quantity: Any, analyte: Analyte | None) -> Any:
    if analyte and analyte.molar_mass and quantity.check("[mass] / [volume]"):
        return quantity / (analyte.molar_mass * _registry()("g/mol"))
    if analyte and analyte.charge and quantity.check("[charge] / [volume]"):
        return quantity / (analyte.charge * _registry()("eq/mol"))
    return quantity


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry(DEFINITIONS)
