"""Medical codes in words: from the user's own table, else from the published classifications."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from readmit.codes.published import AMERICAN, CMS_LISTS, WHO, cms_titles, icd10_title
from readmit.codes.systems import token_of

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
OUR_OWN_CODES = {
    "visit:ED": "ED visit",
    "admission:EMERGENCY": "Emergency admission",
    "admission:ELECTIVE": "Non-emergency admission",
    "admission:ANY": "Admission",
    "discharge:ANY": "Discharge",
}
CATCH_ALL = re.compile(r"^(Other|Problems|Presence|Dependence|Personal history|Symptoms)|elsewhere")
"""A category of ICD-10 whose title says little, so that the next character is needed."""
ASIDES = re.compile(
    r"(?i),? (not elsewhere classified|not otherwise specified|in (diseases|conditions) classified elsewhere)"
    r"|,? (without mention of|not stated as|not specified as|with or without) .*| ?\[.*?\]|, \w+ episode of care"
    r"|, (\w+ )?(or )?(unspecified|not specified)[^,]*| or unspecified type| (of )?unspecified (site|type)"
    r"|^(other and unspecified|other specified|other|unspecified) "
)
"""The parts of a title that are meant for coders."""
ORGANISMS = dict.fromkeys(["icd10:B95", "icd10:B96", "icd9:041"], "Bacterial infection")
ORGANISMS |= dict.fromkeys(["icd10:B97", "icd9:079"], "Viral infection")
"""Plain titles for the codes of organisms. Those are added to another code, and their titles make no sense alone."""


def title(name: str, own: Mapping[str, str]) -> str:
    """Words a code such as "icd10:I509" as "Heart failure (I50)". The user's `own` titles come first.

    A code without a title is given as its kind and its code.
    """
    if name in OUR_OWN_CODES:
        return OUR_OWN_CODES[name]
    system, code = name.split(":", 1)
    token = token_of(name)
    short_code = token.removeprefix(f"{system}:")
    if words := own.get(name):
        return f"{words} ({code})"
    if words := own.get(token):
        return f"{words} ({short_code})"
    if words := _published(system, code):
        return f"{words} ({short_code if system == 'icd10' else code})"
    return _untitled(system, code)


def token_titles(codes: Sequence[str], own: Mapping[str, str]) -> dict[str, str]:
    """Words each token of these codes, by the title of the first code that has that token."""
    first_code = {token_of(code): code for code in reversed(codes)}
    return {token: title(code, own) for token, code in first_code.items()}


def plain_title(name: str, own: Mapping[str, str]) -> str | None:
    """Words a code for a nurse, without the coders' asides. Returns None if there are no words for it."""
    if name in own or token_of(name) in own or name in OUR_OWN_CODES:
        return title(name, own)
    system, code = name.split(":", 1)
    words = _published(system, code)
    if words is None:
        return code.replace("_", " ").capitalize() if system == "drug" or _reads_as_words(code) else None
    if system == "icd10":
        finer_words = icd10_title(code[:4], WHO) if CATCH_ALL.search(words) else None
        words, code = (finer_words, code[:4]) if finer_words else (words, code[:3])
    words = ORGANISMS.get(token_of(name)) or ASIDES.sub("", words).strip(" ,")
    return f"{_with_a_capital(words)} ({_with_its_dot(system, code)})"


def _untitled(system: str, code: str) -> str:
    spaced = code.replace("_", " ")
    if system == "discharge":
        return f"Discharge: {spaced.lower()}"
    if system == "visit":
        return f"{spaced.capitalize().removesuffix(' visit')} visit"
    if system in ("drug", "condition"):
        return code.capitalize()
    return f"{KINDS.get(system, system.capitalize())} {code}"


def _reads_as_words(code: str) -> bool:
    """Whether a code has four letters in a row, and no letter with a digit after it."""
    return bool(re.search(r"[^\W\d]{4}", code)) and not re.search(r"[^\W\d]\d", code)


def _with_its_dot(system: str, code: str) -> str:
    """Puts the dot of a diagnosis after its third character, or after the fourth of an external cause in ICD-9."""
    place = 4 if system == "icd9" and code.startswith("E") else 3
    return f"{code[:place]}.{code[place:]}" if system in ("icd9", "icd10") and len(code) > place else code


def _with_a_capital(words: str) -> str:
    return words[0].upper() + words[1:]


def _published(system: str, code: str) -> str | None:
    """Returns a code's published title. In ICD-10 that is the title of its three-character category."""
    if system == "icd10":
        return icd10_title(code[:3], WHO) or icd10_title(code[:3], AMERICAN)
    if system == "icd9":
        return cms_titles(system).get(code) or _icd9_category(code)
    return cms_titles(system).get(code) if system in CMS_LISTS else None


@cache
def _icd9_category(category: str) -> str | None:
    """Returns a title for a category of ICD-9, which CMS's list lacks, from the titles of its codes.

    The titles under 250.8 all begin alike. Failing that, the unspecified code names its category, as 428.9 does 428.
    """
    titles = cms_titles("icd9")
    openings = {words.partition(",")[0] for code, words in titles.items() if code.startswith(category)}
    if len(openings) == 1:
        return openings.pop()
    unspecified = re.fullmatch(r"Unspecified (.+)|(.+), unspecified", titles.get(f"{category}9", ""))
    if not unspecified or len(category.removeprefix("E")) != 3:
        return None
    return _with_a_capital(unspecified[1] or unspecified[2])
