"""Medical codes in words: from the user's own table, else from the published classifications."""

import warnings
from collections.abc import Mapping, Sequence

from readmit.codes.cms import CMS_LISTS, titles_of
from readmit.codes.tokens import token_of

KINDS = {
    "icd9": "Diagnosis",
    "icd10": "Diagnosis",
    "icd9proc": "Procedure",
    "icd10pcs": "Procedure",
    "cci": "Procedure",
    "atc": "Medicine",
    "ndc": "Medicine",
    "rxnorm": "Medicine",
}
OURS = {
    "visit:ED": "Emergency visit",
    "admission:EMERGENCY": "Emergency admission",
    "admission:ELECTIVE": "Non-emergency admission",
    "admission:ANY": "Admission",
    "discharge:ANY": "Discharge",
}


def title(name: str, own: Mapping[str, str]) -> str:
    """A code such as "icd10:I509" as "Heart failure (I50)". Without a title, its kind and the code."""
    system, code = name.split(":", 1)
    token = token_of(name)
    short = token.partition(":")[2]
    if name in OURS:
        return OURS[name]
    for words, shown in (
        (own.get(name), code),
        (own.get(token), short),
        (_published(system, code), short if system == "icd10" else code),
    ):
        if words:
            return f"{words} ({shown})"
    if system == "discharge":
        return f"Discharge: {code.lower().replace('_', ' ')}"
    if system in ("drug", "condition"):
        return code.capitalize()
    return f"{KINDS.get(system, system.capitalize())} {code}"


def token_titles(codes: Sequence[str], own: Mapping[str, str]) -> dict[str, str]:
    """Each of these codes' tokens in words, by the first of its codes."""
    return {token: title(code, own) for token, code in {token_of(code): code for code in reversed(codes)}.items()}


def _published(system: str, code: str) -> str | None:
    if system == "icd10":
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Its own, as it loads.
            import simple_icd_10

        return simple_icd_10.get_description(code[:3]) if simple_icd_10.is_valid_item(code[:3]) else None
    return titles_of(system).get(code) if system in CMS_LISTS else None
