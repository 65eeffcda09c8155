"""Which coded events are procedures, and the name that each goes by on CMS's lists."""

import re

from readmit.codes.systems import EITHER_ICD
from readmit.core.values import normalise_name

PROCEDURE_SYSTEMS = re.compile(
    r"icd9proc|icd10pcs|cci|ccpx?|opcs\d*|ops(301)?|ccam|achi|chop|ncsp|nomesco|ichi|procedures?"
)
SERVICE_SYSTEMS = re.compile(r"cpt4?|hcpcs")
"""These systems code all that can be billed, of which only some is a procedure."""

CPT = re.compile(r"\d{4}[\dT]")
ROUTINE_SERVICE = re.compile(r"99[2-4]\d\d|8\d{4}|3641[56]")
"""CPT's codes for a doctor's visit, a laboratory test, or drawing blood."""

ICD10_PCS = re.compile(r"(?![1-9]\d{6})[\dA-HJ-NP-Z]{7}")
"""Seven digits that do not begin with 0 are more likely a hospital's own number."""
ICD9_CM = re.compile(r"\d\d\.?\d\d?")
UNNAMED = "procedure"
"""The system of a procedure whose code is in no known system."""


def may_hold_procedures(system: str) -> bool:
    name = normalise_name(system)
    return bool(PROCEDURE_SYSTEMS.fullmatch(name) or SERVICE_SYSTEMS.fullmatch(name))


def is_procedure(system: str, code: str) -> bool:
    if SERVICE_SYSTEMS.fullmatch(normalise_name(system)):
        return bool(CPT.fullmatch(code)) and not ROUTINE_SERVICE.fullmatch(code)
    return may_hold_procedures(system)


def system_of_procedure(system: str, code: str) -> str:
    """Returns the system of a code that is known to be a procedure's. "icd9" and "icd10" then mean ICD's procedures."""
    if system == "icd9":
        return "icd9proc"
    if system not in ("icd10", UNNAMED, *EITHER_ICD):
        return system
    if ICD10_PCS.fullmatch(code.upper()):
        return "icd10pcs"
    return "icd9proc" if system != "icd10" and ICD9_CM.fullmatch(code) else UNNAMED


def procedure_name(system: str, code: str) -> str:
    """Returns a procedure's name on CMS's lists, as in "icd9proc:8154"."""
    bare = re.sub(r"[.\s]", "", code).upper()
    return f"{system_of_procedure(system, code.strip())}:{bare}"
