"""What a test measured, and in which specimen.

The commonest tests of blood are known by their names in the main European languages, and by their codes in LOINC,
MIMIC and OMOP. Sodium in urine is another test than sodium in blood.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from readmit.codes import words
from readmit.core.values import normalise_name

BLOOD = "blood"
KINDS_OF_BLOOD = (BLOOD, "serum", "plasma")
IN_SPECIMEN = " @in "
"""What joins a test's code to a specimen other than blood. Codes are in capitals, so none holds this by chance."""
SPECIMEN_CODES = {  # The long numbers are SNOMED CT's.
    BLOOD: "s p b se pl ser plas serplas bld bldv blda bldc wb ppp sst edta "
    "119297000 119361006 119364003 122552005 122554006 122555007 258580003 445295009",
    "urine": "u ur urn 122575003",
    "spinal fluid": "csf lcr lcs 258450006",
    "stool": "stl 119339001",
}
SPECIMEN_WORDS = (
    ("urine", "(sammel|spontan|morgen|mittelstrahl)?urin|orina|harn(?!s(toff|a))|mocz"),
    ("spinal fluid", "cerebrospinal|spinal|csf|liquor|cefalorra|cephalo"),
    ("stool", "stool|fa?ec|stuhl|selles|heces|feci|fezes"),
    ("pleural fluid", "pleur"),
    ("dialysate", "dialy[sz]at"),
    ("ascites", "as[cz]it|periton"),
    ("joint fluid", "synov|sinov|joint|gelenk"),
    ("cord blood", "cord |umbilic|nabelschnur"),
    ("other fluid", "fluid|punktat|liquid|drain"),
    (BLOOD, "blood|serum|plasma|venous|arterial|capillary|(voll|edta|kapillar|citrat|heparin)?(blut|plasma)"),
    (BLOOD, "sang|suero|siero|soro|(vol)?bloed|blod|krew|surowica|osocze"),
)


class Analyte(NamedTuple):
    """A substance or a count that is measured in blood.

    Attributes:
        codes: Its codes, with spaces between them.
        names: Its other names, each without accents or spaces.
        molar_mass: In grams, to turn a mass into moles.
        charge: To turn equivalents into moles.
    """

    name: str
    codes: str
    names: str
    molar_mass: float | None = None
    charge: int | None = None


HAEMOGLOBIN = Analyte(
    "Haemoglobin",
    "718-7 59260-0 51222 3000963",
    "hb hgb hemoglobin hamoglobin hemoglobine hemoglobina emoglobina",
    16_114.5,
)
SODIUM = Analyte("Sodium", "2951-2 2947-0 50983 3019550", "na na+ sod natrium sodio natremie", 22.99, 1)
MCHC = Analyte("MCHC", "786-4 28540-3 51249", "ccmh chcm", HAEMOGLOBIN.molar_mass)
ANALYTES = (
    HAEMOGLOBIN,
    SODIUM,
    MCHC,
    Analyte("Potassium", "2823-3 6298-4 50971 3023103", "k k+ kalium potasio potassio potas kaliemie", 39.098, 1),
    Analyte("Chloride", "2075-0 50902", "cl chlorid chlore chlorure chlorures cloro cloruro cloreto klorid", 35.45, 1),
    Analyte(
        "Bicarbonate", "1963-8 50882", "hco3 bicarbonates bikarbonat bicarbonat bicarbonato bicarbonaat", 61.017, 1
    ),
    Analyte("Calcium", "17861-6 2000-8 50893", "ca kalzium kalcium kalsium calcio calcemie", 40.078, 2),
    Analyte("Magnesium", "19123-9 2601-3 50960", "mg magnesio magnez", 24.305, 2),
    Analyte("Phosphate", "2777-1 14879-1 50970", "phos phosphorus phosphat phosphore fosfato fosforo fosfaat", 30.974),
    Analyte(
        "Creatinine",
        "2160-0 14682-9 38483-4 50912 3016723",
        "cr crea creat scr krea kreatinin kreatinine creatinin creatinina creatininemie kreatynina",
        113.12,
    ),
    Analyte("Urea nitrogen", "3094-0 6299-2 51006 3013682", "bun harnstoffn nitrogenoureico azotoureico", 28.014),
    Analyte("Urea", "22664-7 3091-6", "harnstoff uree ureum ureia karbamid mocznik", 60.06),
    Analyte("Uric acid", "3084-1 14933-6 51007", "urate urat harnsaure acideurique acidourico urinezuur", 168.11),
    Analyte(
        "Glucose",
        "2345-7 2339-0 14749-6 50931 3004501",
        "glu gluc glukose glukos blutzucker glycemie glucosa glucemia glucosio glicemia glicose glukoza",
        180.16,
    ),
    Analyte("HbA1c", "4548-4 17856-6 59261-8 50852", "a1c hgba1c hemoglobina1c haemoglobina1c hemoglobineglyquee"),
    Analyte("Lactate", "2524-7 50813", "lactates laktat lactat lactato lattato lactaat", 90.08),
    Analyte("Bilirubin", "1975-2 14631-6 50885", "bili tbil bilirubine bilirubina bilirrubina", 584.66),
    Analyte("Albumin", "1751-7 50862 3024561", "alb albumine albumina albuminemie"),
    Analyte("Cholesterol", "2093-3 14647-2 50907", "chol cholesterin colesterol colesterolo kolesterol", 386.65),
    Analyte(
        "Triglycerides", "2571-8 14927-8 51000", "trig triglyceride triglyzeride trigliceridos trigliceridi", 885.7
    ),
    Analyte(
        "White cells",
        "6690-2 51301 3000905",
        "wbc whitebloodcells whitebloodcell whitecell leukocytes leucocytes leukozyten leucocitos leucociti "
        "leukocyten leukocyter leukocyty globulesblancs globulibianchi",
    ),
    Analyte(
        "Platelets",
        "777-3 51265 3024929",
        "plt platelet thrombocytes thrombozyten plaquettes plaquetas piastrine trombocyten trombocyter",
    ),
)
QUALIFIERS = (  # Words that may stand beside the name of a test of blood, and change nothing.
    "serum plasma blood whole level total count in or im blut gesamt sang sanguin serique plasmatique totale "
    "en suero sangre serico serica siero sangue soro"
)
AROUND_A_NAME = re.compile(r"(?i)^f?[spb]-|\bi\. ?[spb]\.?$|\([spb]\)$|\[(mass|moles|#)/volume\]|\bby automated count")
"""What laboratories put around a name, as in P-Natrium, Natrium i.S. and LOINC's long names."""
MIMIC_ITEM = re.compile(r"5\d{4}")
_BY_CODE = {code: analyte for analyte in ANALYTES for code in analyte.codes.split()}
_BY_NAME = {
    spelling: analyte
    for analyte in ANALYTES
    for name in (normalise_name(analyte.name), *analyte.names.split())
    for qualifier in ("", "serum", "plasma", "blood", "level", "total", "gesamt")
    for spelling in (qualifier + name, name + qualifier)
}


def analyte_of(code: str | None, title: str | None = None) -> Analyte | None:
    """Returns the analyte that a test's code, or else its title, names. A test of urine, say, names none.

    A title overrules a code that a laboratory could well have for something else, such as CA or 50983.
    """
    code, title = code or "", title or ""
    _, specimen = code_and_specimen(code)
    if specimen:
        return None
    could_be_local = (code.isalpha() and len(code) <= 3) or MIMIC_ITEM.fullmatch(code)
    if could_be_local and title and title.upper() != code:
        return _named(title)
    return _named(code) or _named(title)


@lru_cache(2**12)
def _named(name: str) -> Analyte | None:
    """Looks up a code or a name. A code is matched as it is written: 7187 is not 718-7."""
    parts = map(normalise_name, re.split(r"[\s_,()/-]+", AROUND_A_NAME.sub(" ", name)))
    bare_name = "".join(part for part in parts if part not in QUALIFIERS.split())
    return _BY_CODE.get(name.strip()) or _BY_NAME.get(bare_name)


def specimen_meaning(own: Mapping[str, str]) -> words.Meaning:
    """Returns what each value of a column of specimens means. The user's `own` meanings come first.

    Serum and plasma are `BLOOD`, whether the records or the user's meanings name them.
    """
    own = {written: BLOOD if meant.lower() in KINDS_OF_BLOOD else meant for written, meant in own.items()}
    return words.meaning_by(words.by_code(SPECIMEN_CODES) | words.by_spelling(own), SPECIMEN_WORDS)


def code_and_specimen(code: str) -> tuple[str, str]:
    """Splits a result's code into the test's code and its specimen, which is empty for blood."""
    test, _, specimen = code.partition(IN_SPECIMEN)
    return test, specimen
