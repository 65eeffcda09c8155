"""Whether each group differs from the rest by enough to matter."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from readmit.core.arrays import Array
from readmit.evaluation.margins import Margin
from readmit.evaluation.rates.lines import Lines
from readmit.evaluation.rates.ratios import CaseMix, Totals, ratio, ratio_interval
from readmit.metrics.intervals import UNKNOWN, Estimate

MATTERS, SERIOUS = 1.1, 1.5
MARGIN = Margin(1 / MATTERS, 1 / SERIOUS)
LEAST_DISCHARGES = 25
MUCH, NEARLY_ALL = 0.4, 0.8
ERROR_RATE = 0.05
"""For all the groups of a page together."""

GroupVerdict = Literal["higher", "lower", "like the rest", "not yet known", "not judged"]
DIFFERING = ("higher", "lower")
MIRRORED: dict[GroupVerdict, GroupVerdict] = {"higher": "lower", "lower": "higher"}


class Comparison(NamedTuple):
    verdict: GroupVerdict
    ratio: Estimate = UNKNOWN

    @classmethod
    def of(cls, group: Totals, rest: Totals, error_rate: float) -> "Comparison":
        if not rest.observed.item():
            return NOT_JUDGED
        estimate = ratio_interval(group, rest, error_rate)
        verdict = MARGIN.judge_ratio(estimate)
        if verdict == "bad":
            return cls("higher" if estimate.value > 1 else "lower", estimate)
        return cls("like the rest" if verdict == "good" else "not yet known", estimate)


NOT_JUDGED = Comparison("not judged")


def compare(X: sparse.csr_array, case: Array, patient: Array, lines: Lines) -> list[Comparison]:
    """Each line against the rest, which leaves out the groups that stand apart.

    The units of the comparison are the lines that are shown, and then the pool of those that are withheld.
    """
    can_be_judged = lines.is_named & (lines.discharges >= LEAST_DISCHARGES)
    questions = 1 if len(lines.names) == 2 else max(can_be_judged.sum(), 1)  # Two groups make one comparison.
    error_rate = ERROR_RATE / questions
    shown, rows = np.flatnonzero(~lines.is_withheld), np.flatnonzero(lines.counted_rows)
    unit_of_line = np.full(len(lines.names), len(shown))
    unit_of_line[shown] = np.arange(len(shown))
    unit = unit_of_line[lines.of_row[rows]]
    case_mix = CaseMix.fit(X[rows], case[rows], unit)
    units = case_mix.totals(X[rows], case[rows], unit, patient[rows])
    is_pool = np.arange(len(units.observed)) == len(shown)
    is_candidate = np.r_[can_be_judged[shown], False][: len(is_pool)]

    comparisons = [NOT_JUDGED] * len(lines.names)
    in_rest = _the_rest(units, np.ones_like(is_pool), is_candidate, error_rate)
    rest = units.take(in_rest).together()
    expected, slopes = case_mix.expected(X, lines.of_row, len(lines.names))
    for line in np.flatnonzero(can_be_judged & lines.is_withheld):
        possible = lines.fewest[line], lines.most[line]
        comparisons[line] = _whatever_the_count(*possible, expected[[line]], slopes[[line]], rest, error_rate)
    if lines.pool_counts and any(each.verdict in DIFFERING for each in comparisons):
        in_rest = _the_rest(units, ~is_pool, is_candidate, error_rate)
        rest = units.take(in_rest).together()

    levels = units.observed / units.expected
    for each in np.flatnonzero(is_candidate).tolist():
        group = units.take([each])
        all_others = units.together().less(group)
        its_rest = rest.less(group) if in_rest[each] else rest
        if in_rest[each] and in_rest.sum() == 1 and each in (levels.argmin(), levels.argmax()):
            its_rest = all_others  # They all stand apart from it, on one side.
        comparisons[shown[each]] = _unless_it_is_in_the_middle(
            Comparison.of(group, its_rest, error_rate), Comparison.of(group, all_others, error_rate)
        )
    if len(shown) == 1 and is_candidate[0] and comparisons[shown[0]].verdict == "not judged":
        comparisons[shown[0]] = _mirror_of(comparisons)
    return comparisons


def _unless_it_is_in_the_middle(with_the_rest: Comparison, with_all_others: Comparison) -> Comparison:
    """Between a good group and a bad one, an ordinary one is neither, whichever of the two is left as its rest."""
    value = with_all_others.ratio.value
    is_named_wrongly = {"higher": value < MATTERS, "lower": value > 1 / MATTERS}.get(with_the_rest.verdict)
    if not is_named_wrongly:
        return with_the_rest
    return NOT_JUDGED if with_all_others.verdict in DIFFERING else with_all_others


def _mirror_of(withheld: list[Comparison]) -> Comparison:
    """The verdict on the only line that is shown, which was every other's rest. If they are lower, it is higher."""
    verdicts = {each.verdict for each in withheld if each.verdict in DIFFERING}
    return Comparison(MIRRORED[verdicts.pop()]) if len(verdicts) == 1 else NOT_JUDGED


def _the_rest(units: Totals, in_rest: Array, is_candidate: Array, error_rate: float) -> Array:
    """Sets apart the group that differs most clearly, again and again, so that it makes no other look different.

    Where there are only two to begin with, each stays as the other's rest.
    """
    in_rest = in_rest.copy()
    if in_rest.sum() == 2:
        return in_rest
    while in_rest.sum() > 1 and is_candidate[in_rest].any():
        members = units.take(in_rest)
        others = members.together().less(members)
        value, variance = ratio(members, others)
        clearness = (np.abs(np.log(value)) - np.log(MATTERS)) / np.sqrt(variance)
        if len(value) == 2:  # The last two differ equally from each other, so the less typical goes.
            clearness = np.abs(np.log(members.observed / members.expected))
        may_go = is_candidate[in_rest] & ~_sets_the_standard(value, members.expected)
        if not may_go.any():
            break
        clearest = int(np.argmax(np.where(may_go, clearness, -np.inf)))
        if Comparison.of(members.take([clearest]), others.take([clearest]), error_rate).verdict not in DIFFERING:
            break
        in_rest[np.flatnonzero(in_rest)[clearest]] = False
    return in_rest


def _sets_the_standard(ratios: Array, sizes: Array) -> Array:
    """The groups with a lower rate, if they must stay in the rest, lest their bad neighbours become the norm.

    That is so if they have much of the volume, or if nearly all the rest of it is one group's.
    """
    is_lower = ratios < 1 / MATTERS
    others = sizes[~is_lower]
    theirs, of_the_largest = np.round([sizes[is_lower].sum() / sizes.sum(), others.max() / others.sum()], 3)
    return is_lower & (theirs >= MUCH or of_the_largest >= NEARLY_ALL)


def _whatever_the_count(
    fewest: int, most: int, expected: Array, slopes: Array, rest: Totals, error_rate: float
) -> Comparison:
    """A withheld group is named only if every count that it might have would name it. So its verdict tells of none."""
    for count, verdict in ((most, "lower"), (fewest, "higher")):
        observed = np.array([float(count)])
        if count:
            variance = observed * rest.variance / rest.observed
            comparison = Comparison.of(Totals(observed, expected, variance, slopes), rest, error_rate)
            if comparison.verdict == verdict:
                return Comparison(comparison.verdict)
    return NOT_JUDGED
