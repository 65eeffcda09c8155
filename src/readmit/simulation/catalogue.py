"""The diseases, drugs and procedures of the simulated hospital. The codes are real; every number is invented."""

from typing import NamedTuple


class Chronic(NamedTuple):
    """A lasting condition, and the drugs that treat it."""

    code: str
    drugs: tuple[str, ...]
    share_at_70: float
    effect: float  # on the log hazard of readmission
    lapse: float  # added once its prescriptions have stopped


class Acute(NamedTuple):
    """A cause of admission, with its usual number of `nights` and its `effect` on the log hazard."""

    code: str
    share: float
    nights: float
    effect: float
    follows: str = ""  # a chronic condition that makes this admission likelier
    procedure: str = ""
    planned: bool = False


class Marker(NamedTuple):
    """Something that happens now and then, and matters only while it is recent."""

    system: str
    code: str
    per_year: float
    effect: float
    fades_in: float  # days


class Sign(NamedTuple):
    """What a decline at home leaves in the records."""

    system: str
    code: str
    per_day: float
    shows_with: str = ""  # the chronic condition that it depends on, under the interacting mechanism


CHRONIC = [
    Chronic("I10", ("C09AA05", "C08CA01"), 0.50, 0.00, 0.1),
    Chronic("E11.9", ("A10BA02",), 0.22, 0.10, 0.4),
    Chronic("E11.22", ("A10AE04",), 0.06, 0.20, 0.7),
    Chronic("I50.9", ("C03CA01", "C07AB07"), 0.16, 0.40, 0.9),
    Chronic("J44.9", ("R03BB04",), 0.15, 0.30, 0.7),
    Chronic("N18.4", ("B03XA02",), 0.11, 0.25, 0.3),
    Chronic("I48.91", ("B01AF02",), 0.16, 0.10, 0.6),
    Chronic("I25.10", ("C10AA05", "B01AC06"), 0.24, 0.05, 0.2),
    Chronic("C34.10", ("L01XA02",), 0.04, 0.45, 0.0),
    Chronic("K74.60", ("C03DA01",), 0.03, 0.50, 0.7),
    Chronic("F03.90", ("N06DA02",), 0.05, 0.10, 0.1),
    Chronic("F32.9", ("N06AB06",), 0.14, 0.15, 0.4),
    Chronic("G40.909", ("N03AX14",), 0.03, 0.15, 0.9),
    Chronic("E03.9", ("H03AA01",), 0.12, 0.00, 0.0),
    Chronic("M17.9", ("N02BE01",), 0.22, -0.05, 0.0),
]

CONDITION = {condition.code: i for i, condition in enumerate(CHRONIC)}

ACUTE = [
    Acute("I50.23", 0.02, 6, 0.35, "I50.9", "B246ZZZ"),
    Acute("J44.1", 0.02, 5, 0.30, "J44.9", "5A09357"),
    Acute("J18.9", 0.10, 5, 0.10),
    Acute("A41.9", 0.06, 8, 0.30, procedure="02HV33Z"),
    Acute("N39.0", 0.07, 4, 0.05),
    Acute("N17.9", 0.02, 5, 0.25, "N18.4", "5A1D70Z"),
    Acute("I21.4", 0.03, 4, 0.10, "I25.10", "027034Z"),
    Acute("I63.9", 0.03, 7, 0.00, "I48.91"),
    Acute("K92.2", 0.03, 4, 0.15, "K74.60", "0DJ08ZZ"),
    Acute("E11.65", 0.01, 3, 0.10, "E11.9"),
    Acute("S72.001A", 0.05, 9, -0.10, procedure="0QS604Z"),
    Acute("L03.115", 0.05, 4, -0.10),
    Acute("R07.9", 0.07, 1, -0.30),
    Acute("K35.80", 0.05, 2, -0.50, procedure="0DTJ4ZZ"),
    Acute("K85.90", 0.04, 5, 0.20),
    Acute("M17.11", 0.04, 3, -0.60, "M17.9", "0SRC0J9", planned=True),
    Acute("K80.20", 0.07, 1, -0.50, procedure="0FT44ZZ", planned=True),
    Acute("N40.1", 0.03, 2, -0.30, procedure="0VT08ZZ", planned=True),
]

MARKERS = [
    Marker("atc", "H02AB06", 0.30, 0.9, 45),  # a course of steroids
    Marker("atc", "N02AA05", 0.30, 0.8, 45),  # an opioid
    Marker("atc", "N05BA06", 0.20, 0.7, 60),  # a sedative
    Marker("icd10", "R29.6", 0.15, 1.0, 60),  # falls
    Marker("icd10", "E87.1", 0.15, 0.9, 45),  # low sodium
    Marker("icd10", "R63.4", 0.10, 0.9, 120),  # weight loss
    Marker("icd10", "Z71.89", 0.30, -0.7, 90),  # counselling
]

# The same two codes, in either order: an infection that is then treated, or one that outlasts its treatment.
INFECTION, ANTIBIOTIC = "B96.20", "J01DD04"
WARNING_SIGNS = ["R06.02", "R60.0", "R53.1", "R41.0"]

SIGNS_OF_DECLINE = [
    Sign("visit", "ED", 0.04),
    Sign("icd10", "R06.02", 0.02, "J44.9"),
    Sign("icd10", "R60.0", 0.02, "I50.9"),
    Sign("icd10", "R41.0", 0.01, "F03.90"),
    Sign("atc", "J01CA04", 0.015),
    Sign("atc", "H02AB06", 0.01, "J44.9"),
]

# Everyday codes that say nothing about readmission, from common to rare.
EVERYDAY = [
    *(("icd10", code) for code in ["Z00.00", "J06.9", "M54.50", "Z23", "K21.9", "R51.9", "L30.9", "H52.4", "R05.9"]),
    *(("atc", code) for code in ["A02BC01", "M01AE01", "J01CA04", "R06AE07", "D07AC01", "A06AD15", "A11CC05"]),
    *(
        ("icd10", f"{letter}{number:02}.9")
        for letter, numbers in {
            "H": (1, 4, 10, 25, 26, 35, 40, 53, 60, 66, 81, 91),
            "L": (1, 8, 20, 21, 23, 29, 40, 50, 57, 60, 70, 71, 85, 98),
            "M": (10, 15, 16, 19, 43, 47, 51, 62, 65, 70, 75, 77, 79, 81),
            "J": (1, 2, 3, 20, 30, 32, 34),
            "K": (2, 5, 29, 44, 52, 57, 58, 59, 64),
            "R": (10, 19, 22, 25, 31, 39, 49, 73),
        }.items()
        for number in numbers
    ),
]

DRUG_TITLES = {
    "A02BC": "Proton pump inhibitor",
    "A10AE": "Long-acting insulin",
    "A10BA": "Metformin",
    "B01AC": "Antiplatelet",
    "B01AF": "Oral anticoagulant",
    "B03XA": "Anaemia treatment",
    "C03CA": "Loop diuretic",
    "C03DA": "Aldosterone antagonist",
    "C07AB": "Beta blocker",
    "C08CA": "Calcium channel blocker",
    "C09AA": "ACE inhibitor",
    "C10AA": "Statin",
    "H02AB": "Corticosteroid",
    "H03AA": "Thyroid hormone",
    "J01CA": "Penicillin antibiotic",
    "J01DD": "Cephalosporin antibiotic",
    "L01XA": "Platinum chemotherapy",
    "N02AA": "Opioid",
    "N02BE": "Paracetamol",
    "N03AX": "Antiepileptic",
    "N05BA": "Benzodiazepine",
    "N06AB": "SSRI antidepressant",
    "N06DA": "Dementia medicine",
    "R03BB": "Anticholinergic inhaler",
}
