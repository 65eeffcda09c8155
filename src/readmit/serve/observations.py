"""The model's tests in a record system's Observations.

A model knows a test by the code that its training records had, which is often the laboratory's own. A record system
may give that code, LOINC's, or both.
"""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from readmit.codes.lab.analytes import BLOOD, analyte_of, code_and_specimen, specimen_meaning
from readmit.core.errors import InputError
from readmit.features.spec import LabTest
from readmit.ingest.formats.fhir.concepts import LOINC_CODE, SYSTEMS, Code, codings, without_placeholders, wordings_of
from readmit.ingest.formats.fhir.documents import Entry, at, items, text
from readmit.scoring.saved import SavedModel

LOINC = SYSTEMS["loinc"][0]
PANELS = {"8480-6": "85354-9", "8462-4": "85354-9"}
"""The two pressures of blood are components of one Observation, and a search goes by its code."""


def search_tokens(saved: SavedModel) -> list[str]:
    """Return the model's tests as a search's `code` takes them, ready for a URL. One without a system matches any."""
    tokens = []
    for test in saved.tests_used:
        own = [code_and_specimen(code)[0] for code in test.codes]
        tokens += [f"{LOINC}|{code}" if LOINC_CODE.fullmatch(code) else _escaped(code) for code in own]
        tokens += [f"{LOINC}|{code}" for code in _loinc_codes(test)]
    tokens += [f"{LOINC}|{panel}" for part, panel in PANELS.items() if f"{LOINC}|{part}" in tokens]
    return [quote(token, safe=":/") for token in dict.fromkeys(tokens)]


class Translator:
    """Gives an Observation of one of the model's tests the code that the model knows."""

    def __init__(self, tests: Sequence[LabTest]) -> None:
        # Where tests of several specimens share a code, the one of blood comes last, and so is the one that stays.
        blood_last = sorted(tests, key=lambda test: not code_and_specimen(test.code)[1])
        self._by_own_code = {code_and_specimen(code)[0]: test for test in blood_last for code in test.codes}
        self._by_loinc = {code: test for test in tests for code in _loinc_codes(test)}

    def entry(self, entry: Entry) -> Entry:
        if text(entry.resource, "resourceType") != "Observation":
            return entry
        components = [self._recoded(each) for each in items(entry.resource, "component") if isinstance(each, dict)]
        return entry._replace(resource=self._recoded(entry.resource) | {"component": components})

    def _recoded(self, observed: dict[str, Any]) -> dict[str, Any]:
        concept = without_placeholders(at(observed, "code"))
        loinc = next((each for each in codings(concept) if text(each, "system") in SYSTEMS["loinc"]), None)
        code = self._models_code(concept, loinc)
        if code is None:
            return observed
        if self._by_own_code[code.code].analyte and (specimen := _other_specimen_in(concept)):
            observed = observed | {"specimen": {"display": specimen}}
        return observed | {"code": {"text": text(concept, "text"), "coding": [code._asdict()]}}

    def _models_code(self, concept: Any, loinc: Any) -> Code | None:
        loinc_code = text(loinc, "code") or ""
        if test := self._by_own_code.get(loinc_code):
            return _as_known(test, loinc_code)
        if test := self._by_loinc.get(loinc_code):
            return _as_known(test, test.code)
        for code in (text(each, "code") or "" for each in codings(concept)):
            if (test := self._by_own_code.get(code)) and (loinc is None or _may_be(test, loinc)):
                return _as_known(test, code)
        return None


def _may_be(test: LabTest, loinc: Any) -> bool:
    """Say whether a LOINC coding fits this test. A laboratory's NA may be of urine, so the code or its words decide."""
    if analyte := analyte_of(text(loinc, "code")):
        return analyte.name == test.analyte
    if test.analyte is None:
        return True
    # The specimen follows "in". The words before it can mislead: "Red blood cells" are counted in urine too.
    _, _, made_on = (text(loinc, "display") or "").partition(" in ")
    if specimen := specimen_meaning({})(made_on):
        return specimen == BLOOD
    raise InputError(
        f"A result has the code {test.code} and the LOINC code {(text(loinc, 'code') or '')[:20]}, which may not be "
        f"{test.label} in blood. Give the LOINC code's display, which names the specimen."
    )


def _other_specimen_in(concept: Any) -> str | None:
    """Return a specimen besides blood that a test's name gives, as in "Sodium, urine"."""
    named = map(specimen_meaning({}), wordings_of(concept))
    return next((each for each in named if each not in (None, BLOOD)), None)


def _as_known(test: LabTest, code: str) -> Code:
    """Return the code in the test's system. A test that had no system in training matches in any."""
    return Code(test.system or ("loinc" if LOINC_CODE.fullmatch(code) else "local"), code)


def _loinc_codes(test: LabTest) -> list[str]:
    """Return the LOINC codes of the test's analyte.

    A test that had no unit in training has none, since a value under another code could be on another scale.
    """
    analyte = analyte_of(test.analyte) if test.is_main and test.unit else None
    return [code for code in analyte.codes.split() if LOINC_CODE.fullmatch(code)] if analyte else []


def _escaped(code: str) -> str:
    return "".join(f"\\{letter}" if letter in "\\,|$" else letter for letter in code)
