"""Tests and vital signs as reasons. Only the latest result counts, and only if it is abnormal or worsening."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from readmit.codes.lab.ranges import Limits, Reference, limits_of, reference_of
from readmit.core.records import ABOVE_LIMIT, BELOW_LIMIT
from readmit.core.values import normalise_name
from readmit.features.inputs import Inputs
from readmit.features.lab_tests.results import Summaries, summarise, words_of
from readmit.features.spec import LabTest
from readmit.scoring.reasons.findings import Finding, Spread, as_result, when

UNUSUAL_DEVIATIONS = 2
FAR_BELOW, FAR_ABOVE = 0.65, 5
"""A median so far outside a range is of another test by the same name, such as ionised calcium."""
FRESH_DAYS = 30
"""A result from before the stay counts only if it is this recent."""
ABNORMAL_WORD = re.compile(r"positive|abnormal|critical|elevated|high|[1-4]?\++")
HARMLESS_IF_POSITIVE = re.compile(r"(?i)antibod|\b(ab|igg|rh|rhesus|abo)\b|immun|blood (group|type)")
SIGNS = {BELOW_LIMIT: "<", ABOVE_LIMIT: ">"}


class Yardstick(NamedTuple):
    """`typical` is given if the limits are from training's spread, for want of a reference range."""

    limits: Limits
    typical: float | None = None


def yardstick_of(name: str, code: str, unit: str | None, spread: Spread | None) -> Yardstick:
    limits = limits_of(name, code, unit, spread and spread.median)
    if limits and (spread is None or FAR_BELOW * limits.low <= spread.median <= FAR_ABOVE * limits.high):
        return Yardstick(limits)
    if spread is None:
        return Yardstick(Limits())
    reach, reference = UNUSUAL_DEVIATIONS * spread.deviation, reference_of(name, code)
    low = -math.inf if reference and math.isinf(reference.limits.low) else spread.median - reach
    high = math.inf if reference and math.isinf(reference.limits.high) else spread.median + reach
    return Yardstick(Limits(low, high), spread.median)


class Result(NamedTuple):
    """`before` is the result to compare it with, or NaN. `sign` is < or > for one beyond what the test can measure."""

    label: str
    value: float
    before: float = math.nan
    unit: str | None = None
    when: str = ""
    sign: str = ""

    @property
    def change(self) -> float:
        """The change between the two results as they are shown, which is after rounding."""
        return round(_rounded(self.value) - _rounded(self.before), 6)

    def concern(self, limits: Limits) -> str | None:
        """What is wrong with the result, in a word or two, or None if nothing is."""
        if _rounded(self.value) > limits.high and self.sign != "<":
            return "still high" if self.change < 0 and self.before > limits.high else "high"
        if _rounded(self.value) < limits.low and self.sign != ">":
            return "still low" if self.change > 0 and self.before < limits.low else "low"
        if self.sign:
            return None
        return "rising" if self.change >= limits.rise else "falling" if -self.change >= limits.fall else None

    def words(self, yardstick: Yardstick) -> str | None:
        if (concern := self.concern(yardstick.limits)) is None:
            return None
        shown = " ".join(filter(None, [self.sign + as_result(self.value), self.unit, self.when]))
        if yardstick.typical is not None:
            return f"{self.label} unusually {concern.split()[-1]}: {shown}, typically {as_result(yardstick.typical)}"
        if abs(self.change) > 0:
            shown += f", {'up' if self.change > 0 else 'down'} from {as_result(self.before)}"
        return f"{self.label} {concern}: {shown}"


def _reference(test: LabTest) -> Reference | None:
    return reference_of(test.analyte or test.label, test.code)


def _is_abnormal(word: str, test: LabTest) -> bool:
    """Whether a result in words is a concern. A low risk of falls is none, and nor is immunity."""
    reference = _reference(test)
    if word == "low":
        return reference is not None and not math.isinf(reference.limits.low)
    if word in ("high", "elevated") and reference:
        return not math.isinf(reference.limits.high)
    return bool(ABNORMAL_WORD.fullmatch(word)) and not HARMLESS_IF_POSITIVE.search(test.label)


def _rounded(value: float) -> float:
    return float(as_result(value).replace(",", ""))


@dataclass(frozen=True)
class ResultFindings:
    inputs: Inputs
    spreads: Mapping[str, Spread]
    for_today: bool

    def of(self, row: int, number: int) -> Finding:
        """A result since the discharge is compared with the stay's last, and that with the level before the stay."""
        test, topic, at = self._tests[number], self.topics[number], (row, number)
        then, now = self._summaries
        word = self._words[now.code[at]] if now.code[at] >= 0 else ""
        if _is_abnormal(word, test) and (now.results[at] or now.result_days_ago[at] <= FRESH_DAYS):
            days_ago, is_new = int(now.result_days_ago[at]), now.results[at] > then.results[at]
            words = f"{test.label} {word} {when(days_ago, self.for_today)}"
            return Finding(topic, words, days_ago if is_new else None)
        is_overruled = word == "negative" and now.result_days_ago[at] <= now.days_ago[at]
        if is_overruled or not self._has_a_fresh_number(row, number):
            return Finding(topic, None)
        days_ago, is_new = int(now.days_ago[at]), now.numbers[at] > then.numbers[at]
        before = then.latest[at] if is_new else then.earlier[at]
        day = when(days_ago, self.for_today)
        result = Result(test.label, float(now.latest[at]), float(before), test.unit, day, SIGNS.get(word, ""))
        yardstick = self._yardsticks[number]
        is_improving = result.concern(yardstick.limits) in ("still high", "still low")
        return Finding(topic, result.words(yardstick), days_ago if is_new and not is_improving else None)

    def tests_named(self, name: str) -> list[int]:
        """The numbers of the tests that measure the same as a column of this name."""
        reference = reference_of(name)
        return [
            number
            for number, test in enumerate(self._tests)
            if normalise_name(test.label) == normalise_name(name) or (reference and _reference(test) is reference)
        ]

    def of_any(self, row: int, numbers: Sequence[int]) -> Finding | None:
        """The finding of the first of these tests that has a fresh result."""
        return next((self.of(row, number) for number in numbers if self._has_a_fresh_number(row, number)), None)

    def _has_a_fresh_number(self, row: int, number: int) -> bool:
        """A result from the admission on is fresh, as long as it is recent enough to be the latest result at all."""
        now, at = self._summaries[1], (row, number)
        return bool(now.days_ago[at] <= (math.inf if now.numbers[at] else FRESH_DAYS))

    @property
    def _tests(self) -> tuple[LabTest, ...]:
        return self.inputs.spec.definitions.tests

    @cached_property
    def topics(self) -> list[str]:
        return [each.topic if (each := _reference(test)) else test.name for test in self._tests]

    @cached_property
    def _yardsticks(self) -> list[Yardstick]:
        return [
            yardstick_of(test.analyte or test.label, test.code, test.unit, self.spreads.get(test.name))
            for test in self._tests
        ]

    @cached_property
    def _words(self) -> list[str]:
        assert self.inputs.results
        return words_of(self.inputs.results)

    @cached_property
    def _summaries(self) -> tuple[Summaries, Summaries]:
        """What the tests showed at the discharge, and what they show on each row's day."""
        results, definitions = self.inputs.results, self.inputs.spec.definitions
        assert results
        now = results.until(results.windows.discharge + self.inputs.days_home)
        return summarise(results, definitions), summarise(now, definitions)
