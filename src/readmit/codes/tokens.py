"""Codes at the coarseness that models see."""

import re
from collections.abc import Mapping

KEPT_CHARACTERS = {"icd9": 3, "icd10": 3, "icd9proc": 3, "icd10pcs": 3, "atc": 5, "cci": 5}
PARENT_CHARACTERS = {"icd9": 2, "icd10": 2, "icd9proc": 2, "icd10pcs": 2, "atc": 3, "cci": 3}


def token_of(name: str, kept_characters: Mapping[str, int] = KEPT_CHARACTERS) -> str:
    """From "icd10:I509" to "icd10:I50". The system stays, as ICD-9's V42 is not ICD-10's."""
    system, code = name.split(":", 1)
    if system == "ccpx":
        return re.sub(r"(\.\d).*", r"\1", name)
    return f"{system}:{code[: kept_characters.get(system)]}"
