"""What a CodeableConcept means. It may hold several codings in any order, the site's own often first, or only text."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from readmit.codes import words
from readmit.codes.dispositions import UNIT, UNKNOWN, Lists, disposition_meaning, is_a_unit
from readmit.codes.encounters import class_meaning, type_meaning
from readmit.codes.systems import system_named_in
from readmit.core.errors import InputError
from readmit.core.settings import AdmissionsSettings, one_or_more
from readmit.ingest.formats.fhir.documents import at, items, text

# In the order of choice. ICD is also known by its name within a site's own URL.
SYSTEMS = {
    "icd10": ("urn:oid:2.16.840.1.113883.6.90", "urn:oid:2.16.840.1.113883.6.3"),
    "icd9": ("urn:oid:2.16.840.1.113883.6.103", "urn:oid:2.16.840.1.113883.6.2"),
    "icd10pcs": ("http://www.cms.gov/Medicare/Coding/ICD10", "urn:oid:2.16.840.1.113883.6.4"),
    "icd9proc": ("urn:oid:2.16.840.1.113883.6.104",),
    "atc": ("urn:oid:2.16.840.1.113883.6.73",),
    "loinc": ("http://loinc.org", "urn:oid:2.16.840.1.113883.6.1"),
    "snomed": ("http://snomed.info/sct", "urn:oid:2.16.840.1.113883.6.96"),
    "rxnorm": ("http://www.nlm.nih.gov/research/umls/rxnorm", "urn:oid:2.16.840.1.113883.6.88"),
    "ndc": ("http://hl7.org/fhir/sid/ndc", "urn:oid:2.16.840.1.113883.6.69"),
    "hcpcs": ("http://www.ama-assn.org/go/cpt", "urn:oid:2.16.840.1.113883.6.12"),
}
CHOICE = {system: place for place, system in enumerate(SYSTEMS)}
DISPOSITIONS = {
    "alt-home": "home",
    "other-hcf": "transfer",
    "hosp": "hospice",
    "long": "facility",
    "psy": "facility",
    "aadvice": "against_advice",
    "exp": "died",
    "oth": UNKNOWN,
}
PRIORITIES = {
    "EM": "emergency",
    "UR": "emergency",
    "S": "emergency",
    "A": "emergency",
    "EL": "elective",
    "R": "elective",
}
NUBC = ("nubc", "2.16.840.1.113883.6.301.5", "2.16.840.1.113883.12.112", "v2-0112")
NO_VALUE = re.compile(r"(?i)null-?flavor|data-absent-reason")
"""The systems whose codes say why there is no code."""
FOLLOW_UP = re.compile(r"(?i)follow.?up|post.?(discharge|hospital)")
"""An "inpatient follow-up" may be a visit after a stay, or a day of one."""
LOINC_CODE = re.compile(r"(L[A-Z])?(?!9{4,}-9)[1-9]\d*-\d")
PLACEHOLDER = re.compile(r"(?i)unk(nown)?|un-?mapped|not.?mapped|no.?loinc|none|null|n/a|\W+")


class Code(NamedTuple):
    system: str
    code: str


def codings(concept: Any) -> list[Any]:
    """Return the codings of a concept, or of a list of concepts. A bare coding stands for itself."""
    concepts = concept if isinstance(concept, list) else [concept]
    return [coding for each in concepts for coding in items(each, "coding") or [each] if text(coding, "code")]


def codes(concept: Any) -> set[str | None]:
    return {text(each, "code") for each in codings(concept)}


def best_code(concept: Any) -> Code | None:
    """Return the concept's code in the first of `SYSTEMS` that it has, or else its first code."""
    every = (Code(_system(text(each, "system") or "fhir"), text(each, "code") or "") for each in codings(concept))
    return min(every, key=lambda each: CHOICE.get(each.system, len(CHOICE)), default=None)


def without_placeholders(concept: Any) -> dict[str, Any]:
    """Drop any word or dummy that stands where an unmapped test's code would be. It would join different tests."""

    def is_real(coding: Any) -> bool:
        url, code = text(coding, "system") or "fhir", text(coding, "code")
        if code is None:
            return True
        if _system(url) == "loinc":
            return bool(LOINC_CODE.fullmatch(code))
        return not (NO_VALUE.search(url) or PLACEHOLDER.fullmatch(code))

    return {"text": text(concept, "text"), "coding": list(filter(is_real, items(concept, "coding")))}


def specimen_in(concept: Any, meaning: words.Meaning) -> str | None:
    """Name a specimen by its words, or else by a code such as HL7's UR. One that is not known stays as it is given."""
    given = [*wordings_of(concept), *filter(None, (text(each, "code") for each in codings(concept)))]
    return _first_meaning(given, meaning) or next(iter(given), None)


@lru_cache(2**10)
def _system(url: str) -> str:
    known = next((system for system, urls in SYSTEMS.items() if url in urls), None)
    return known or system_named_in(url) or url.rstrip("/").replace(":", "/").split("/")[-1]


def wordings_of(concept: Any) -> Iterator[str]:
    """Yield the text and the displays of a concept, or of a list of concepts."""
    for each in concept if isinstance(concept, list) else [concept]:
        yield from filter(None, [text(each, "text"), text(each, "display")])
        yield from filter(None, (text(coding, "display") for coding in items(each, "coding")))


def _first_meaning(spellings: Iterable[str | None], meaning: words.Meaning) -> str | None:
    return next(filter(None, map(meaning, filter(None, spellings))), None)


def _is_standard(coding: Any) -> bool:
    return "hl7.org" in (text(coding, "system") or "hl7.org")


def _is_nubc(coding: Any) -> bool:
    return any(name in (text(coding, "system") or "").lower() for name in NUBC)


def _in_extensions(element: Any) -> Iterator[Any]:
    """Yield the concepts and codings in an element's extensions, however deep.

    Germany's DritteStelle is left out: it gives fitness for work, and is no disposition.
    """
    for extension in items(element, "extension"):
        value = at(extension, "valueCoding") or at(extension, "valueCodeableConcept")
        if value and not (text(extension, "url") or "").endswith("DritteStelle"):
            yield value
        yield from _in_extensions(extension)


class EncounterReader:
    """It reads an Encounter's class, urgency and disposition, by the user's own meanings as well as the standard's."""

    def __init__(self, settings: AdmissionsSettings) -> None:
        self.own_dispositions = one_or_more(settings.dispositions)
        self.own_classes = words.by_spelling(settings.classes)
        self.classes = lru_cache(2**10)(class_meaning(settings.classes))
        self.types = type_meaning(settings.types)
        self.dispositions: dict[tuple[str, str], str | None] = {}

    def class_of(self, encounter: Any) -> str:
        """Return the standard class. A vendor's code is read by its words, or by those of the encounter's type."""
        coding = at(encounter, "class")
        code, types = text(coding, "code"), list(wordings_of(at(encounter, "type")))
        is_known_code = _is_standard(coding) or words.spelling(code or "") in self.own_classes
        if meaning := _first_meaning([code if is_known_code else None, *wordings_of(coding)], self.classes):
            return meaning
        plain_types = (each for each in types if not FOLLOW_UP.search(each) or words.spelling(each) in self.own_classes)
        if meaning := _first_meaning([*plain_types, code], self.classes):
            return meaning
        name = (text(coding, "display") or code or next(iter(types), "(none)"))[:60]
        if name == "(none)" and "none" in self.own_classes:
            return self.own_classes["none"]
        raise InputError(
            f"An Encounter has the class '{name}', which is not understood, and it may be a stay. "
            "Give it the class IMP, OBSENC, EMER or AMB, or have its meaning put in admissions.classes.",
            f'Or say what it is, as in admissions.classes = {{ "{name}" = "inpatient" }}.',
        )

    def urgency_of(self, encounter: Any) -> str | None:
        priority = at(encounter, "priority")
        standard = (PRIORITIES.get(text(each, "code") or "") for each in codings(priority) if _is_standard(each))
        kind = next(filter(None, standard), None) or _first_meaning(wordings_of(priority), self.types)
        return kind if kind in ("emergency", "elective") else None

    def disposition_of(self, encounter: Any) -> str | None:
        """Return the standard disposition.

        One that is not understood stays as it is written, for the converter to refuse.
        """
        concept = at(encounter, "hospitalization.dischargeDisposition")
        if not codings(concept):
            concept = [concept, *_in_extensions(concept)]
        given = [each for each in codings(concept) if not NO_VALUE.search(text(each, "system") or "")]
        finest_first = sorted(given, key=lambda each: (not _is_nubc(each), not _is_standard(each)))
        written = [(text(each, "system") or "", text(each, "code") or "") for each in finest_first]
        written += [("", wording) for wording in wordings_of(concept)]
        known = [meaning for each in written if (meaning := self._disposition(*each))]
        if informative := [meaning for meaning in known if meaning != UNKNOWN]:
            return UNIT if informative[0] == "facility" and UNIT in informative else informative[0]
        if known:
            return UNKNOWN
        return next(wordings_of(concept), None) or text(given, "code")

    def _disposition(self, system: str, written: str) -> str | None:
        if (system, written) not in self.dispositions:
            self.dispositions[system, written] = _disposition(system, written, self.own_dispositions)
        return self.dispositions[system, written]


def _disposition(system: str, written: str, own: Lists) -> str | None:
    """Return what a code means in its own system, unless the user's settings say otherwise."""
    lists: Lists = [DISPOSITIONS, *own]
    if any(name in system.lower() for name in NUBC):
        lists = ["ub04", *own]
    elif "Entlassungsgrund" in system:
        lists, written = ["sgb5", *(each for each in own if not isinstance(each, str))], written[:2]
    return UNIT if is_a_unit(written, lists) else disposition_meaning(lists)(written)
