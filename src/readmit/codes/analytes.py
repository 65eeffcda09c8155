"""The commonest laboratory tests, by their usual names and their codes in LOINC, MIMIC and OMOP.

Any other test is used just as well. Being listed here gives one a name for readers, lets its mass be converted to
moles, and lets the HOSPITAL score find it.
"""

from typing import NamedTuple

from readmit.core.values import normalise_name


class Analyte(NamedTuple):
    """`molar_mass` is in grams. `charge` turns equivalents into moles."""

    name: str
    codes: str
    molar_mass: float | None = None
    charge: int | None = None


HAEMOGLOBIN = Analyte("Haemoglobin", "hemoglobin hb hgb 718-7 59260-0 51222 3000963", 16_114.5)
SODIUM = Analyte("Sodium", "na na+ sod 2951-2 2947-0 50983 3019550", 22.99, 1)
ANALYTES = (
    HAEMOGLOBIN,
    SODIUM,
    Analyte("Potassium", "k k+ 2823-3 6298-4 50971 3023103", 39.098, 1),
    Analyte("Chloride", "cl 2075-0 50902", 35.45, 1),
    Analyte("Bicarbonate", "hco3 1963-8 50882", 61.017, 1),
    Analyte("Calcium", "ca 17861-6 50893", 40.078, 2),
    Analyte("Magnesium", "mg 19123-9 50960", 24.305, 2),
    Analyte("Creatinine", "cr crea creat scr 2160-0 14682-9 38483-4 50912 3016723", 113.12),
    Analyte("Urea nitrogen", "bun 3094-0 6299-2 51006 3013682", 28.014),
    Analyte("Urea", "22664-7", 60.06),
    Analyte("Glucose", "glu gluc 2345-7 2339-0 50931 3004501", 180.16),
    Analyte("Lactate", "2524-7 50813", 90.08),
    Analyte("Bilirubin", "bili tbil 1975-2 50885", 584.66),
    Analyte("Albumin", "alb 1751-7 50862 3024561"),
    Analyte("White cells", "wbc 6690-2 51301 3000905"),
    Analyte("Platelets", "plt 777-3 51265 3024929"),
)
SPECIMENS = ("", "serum", "plasma", "blood", "level", "total")
_BY_SPELLING = {
    normalise_name(spelling): analyte
    for analyte in ANALYTES
    for name in (analyte.name, *analyte.codes.split())
    for specimen in SPECIMENS
    for spelling in (specimen + name, name + specimen)
}


def analyte_of(code: str | None, title: str | None = None) -> Analyte | None:
    """By a test's code, or else its title. "Sodium, urine" is not known, and a title overrules a code such as CA."""
    by_code, by_title = (
        _BY_SPELLING.get(normalise_name(name.replace(",", ""))) if name else None for name in (code, title)
    )
    is_abbreviation = code is not None and code.isalpha() and len(code) <= 3
    return by_title if title and is_abbreviation and title.upper() != code else by_code or by_title
