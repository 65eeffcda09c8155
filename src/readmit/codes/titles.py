"""Medical codes in words: from the user's own table, else from the published classifications."""

import re
import warnings
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib import import_module

from readmit.codes.cms import CMS_LISTS, titles_of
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
OURS = {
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
ORGANISMS = dict.fromkeys(["icd10:B95", "icd10:B96", "icd9:041"], "Bacterial infection")
ORGANISMS |= dict.fromkeys(["icd10:B97", "icd9:079"], "Viral infection")
"""These are added to another code, and their titles make no sense alone."""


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
    if system == "visit":
        return f"{code.replace('_', ' ').capitalize().removesuffix(' visit')} visit"
    if system in ("drug", "condition"):
        return code.capitalize()
    return f"{KINDS.get(system, system.capitalize())} {code}"


def plain_title(name: str, own: Mapping[str, str]) -> str | None:
    """For a nurse: without the coders' asides, and None if there are no words for the code."""
    system, code = name.split(":", 1)
    if name in own or token_of(name) in own or name in OURS:
        return title(name, own)
    if (words := _published(system, code)) is None:
        is_in_words = system == "drug" or (re.search(r"[^\W\d]{4}", code) and not re.search(r"[^\W\d]\d", code))
        return code.replace("_", " ").capitalize() if is_in_words else None
    if system == "icd10":
        exact = _title_in("simple_icd_10", code[:4]) if CATCH_ALL.search(words) else None
        words, code = (exact, code[:4]) if exact else (words, code[:3])
    if system in ("icd9", "icd10"):
        code = re.sub(r"^(E...|[^E]..)(?=.)" if system == "icd9" else r"^(...)(?=.)", r"\1.", code)
    words = ORGANISMS.get(token_of(name)) or ASIDES.sub("", words).strip(" ,")
    return f"{words[0].upper()}{words[1:]} ({code})"


def token_titles(codes: Sequence[str], own: Mapping[str, str]) -> dict[str, str]:
    """Each of these codes' tokens in words, by the first of its codes."""
    return {token: title(code, own) for token, code in {token_of(code): code for code in reversed(codes)}.items()}


def _published(system: str, code: str) -> str | None:
    if system == "icd10":
        return _icd10_category(code[:3])
    if system == "icd9":
        return titles_of(system).get(code) or _icd9_category(code)
    return titles_of(system).get(code) if system in CMS_LISTS else None


@cache
def _icd9_category(category: str) -> str | None:
    """CMS's list has only whole codes. Those under 250.8 all begin alike, and 428.9 names 428."""
    titles = titles_of("icd9")
    openings = {words.partition(",")[0] for code, words in titles.items() if code.startswith(category)}
    if len(openings) == 1:
        return openings.pop()
    unspecified = re.fullmatch(r"Unspecified (.+)|(.+), unspecified", titles.get(f"{category}9", ""))
    if not unspecified or len(category.removeprefix("E")) != 3:
        return None
    words = unspecified[1] or unspecified[2]
    return words[0].upper() + words[1:]


def _icd10_category(category: str) -> str | None:
    """By WHO's list, or else by the American ICD-10-CM, which is loaded only if it is needed."""
    return _title_in("simple_icd_10", category) or _title_in("simple_icd_10_cm", category)


@lru_cache(2**14)
def _title_in(package: str, code: str) -> str | None:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Their own, as they load.
        classification = import_module(package)
    return classification.get_description(code) if classification.is_valid_item(code) else None
