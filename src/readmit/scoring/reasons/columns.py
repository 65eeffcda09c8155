"""The facts of a stay, and the user's own columns, as reasons."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from readmit.codes.arranged_care import ARRANGED_WORDS
from readmit.codes.lab.analytes import analyte_of
from readmit.codes.lab.ranges import reference_of
from readmit.features.encoding import Encoding
from readmit.features.spec import Feature, FeatureSpec
from readmit.scoring.reasons.findings import Finding, Spread, as_result
from readmit.scoring.reasons.results import UNUSUAL_DEVIATIONS, Result, ResultFindings, Yardstick, yardstick_of

EARLIER_STAYS = "admissions_last_year"
COUNTS = {
    "age": ("age", "Age {count}"),
    "length_of_stay": ("length_of_stay", "Long stay: {count} night{s}"),
    "ed_visits": ("ed_visits", "{count} other ED visit{s} in the 6 months before this stay"),
    "admissions_last_year": (EARLIER_STAYS, "{count} admission{s} in the year before this stay"),
    "hospital_days_last_year": (EARLIER_STAYS, "{count} night{s} in hospital in the year before this stay"),
}
"""The topic and the words of each standard number that is a reason when it is high."""
STATES = {
    ("emergency", 1): "Emergency admission",
    ("disposition", "facility"): "Discharged to a care facility",
    ("disposition", "hospice"): "Discharged to hospice care",
    ("disposition", "against_advice"): "Left against medical advice",
}
"""No other standard feature is a reason: not sex, site or weather, nor a score that only sums up other things."""
HIGH_DEVIATIONS, COUNT_DEVIATIONS = 0.5, 1
QUICK_RETURN_DAYS, MOST_LEVELS = 90, 15
NOT_CLINICAL = re.compile(
    r"(?i)pay[eo]r|insur|financ|fin ?class|coverage|\b(sex|gender|season|race|language)\b|ethnic|religio|marital"
    r"|country|nationality|birth"
    r"|\b((fe)?male|black|white(?! (blood|cell))|asian|hispanic|latin[oax]|caucasian|african|medica(id|re)|self.?pay)\b"
    r"|\b(hour|weekday|height)\b|\blace\b|charlson|elixhauser|\badm\w* (type|source|location|method)"
)
"""Columns that say who paid, that nobody can change or ask about, or that repeat others."""
WHO_OR_WHERE = re.compile(
    r"(?i)attend|provider|prov\b|physician|doctor|consultant|surgeon|resident|hospitalist|nurse|\b(gp|pcp|md)\b"
    r"|plan\b|\b(ward|unit|bed|room|team|site)\b|depart"
)
"""Categories that say who gave the care, or where. A yes or a count under such a header is about the patient."""
NOTHING_FOUND = re.compile(
    r"(?i)no|none|false|neg(ative)?|norm(al)?|absent|never|other|unk(nown)?|elective|routine|home"
    r"|independent|good|stable|mild|not? .*|\d*|."
)
"""Values of a category that are harmless, or are bare codes."""
AROUND_A_RESULT = re.compile(
    r"(?i)\b(last|latest|first|min|max|mean|lowest|highest|at|on|discharge|admission|labs?|value|result"
    r"|[mu]?(g|mol|eq) ?d?l)\b"
)
OF_STAYS = re.compile(r"(?i)admissions|admits|hospitali[sz]ations|inpatient")
IS_A_COUNT = re.compile(r"(?i)\b(n|num|number|count|prior|previous|visits|admissions|admits|hospitali[sz]ations)\b")


class OwnResult(NamedTuple):
    """A column that is plainly a result. Where one of its `tests` has a fresh result, that is judged in its place."""

    topic: str
    yardstick: Yardstick
    tests: list[int]


@dataclass(frozen=True)
class ColumnFindings:
    spec: FeatureSpec
    profile: Encoding
    spreads: Mapping[str, Spread]
    results: ResultFindings

    def of(self, row: int, feature: Feature, value: float | str | None) -> Finding:
        if value is None:
            return Finding(feature.name, None)
        if feature.block == "own" and feature.name not in COUNTS:
            return self._of_own(row, feature, value)
        if feature.name == "days_since_last_discharge":
            words = f"Back in hospital {value:.0f} day{'s' * (value != 1)} after the previous discharge"
            return Finding(EARLIER_STAYS, words if float(value) <= QUICK_RETURN_DAYS else None)
        if feature.name in COUNTS and not isinstance(value, str):
            topic, words = COUNTS[feature.name]
            count = math.floor(value)
            is_high = self._deviations(feature.name, value) >= HIGH_DEVIATIONS
            return Finding(topic, words.format(count=count, s="s" * (count != 1)) if is_high else None)
        return Finding(feature.name, STATES.get((feature.name, value)))

    def _of_own(self, row: int, feature: Feature, value: float | str) -> Finding:
        """A column that repeats a standard feature has that one's name as its source, and so its topic."""
        topic, label = _header(feature).lower(), _in_words(_header(feature))
        if feature.name not in self._clinical:
            return Finding(topic, None)
        if isinstance(value, str):
            level = value.replace("_", " ")
            says_nothing = NOTHING_FOUND.fullmatch(level) or ARRANGED_WORDS.search(level)
            return Finding(topic, None if says_nothing else f"{label}: {level}")
        if feature.name in self.profile.flags:
            return Finding(topic, label if value else f"{label}: no")  # A no counts only where most have a yes.
        if own := self._own_results.get(feature.name):
            by_itself = Finding(own.topic, Result(label, value).words(own.yardstick))
            return self.results.of_any(row, own.tests) or by_itself
        deviations = self._deviations(feature.name, value)
        if is_a_count := IS_A_COUNT.search(label):
            topic = EARLIER_STAYS if OF_STAYS.search(label) else topic
            deviations = max(deviations, 0)  # Few of something is its harmless side.
        if abs(deviations) < (COUNT_DEVIATIONS if is_a_count else UNUSUAL_DEVIATIONS) or value == 0:
            return Finding(topic, None)
        side, typical = "high" if deviations > 0 else "low", as_result(self.spreads[feature.name].median)
        return Finding(topic, f"{label} {side}: {as_result(value)}, typically {typical}")

    def _deviations(self, name: str, value: float) -> float:
        spread = self.spreads[name]
        return (value - spread.median) / spread.deviation

    @cached_property
    def _clinical(self) -> set[str]:
        """The user's own columns that a nurse could ask about."""
        return {
            feature.name
            for feature in self.spec.in_block("own")
            if feature.role == "input" and feature.kind != "date"
            if len(self.profile.levels.get(feature.name, ())) <= MOST_LEVELS
            if not any(pattern.search(_in_words(_header(feature))) for pattern in (NOT_CLINICAL, ARRANGED_WORDS))
            if feature.name not in self.profile.levels or not WHO_OR_WHERE.search(_in_words(_header(feature)))
        }

    @cached_property
    def _own_results(self) -> dict[str, OwnResult]:
        """The clinical columns that are named like a test."""
        found = {}
        for name in self._clinical:
            bare = AROUND_A_RESULT.sub(" ", _in_words(_header(self.spec[name]))).strip()
            test = analyte.name if (analyte := analyte_of(None, bare)) else bare
            reference, tests = reference_of(test), self.results.tests_named(test)
            if reference or tests:
                topic = reference.topic if reference else self.results.topics[tests[0]]
                found[name] = OwnResult(topic, yardstick_of(test, "", None, self.spreads.get(name)), tests)
        return found


def _header(feature: Feature) -> str:
    return feature.sources[0] if feature.sources else feature.name


@lru_cache(2**12)
def _in_words(header: str) -> str:
    """Both LivesAlone and LIVES_ALONE_YN read "Lives alone". One short word in capitals stays, as BMI does."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|_+", " ", header).strip()
    bare = re.sub(r"(?i)^(is|flag) | (yn|flag|flg|ind)$", "", spaced)
    bare = re.sub(r"(?i)^(n|num|number)( of)? ", "number of ", bare)
    return bare if len(bare) <= 5 and not bare.islower() else bare.capitalize()
