"""Whether the forecast holds for each kind of patient as it does for the rest, and who would get the calls."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from readmit.core import privacy
from readmit.core.arrays import Array, Outcome
from readmit.core.privacy import Count
from readmit.evaluation.evidence import CHECKED, Check, can_be_judged, estimate_of
from readmit.evaluation.margins import EVENTS_TO_JUDGE, GROUP_LEVEL, GROUP_RANKING, LEVEL, Verdict, is_far_short, worst
from readmit.metrics.accuracy import mean_of, top_share
from readmit.metrics.intervals import UNKNOWN, Z_95, Draws, Estimate, mean_over, resample
from readmit.metrics.population import Statistic, Status, status
from readmit.training.dataset import Dataset
from readmit.training.folds import AT_HORIZON

USUAL_LEVELS, MOST_LEVELS = 12, 200
"""With more groups than is usual, intervals against the rest are widened, so that chance names no more of them."""
AGE_BANDS = {"under 18": 18, "18 to 49": 50, "50 to 64": 65, "65 to 79": 80, "80 or over": np.inf}
NOT_RECORDED, OTHERS = "not recorded", "all others"

Measures = dict[str, Draws]

LARGEST_STEP = 0.1


class Share(NamedTuple):
    """A share as it may be shown. One that would describe a few patients is unknown, or only `under` a bound."""

    estimate: Estimate = UNKNOWN
    is_rounded: bool = False
    under: float = math.nan


class Reach(NamedTuple):
    """A group's share that is `called`, its share of readmissions `found`, and the share of its calls that find one."""

    called: Share
    found: Share
    precision: Share


class Contrast(NamedTuple):
    """A figure of one group against that of the rest."""

    figure: Estimate = UNKNOWN
    verdict: Verdict = "unknown"
    is_above: bool = False


class Subgroup(NamedTuple):
    """The patients who have one `level` of a `column`.

    Attributes:
        is_input: Whether the model is given the column.
        risks: Its observed / expected, over that of the rest.
        ranking: Its AUROC, less the mean of those within the other groups.
    """

    column: str
    level: str
    check: Check
    reach: Reach
    is_input: bool
    risks: Contrast = Contrast()
    ranking: Contrast = Contrast()

    @property
    def name(self) -> str:
        return f"{self.column}: {self.level}"

    @property
    def verdict(self) -> Verdict:
        return worst(self.risks.verdict, self.ranking.verdict)


def subgroups(data: Dataset, risk: Array, called_share: float) -> list[Subgroup]:
    called = top_share(risk, called_share)
    return [group for column in data.groups for group in _by_column(column, data, risk, called)]


def _by_column(column: pl.Series, data: Dataset, risk: Array, called: Array) -> Iterator[Subgroup]:
    patient, horizon = data.X.patient, data.study.run.horizon
    members = members_of(column, patient)
    if len(members) < 2:
        return
    at_horizon = status(data.outcome, horizon)
    case = at_horizon.case
    sizes = privacy.publish([Count.of(patient[rows]) for rows in members.values()])
    cases = privacy.publish([Count.of(patient[rows & side]) for side in (case, ~case) for rows in members.values()])
    shown = {level: rows for level, rows in members.items() if can_be_judged(case[rows], patient[rows])}
    measures = _measures(shown, data, risk)
    risks, ranking = _contrasts(measures, members, at_horizon, risk, patient)
    reach = reaches(members, data.outcome, horizon, patient, called)
    for level, size, cases_here in zip(members, sizes, cases, strict=False):
        estimates = [measures[level][name].estimate() if level in measures else UNKNOWN for name in CHECKED]
        yield Subgroup(
            data.X.spec.label(column.name) if column.name != "site" else "Site",
            level,
            Check(size, cases_here if size.number else size, *estimates),
            reach[level],
            column.name in data.X.table.columns,
            risks.get(level, Contrast()),
            ranking.get(level, Contrast()),
        )


def _contrasts(
    measures: Mapping[str, Measures], members: Mapping[str, Array], at_horizon: Status, risk: Array, patient: Array
) -> tuple[dict[str, Contrast], dict[str, Contrast]]:
    """Each group's risks and its ranking, against the rest's.

    A group that should have had many readmissions is judged, however few it had.
    """
    case, is_followed = at_horizon.case, at_horizon.weight > 0
    observed = {level: int(case[rows].sum()) for level, rows in members.items()}
    expected = {level: float(risk[rows & is_followed].sum()) for level, rows in members.items()}
    has_enough = [level for level in members if max(observed[level], expected[level]) >= EVENTS_TO_JUDGE]
    judged = {level: measures[level] for level in has_enough if level in measures}
    widening = NormalDist().inv_cdf(1 - 0.025 * USUAL_LEVELS / max(len(judged), USUAL_LEVELS)) / Z_95
    risks = _against_the_rest(judged, partial(_risks, widening=widening), _oddest_risks)
    if rest := [each for level, each in judged.items() if risks.get(level, Contrast()).verdict != "bad"]:
        usual = _mean("observed_expected", rest).value
        for level in has_enough:
            rows = members[level]
            if not can_be_judged(case[rows], patient[rows]) and privacy.is_group(patient[rows]):
                risks[level] = _whatever_the_count(case[rows], usual * risk[rows], is_followed[rows])
    ranked = {level: each for level, each in judged.items() if observed[level] >= EVENTS_TO_JUDGE}
    return risks, _against_the_rest(ranked, partial(_ranking, widening=widening), _lowest_auroc)


def _whatever_the_count(case: Array, risk: Array, is_followed: Array) -> Contrast:
    """Judges a group in which few came back, or few did not. Its count is withheld, so is taken at its most usual."""
    if case.mean() < 0.5:
        is_too_low = is_far_short(int(case.sum()), risk[is_followed].sum(), GROUP_LEVEL)
        return Contrast(verdict="bad" if is_too_low else "unknown")
    least = min(case.sum(), len(case) - privacy.SMALLEST_GROUP + 1)
    is_too_high = risk.sum() < GROUP_LEVEL.line * stats.gamma.ppf(0.025, least)
    return Contrast(verdict="bad" if is_too_high else "unknown", is_above=True)


def _measures(members: Mapping[str, Array], data: Dataset, risk: Array) -> dict[str, Measures]:
    """Each group's metrics, on the same resamples so that they can be compared. `expected` is the sum of its risks."""
    if not members:
        return {}
    statistics: dict[tuple[str, str], Statistic] = {}
    for level, rows in members.items():
        at_horizon = status(data.outcome.take(rows), data.study.run.horizon)
        statistics |= {(level, name): mean_over([(rows, AT_HORIZON[name](at_horizon, risk[rows]))]) for name in CHECKED}
        statistics[level, "expected"] = partial(np.matmul, risk * rows)
    draws = resample(statistics, data.X.patient)
    measures = {level: {name: draws[level, name] for name in (*CHECKED, "expected")} for level in members}
    return {level: each for level, each in measures.items() if not np.isnan(each["observed_expected"].value)}


def _against_the_rest(
    groups: Mapping[str, Measures],
    contrast: Callable[[Measures, list[Measures]], Contrast],
    oddest: Callable[[list[str], Mapping[str, Measures]], str],
) -> dict[str, Contrast]:
    """A group that stands out is taken from the rest, the oddest first, so that it makes no other seem to differ."""
    left = dict(groups)
    contrasts: dict[str, Contrast] = {}
    while len(left) > 1:
        contrasts |= {level: contrast(left[level], [left[k] for k in left if k != level]) for level in left}
        standing_out = [level for level in left if contrasts[level].verdict == "bad"]
        if not standing_out:
            return contrasts
        del left[oddest(standing_out, left)]
    if len(groups) > 1:  # The last one left is the rest itself.
        contrasts |= dict.fromkeys(left, Contrast(verdict="good"))
    return contrasts


def _risks(group: Measures, rest: list[Measures], widening: float) -> Contrast:
    value, *ends = group["observed_expected"].over(_mean("observed_expected", rest)).estimate()
    ratio = Estimate(value, *(value * (end / value) ** widening for end in ends))
    return Contrast(ratio, GROUP_LEVEL.judge_ratio(ratio), value > 1)


def _ranking(group: Measures, rest: list[Measures], widening: float) -> Contrast:
    value, *ends = group["auroc"].minus(_mean("auroc", rest)).estimate()
    difference = Estimate(value, *(value + (end - value) * widening for end in ends))
    return Contrast(difference, GROUP_RANKING.judge(difference))


def _mean(name: str, groups: list[Measures]) -> Draws:
    """The groups' mean of one metric, weighted by the readmissions that each is expected to have."""
    figures, weights = [each[name] for each in groups], [each["expected"] for each in groups]
    value = np.average([each.value for each in figures], weights=[each.value for each in weights])
    resampled = np.average([each.resampled for each in figures], 0, [each.resampled for each in weights])
    return Draws(float(value), resampled)


def _oddest_risks(levels: list[str], groups: Mapping[str, Measures]) -> str:
    """The group furthest from the median group, first among those whose own risks are off. 1 counts as a group."""
    logs = {level: np.log(each["observed_expected"].value) for level, each in groups.items()}
    middle = np.median([0, *logs.values()])
    return max(levels, key=lambda level: (abs(logs[level]) > -np.log(LEVEL.line), abs(logs[level] - middle)))


def _lowest_auroc(levels: list[str], groups: Mapping[str, Measures]) -> str:
    return min(levels, key=lambda level: groups[level]["auroc"].value)


def members_of(column: pl.Series, patient: Array) -> dict[str, Array]:
    """Each level's rows. A level of a few patients goes among `OTHERS`, as its very name could point at somebody."""
    levels, order = levels_of(column)
    common = privacy.common_levels(levels, patient)[:MOST_LEVELS]
    members = {level: (levels == level).to_numpy() for level in [*order, NOT_RECORDED] if level in common}
    others = ~levels.is_in(list(members)).to_numpy()
    return members | {OTHERS: others} if others.any() else members


def levels_of(column: pl.Series) -> tuple[pl.Series, list[str]]:
    """Each row's level, and the levels in order. Ages go in bands, and other numbers with many values in thirds."""
    if not column.dtype.is_numeric():
        return column.fill_null(NOT_RECORDED), column.drop_nulls().unique().sort().to_list()
    values = column.cast(float).to_numpy()
    distinct = np.unique(values[~np.isnan(values)])
    if column.name.lower() == "age":
        names, place = list(AGE_BANDS), np.searchsorted(list(AGE_BANDS.values()), values, side="right")
    elif len(distinct) > USUAL_LEVELS:
        low, high = np.nanquantile(values, [1 / 3, 2 / 3])
        names = [f"up to {low:.3g}", f"over {low:.3g}, up to {high:.3g}", f"over {high:.3g}"]
        place = np.searchsorted([low, high], values)
    else:
        yes_no = {0.0: "no", 1.0: "yes"} if set(distinct) <= {0, 1} else {}
        names, place = [yes_no.get(value, f"{value:g}") for value in distinct], np.searchsorted(distinct, values)
    return pl.Series([*names, NOT_RECORDED]).gather(np.where(np.isnan(values), len(names), place)), names


def reaches(
    members: Mapping[str, Array], outcome: Outcome, horizon: float, patient: Array, called: Array
) -> dict[str, Reach]:
    """Each group's shares, which rest on its four counts of called or not by readmitted or not.

    These add up to known totals over the groups, so if any of them is small, every share is rounded.
    """
    case = outcome.cases(horizon)
    quarters = [calls & outcomes for calls in (called > 0, called < 1) for outcomes in (case, ~case)]
    cells = [rows & quarter for rows in members.values() for quarter in quarters]
    is_rounded = any(privacy.Count.of(patient[cell]).is_small for cell in cells)
    return {
        level: _reach(outcome.take(rows), horizon, patient[rows], called[rows], is_rounded)
        for level, rows in members.items()
    }


def _reach(outcome: Outcome, horizon: float, patient: Array, called: Array, is_rounded: bool) -> Reach:
    case, weight = status(outcome, horizon)
    back, everybody = case.astype(float), np.ones(len(case))
    return Reach(
        called=_share(called, everybody, everybody, patient, is_rounded),
        found=_share(called, back, weight, patient, is_rounded),
        precision=_share(back, called, weight, patient, is_rounded),
    )


def _share(part: Array, among: Array, weight: Array, patient: Array, is_rounded: bool) -> Share:
    """`part` and `among` say how much of each row is in them, since rows with the same risk may share a call."""
    size = among.sum()
    if size < privacy.SMALLEST_GROUP or not privacy.is_group(patient[among > 0]):
        return Share()
    inside, outside = part * among, (1 - part) * among
    if _is_small(outside, patient):
        return Share()
    step = privacy.rounding_of_a_share(size)
    if _is_small(inside, patient) or not inside.any():  # A few patients may have more than a few rows.
        most = (inside.sum() // privacy.SMALLEST_GROUP + 1) * privacy.SMALLEST_GROUP
        return Share(under=step * math.ceil(most / size / step))
    estimate = estimate_of(mean_of(part, among * weight), patient)
    return Share(_rounded(estimate, step) if is_rounded else estimate, is_rounded)


def _is_small(rows: Array, patient: Array) -> bool:
    return bool(rows.any()) and (rows.sum() < privacy.SMALLEST_GROUP or not privacy.is_group(patient[rows > 0]))


def _rounded(share: Estimate, step: float) -> Estimate:
    """The interval is rounded outward. Where the steps are so large that the figure would mislead, it stands alone."""
    value, low, high = np.array(share) / step
    low, high = min(np.floor(low) * step, 1 - step), min(np.ceil(high) * step, 1)
    return Estimate(float(np.round(value) * step) if step <= LARGEST_STEP else math.nan, float(low), float(high))
