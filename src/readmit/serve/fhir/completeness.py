"""Whether a FHIR Bundle holds all that was searched for."""

import re
from collections.abc import Iterable
from typing import Any

from readmit.codes.lab.analytes import specimen_meaning
from readmit.ingest.formats.fhir.concepts import best_code, codes, without_placeholders
from readmit.ingest.formats.fhir.documents import Entry, at, items, link, relative, text

OTHER_PAGES = ("next", "previous", "prev")
SOMETHING_IS_LEFT_OUT = {
    *("incomplete", "too-costly", "too-long", "suppressed", "not-supported", "business-rule"),
    *("transient", "timeout", "throttled", "exception", "lock-error", "no-store"),
    *("security", "forbidden", "login", "expired"),
}
"""FHIR's types of issue that mean so even as a warning. Other warnings may only say that nothing was found."""
IN_WORDS = re.compile(r"(?i)\b(are|is|was|were) (incomplete|truncated)|partial results")


def why_not_whole(bundle: Any, kind: str | None = None) -> str | None:
    """Say in a few words why a Bundle is not whole, or return None. `kind` is the type that was searched for."""
    entries = items(bundle, "entry")
    resources = [at(entry, "resource") for entry in entries]
    if _has_other_pages(bundle):
        return "it is one page of several"
    if any(at(entry, "resource") is None and at(entry, "response") is None for entry in entries):
        return "it has entries without their resources"
    if any(map(_has_failed, [*entries, {"resource": at(bundle, "issues")}])):
        return "it reports a failure, or that something is left out"
    if any("SUBSETTED" in codes(items(each, "meta.tag")) for each in (bundle, *resources)):
        return "it holds summaries"
    matches = _count_matches(entries, kind)
    total = text(bundle, "total") or ""
    if total.isdecimal() and int(total[:18]) > matches:  # Python refuses to read thousands of digits.
        return "its total is more than it holds"
    if kind and not matches and any(text(each, "resourceType") != "OperationOutcome" for each in resources):
        return "it is not what was asked for"
    inner = (why_not_whole(each) for each in resources if text(each, "resourceType") == "Bundle")
    return next(filter(None, inner), None)


def dangling_references(entries: Iterable[Entry], kind: str) -> list[str]:
    """Return the references that lead nowhere: to an order's Medication, or to the Specimen of a test."""
    entries = list(entries)
    present = {each.address for each in entries} | {_name_of(each.resource) for each in entries}
    dangling = set()
    for resource in (each.resource for each in entries):
        reference = _medication_of(resource) if kind == "Medication" else _specimen_of(resource)
        contained = {f"#{text(each, 'id')}" for each in items(resource, "contained")}
        if reference and reference not in contained and present.isdisjoint([reference, relative(reference)]):
            dangling.add(reference)
    return sorted(dangling)


def _medication_of(resource: Any) -> str | None:
    return None if at(resource, "medicationCodeableConcept") else text(resource, "medicationReference.reference")


def _specimen_of(resource: Any) -> str | None:
    """Return a result's reference to its Specimen, unless a LOINC code or the reference's own words name it."""
    code = best_code(without_placeholders(at(resource, "code")))
    if text(resource, "resourceType") != "Observation" or (code and code.system == "loinc"):
        return None
    is_named = specimen_meaning({})(text(resource, "specimen.display") or "")
    return None if is_named else text(resource, "specimen.reference")


def _name_of(resource: Any) -> str:
    return f"{text(resource, 'resourceType')}/{text(resource, 'id')}"


def _has_other_pages(bundle: Any) -> bool:
    first, last = link(bundle, "first") or link(bundle, "self"), link(bundle, "last")
    has_a_later_page = bool(first and last and last not in (first, link(bundle, "self")) and not text(bundle, "total"))
    return has_a_later_page or any(link(bundle, relation) is not None for relation in OTHER_PAGES)


def _says_something_is_left_out(issue: Any) -> bool:

    if text(issue, "severity") in ("error", "fatal") or text(issue, "code") in SOMETHING_IS_LEFT_OUT:
        return True
    return bool(IN_WORDS.search(f"{text(issue, 'diagnostics')} {text(issue, 'details.text')}"))


def _has_failed(entry: Any) -> bool:
    """Say whether an entry reports a failure: by its status in a batch, or as an OperationOutcome in a search."""
    issues = [*items(entry, "resource.issue"), *items(entry, "response.outcome.issue")]
    return any(map(_says_something_is_left_out, issues)) or not (text(entry, "response.status") or "200").startswith(
        "2"
    )


def _count_matches(entries: list[Any], kind: str | None) -> int:
    """Count each resource that was searched for once. What a server adds beside them does not count."""
    names = set()
    for place, entry in enumerate(entries):
        its_kind = text(entry, "resource.resourceType")
        is_wanted = its_kind == kind if kind else its_kind not in (None, "OperationOutcome")
        if is_wanted and text(entry, "search.mode") in (None, "match"):
            names.add((its_kind, text(entry, "resource.id") or place))
    return len(names)
