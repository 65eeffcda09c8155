"""What a hook needs of a patient's record. It comes with the request, or from a FHIR server that is named."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin

import httpx2
from pydantic_core import from_json

from readmit.core.errors import InputError, listed
from readmit.ingest.formats.fhir.documents import entries_of, items, link, text
from readmit.scoring.saved import SavedModel
from readmit.serve.address import is_private
from readmit.serve.fhir.completeness import dangling_references, why_not_whole
from readmit.serve.observations import search_tokens

PATIENT_ID = "{{context.patientId}}"
EVENTS = {"conditions": "Condition", "procedures": "Procedure", "medications": "MedicationRequest"}
OF_DRUGS = ("atc", "rxnorm", "ndc", "drug")
TO_FETCH = "Or send fhirAuthorization, and a fhirServer that this service was given as --fhir-server."
PAGE_ROWS, MOST_PAGES, MOST_BYTES, MOST_SECONDS = 200, 500, 50 * 2**20, 20


class FhirServer(NamedTuple):
    """A server's base address, and the `token` that came with the hook."""

    base: str
    token: str


def queries_for(saved: SavedModel) -> dict[str, str]:
    """Return the prefetch templates for what this model uses, by their keys."""
    queries = {"patient": f"Patient/{PATIENT_ID}", "encounters": f"Encounter?patient={PATIENT_ID}"}
    if "events" in saved.needs:
        queries |= {key: f"{kind}?patient={PATIENT_ID}" for key, kind in EVENTS.items()}
        if any(token.partition(":")[0] in OF_DRUGS for token in saved.code_shares):
            queries["medications"] += "&_include=MedicationRequest:medication"
    if "measurements" in saved.needs:
        queries["observations"] = f"Observation?patient={PATIENT_ID}&code={','.join(search_tokens(saved))}"
        queries["observations"] += "&_include=Observation:specimen"
    return queries


def checked_bases(written: Sequence[str]) -> dict[str, str]:
    """Check that each server's address is private, and return them by their spelling in lower case."""
    for url in written:
        if not is_private(url):
            raise InputError(f"--fhir-server {url} must be a FHIR server's base address, which begins with https://.")
    return {url.rstrip("/").lower(): url.rstrip("/") for url in written}


def whole_record(
    prefetch: dict[str, Any], queries: dict[str, str], patient_id: str, server: FhirServer | None
) -> list[Any]:
    """Return the answer to each query, or raise `InputError` rather than give a part of the record.

    A prefetch of null says that there is nothing.
    """
    faults = {}
    for key, query in queries.items():
        if key not in prefetch:
            faults[key] = "it is missing"
        elif prefetch[key] is not None and (fault := _fault_in(prefetch[key], query)):
            faults[key] = fault
    if faults and server is None:
        wanted = listed(f"{key} ({fault})" for key, fault in faults.items())
        raise InputError(
            f"No risk is given on part of a history. Prefetch, whole and in one page: {wanted}. {TO_FETCH}"
        )
    answers = {key: prefetch[key] for key in queries if key not in faults}
    if faults and server:
        headers = {"Authorization": f"Bearer {server.token}", "Accept": "application/fhir+json"}
        with httpx2.Client(headers=headers) as client:
            fetcher = _Fetcher(client, server.base)
            for key in faults:
                answers[key] = fetcher.answer(key, queries[key].replace(PATIENT_ID, quote(patient_id, safe="")))
    return list(filter(None, answers.values()))


def _fault_in(answer: Any, query: str) -> str | None:
    """Say in a few words why an answer is not the whole of what the query asks for, or return None."""
    kind, is_a_search, _ = query.partition("?")
    if text(answer, "resourceType") == "Bundle":
        fault = why_not_whole(answer, kind.partition("/")[0])
        if fault is None and _dangling(answer, query):
            return "it lacks the Medications or Specimens that it refers to"
        return fault
    if not is_a_search and text(answer, "resourceType") == "Patient":
        return None
    return "it failed" if text(answer, "resourceType") == "OperationOutcome" else "it is not what was asked for"


def _dangling(bundle: Any, query: str) -> list[str]:
    """Return the references that lead nowhere, of the kind that the query asks to have included."""
    included = query.partition("_include=")[2].partition(":")[2]
    return dangling_references(entries_of(bundle), included.capitalize()) if included else []


class _Fetcher:
    """Asks only for addresses under the `base`, and follows no redirect, since each request carries the token."""

    def __init__(self, client: httpx2.Client, base: str) -> None:
        self.client, self.base = client, str(httpx2.URL(base)).rstrip("/")
        self.pages, self.bytes, self.deadline = 0, 0, time.monotonic() + MOST_SECONDS

    def answer(self, key: str, query: str) -> Any:
        try:
            answer = self._every_page(query) if "?" in query else self._get(f"{self.base}/{query}")
            if fault := _fault_in(answer, query):
                raise InputError(fault)
        except InputError as error:
            raise InputError(f"No risk is given on part of a history. The FHIR server's {key}: {error}.") from None
        return answer

    def _every_page(self, query: str) -> dict[str, Any]:
        """Join a search's pages into one Bundle, whose total then shows whether any match was lost."""
        url: str | None = f"{self.base}/{query}&_count={PAGE_ROWS}"
        entries, tags, total = [], [], None
        while url is not None:
            page = self._get(url)
            if text(page, "resourceType") != "Bundle":
                raise InputError("the answer is no Bundle")
            entries += items(page, "entry")
            tags += items(page, "meta.tag")
            total = page.get("total") if total is None else total
            following = link(page, "next")
            if following == "":
                raise InputError("its link to the next page has no address")
            url = None if following is None else urljoin(url, following)
        whole = {"resourceType": "Bundle", "meta": {"tag": tags}, "total": total, "entry": entries}
        entries += [{"resource": self._get(urljoin(f"{self.base}/", each))} for each in _dangling(whole, query)]
        return whole

    def _get(self, url: str) -> Any:
        self.pages += 1
        try:
            if not str(httpx2.URL(url)).startswith((f"{self.base}/", f"{self.base}?")):
                raise InputError("it refers to another address")
            with self.client.stream("GET", url, timeout=max(self.deadline - time.monotonic(), 0.1)) as response:
                if response.status_code != 200:
                    raise InputError(f"status {response.status_code}")
                return from_json(b"".join(map(self._counted, response.iter_bytes())), allow_inf_nan=False)
        except InputError:
            raise
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise InputError(f"there is no usable answer ({type(error).__name__})") from None

    def _counted(self, chunk: bytes) -> bytes:
        """Pass a chunk on, unless the hook has used up its requests, bytes or seconds."""
        self.bytes += len(chunk)
        if self.pages > MOST_PAGES or self.bytes > MOST_BYTES or time.monotonic() > self.deadline:
            raise InputError(
                f"it takes over {MOST_PAGES} requests, {MOST_BYTES // 2**20} MiB or {MOST_SECONDS} seconds"
            )
        return chunk
