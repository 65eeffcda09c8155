"""What a concept means. It may hold several codings in any order, the site's own often first, or only text."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from readmit.codes import words
from readmit.codes.dispositions import UNKNOWN, disposition_meaning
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


class Code(NamedTuple):
    system: str
    code: str


def codings(concept: Any) -> list[Any]:
    """Of a concept or a list of them. A bare coding is its own."""
    concepts = concept if isinstance(concept, list) else [concept]
    return [coding for each in concepts for coding in items(each, "coding") or [each] if text(coding, "code")]


def codes(concept: Any) -> set[str | None]:
    return {text(each, "code") for each in codings(concept)}


def best_code(concept: Any) -> Code | None:
    """In the first of `SYSTEMS` that the concept has, or else its first."""
    every = (Code(_system(text(each, "system") or "fhir"), text(each, "code") or "") for each in codings(concept))
    return min(every, key=lambda each: CHOICE.get(each.system, len(CHOICE)), default=None)


@lru_cache(2**10)
def _system(url: str) -> str:
    known = next((system for system, urls in SYSTEMS.items() if url in urls), None)
    return known or system_named_in(url) or url.rstrip("/").replace(":", "/").split("/")[-1]


def wordings_of(concept: Any) -> Iterator[str]:
    for each in concept if isinstance(concept, list) else [concept]:
        yield from filter(None, [text(each, "text"), text(each, "display")])
        yield from filter(None, (text(coding, "display") for coding in items(each, "coding")))


def _first_meaning(spellings: Iterable[str | None], meaning: words.Meaning) -> str | None:
    return next(filter(None, map(meaning, filter(None, spellings))), None)


def _is_standard(coding: Any) -> bool:
    return "hl7.org" in (text(coding, "system") or "hl7.org")


def _is_nubc(coding: Any) -> bool:
    return any(name in (text(coding, "system") or "").lower() for name in NUBC)


class EncounterReader:
    """An Encounter's class, urgency and disposition, under the user's own meanings as well as the standard's."""

    def __init__(self, settings: AdmissionsSettings) -> None:
        own = one_or_more(settings.dispositions)
        self.own_classes = words.by_spelling(settings.classes)
        self.classes = lru_cache(2**10)(class_meaning(settings.classes))
        self.types = type_meaning(settings.types)
        self.dispositions = disposition_meaning([DISPOSITIONS, *own])
        self.nubc = disposition_meaning(["ub04", *own])

    def class_of(self, encounter: Any) -> str:
        """A vendor's code means nothing without its words, or those of the encounter's type."""
        coding = at(encounter, "class")
        code, wordings = text(coding, "code"), [*wordings_of(coding), *wordings_of(at(encounter, "type"))]
        is_telling = _is_standard(coding) or words.spelling(code or "") in self.own_classes
        if meaning := _first_meaning([code if is_telling else None, *wordings, code], self.classes):
            return meaning
        name = (text(coding, "display") or code or next(iter(wordings), "(none)"))[:60]
        if name == "(none)" and "none" in self.own_classes:
            return self.own_classes["none"]
        raise InputError(
            f"An Encounter has the class '{name}', which is not understood, and it may be a stay. "
            "Give it the class IMP, OBSENC, EMER or AMB.",
            f'Or say what it is, as in admissions.classes = {{ "{name}" = "inpatient" }}.',
        )

    def urgency_of(self, encounter: Any) -> str | None:
        priority = at(encounter, "priority")
        standard = (PRIORITIES.get(text(each, "code") or "") for each in codings(priority) if _is_standard(each))
        kind = next(filter(None, standard), None) or _first_meaning(wordings_of(priority), self.types)
        return kind if kind in ("emergency", "elective") else None

    def disposition_of(self, encounter: Any) -> str | None:
        """One that is not understood is left as it is written, for the reader of admissions to ask about."""
        concept = at(encounter, "hospitalization.dischargeDisposition")
        finest_first = sorted(codings(concept), key=lambda each: (not _is_nubc(each), not _is_standard(each)))
        meanings = [
            (self.nubc if _is_nubc(each) else self.dispositions)(text(each, "code") or "") for each in finest_first
        ]
        meanings += map(self.dispositions, wordings_of(concept))
        known = sorted(filter(None, meanings), key=lambda meaning: meaning == UNKNOWN)
        return known[0] if known else next(wordings_of(concept), None) or text(concept, "coding.code")
