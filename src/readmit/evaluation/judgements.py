"""Where the lines are drawn: what counts as better, as miscalibrated, and as too few to tell."""

import math
from typing import Literal

from readmit.evaluation.evidence import Check
from readmit.evaluation.subgroups import Subgroup
from readmit.metrics.intervals import Estimate

# Below about a hundred events, calibration cannot be told from chance; half that will show a gross failure.
EVENTS_FOR_A_CLAIM, EVENTS_FOR_A_GROUP = 100, 50
LEVEL_BOUNDS, SLOPE_BOUNDS, GROUP_BOUNDS = (0.9, 1.1), (0.8, 1.25), (0.8, 1.25)
GROUP_AUROC_MARGIN, LATER_AUROC_MARGIN = 0.03, 0.02

Standing = Literal["better", "worse", "no better"]
Calibration = Literal["too few", "sound", "too high", "too low", "too extreme", "too close together"]


def has_events(check: Check, least: int) -> bool:
    return (check.cases.number or 0) >= least and not math.isnan(check.observed_expected.value)


def standing(gain: Estimate) -> Standing:
    """By the paired difference in AUROC."""
    return "better" if gain.low > 0 else "worse" if gain.high < 0 else "no better"


def beats_chance(concordance: Estimate) -> bool:
    return concordance.low > 0.5


def level(observed_expected: Estimate, bounds: tuple[float, float] = LEVEL_BOUNDS) -> Calibration:
    """Whether the risks are right on average."""
    side = _side(observed_expected, bounds)
    return "too high" if side < 0 else "too low" if side > 0 else "sound"


def calibration(check: Check) -> Calibration:
    average = level(check.observed_expected)
    if average != "sound" and has_events(check, EVENTS_FOR_A_GROUP):
        return average
    if not has_events(check, EVENTS_FOR_A_CLAIM):
        return "too few"
    side = _side(check.calibration_slope, SLOPE_BOUNDS)
    return "too extreme" if side < 0 else "too close together" if side > 0 else "sound"


def can_judge(group: Subgroup) -> bool:
    return has_events(group.check, EVENTS_FOR_A_GROUP)


def fault(group: Subgroup, overall: Check) -> str | None:
    """What is clearly wrong in a subgroup, if anything."""
    if not can_judge(group):
        return None
    if (average := level(group.check.observed_expected, GROUP_BOUNDS)) != "sound":
        return f"risks {average}"
    return "ranks less well" if group.check.auroc.high < overall.auroc.value - GROUP_AUROC_MARGIN else None


def ranks_less_well(later: Check, overall: Check) -> bool:
    return later.auroc.high < overall.auroc.value - LATER_AUROC_MARGIN


def _side(ratio: Estimate, bounds: tuple[float, float]) -> int:
    """-1 or 1 if a ratio is below or above these bounds and its interval excludes 1; otherwise 0."""
    return int(ratio.value > bounds[1] and ratio.low > 1) - int(ratio.value < bounds[0] and ratio.high < 1)
