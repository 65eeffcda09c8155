"""From a review's figures to a verdict on each question, and from the verdicts to the one thing to do."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from readmit.core.privacy import Published
from readmit.evaluation import margins
from readmit.evaluation.comparisons import Comparison
from readmit.evaluation.evidence import Check
from readmit.evaluation.margins import EVENTS_TO_JUDGE, EVENTS_TO_RECOMMEND, Margin, Verdict, worst
from readmit.evaluation.review import Later, Review
from readmit.evaluation.subgroups import Subgroup
from readmit.evaluation.validation import AGAINST
from readmit.metrics.intervals import UNKNOWN, Estimate
from readmit.training.train import LACE

Standing = Literal["better", "worse", "the same", "unknown"]
Doubt = Literal[
    "partial LACE",
    "another outcome",
    "the new one overlaps",
    "the one in use overlaps",
    "ranks better, finds fewer",
    "ranks worse, finds more",
    "few events",
    "a small difference",
]
Fault = Literal["too high", "too low", "too extreme", "too close together"]
Setting = Literal["overall", "later", "uncoded"]
Action = Literal[
    "check", "use", "recalibrate", "retrain", "do not use", "wait", "replace", "keep", "use neither", "stop"
]


class Judged(NamedTuple):
    """The model's `standing` against another score. If that is unknown, `doubt` says why."""

    comparison: Comparison
    standing: Standing
    doubt: Doubt | None


class Percentages(NamedTuple):
    """Whether the risks come true. The verdict rests on observed / expected in that `setting`, or on the slope."""

    verdict: Verdict
    setting: Setting
    observed_expected: Estimate
    fault: Fault | None = None


@dataclass(frozen=True)
class Assessment:
    """The verdict on each of the report's questions.

    Attributes:
        is_promising: Whether its ranking would be good, if it rested on enough events.
        has_events_to_recommend: Whether it does rest on enough.
        standings: The model against what the hospital uses now, and against LACE.
        simple_standings: The model against the other baselines.
        later: Whether it ranks later patients as well, and `later_ranking` whether it ranks them usefully at all.
        sites: For each site, whether the model works there when it is trained on the others.
        worst_site: Of the sites where it does not, the one whose risks are furthest off.
        in_use: The same assessment of the model that this one might replace.
        is_comparable: Whether these discharges are a fair test of the two.
    """

    ranking: Verdict
    is_promising: bool
    has_events_to_recommend: bool
    standings: list[Judged]
    simple_standings: list[Judged]
    percentages: Percentages
    failed_groups: list[Subgroup]
    groups: Verdict
    later: Verdict
    later_ranking: Verdict
    sites: dict[str, Verdict]
    worst_site: str | None
    in_use: "Assessment | None"
    is_comparable: bool
    has_the_same_outcome: bool
    lacks_events: bool

    @property
    def beaten_by(self) -> list[Comparison]:
        return [each.comparison for each in self.standings if each.standing == "worse"]

    @property
    def against_in_use(self) -> Standing:
        return next(each.standing for each in self.standings if is_in_use(each.comparison))

    @property
    def is_better(self) -> Verdict:
        """Whether it is better than all that the hospital uses now."""
        if self.beaten_by:
            return "bad"
        return "good" if all(each.standing == "better" for each in self.standings) else "unknown"

    @property
    def at_other_sites(self) -> Verdict:
        return worst(*self.sites.values())

    @property
    def is_unfit(self) -> bool:
        """Recalibrating cannot mend a ranking, and is not worth it for one that may be useless."""
        is_beaten = any(not is_in_use(each) for each in self.beaten_by)
        is_past_mending = self.percentages.verdict == "bad" and not self.is_promising
        return "bad" in (self.ranking, self.later_ranking) or is_beaten or is_past_mending

    @property
    def action(self) -> Action:
        if self.lacks_events:
            return "check"
        return self.action_on_its_own if self.in_use is None else self._beside(self.in_use)

    @property
    def action_on_its_own(self) -> Action:
        if self.is_unfit:
            return "do not use"
        if self.percentages.verdict == "bad":
            # Where one group is what puts the total out, setting the total right would put the others out.
            return "retrain" if any(group.risks.verdict == "bad" for group in self.failed_groups) else "recalibrate"
        return "use" if self.ranking == "good" else "wait"

    def _beside(self, in_use: "Assessment") -> Action:
        """What to do where this model might replace the one in use."""
        standing = self.against_in_use
        if not self.has_the_same_outcome:
            return "wait"
        if self.is_unfit:
            return "use neither" if in_use.is_unfit else "keep"
        can_choose = self.is_comparable or standing == "better" or (standing == "worse" and not in_use.is_unfit)
        if self.ranking != "good" or not can_choose:
            return "stop" if in_use.is_unfit else "wait"
        mends_the_risks = (in_use.percentages.verdict, self.percentages.verdict) == ("bad", "good")
        is_better = standing == "better" or in_use.is_unfit
        return "replace" if is_better or (standing == "the same" and mends_the_risks) else "keep"


def assess(review: Review) -> Assessment:
    evidence, drift = review.evidence, review.drift
    later = review.later.check if isinstance(review.later, Later) else None
    unbacked_ranking = margins.USEFUL_RANKING.judge(review.ranking)
    ranking = _backed(unbacked_ranking, review.ranked_events)
    later_ranking = _backed(margins.USEFUL_RANKING.judge(later.auroc), later.cases) if later else "unknown"
    sites = {site: _at_another_site(check) for site, check in review.sites.items()}
    return Assessment(
        ranking,
        is_promising=unbacked_ranking == "good",
        has_events_to_recommend=_has(review.ranked_events, EVENTS_TO_RECOMMEND),
        standings=[_judged(each, review) for each in review.comparisons if _is_used_now(each)],
        simple_standings=[_judged(each, review) for each in review.comparisons if not _is_used_now(each)],
        percentages=_percentages(review, later, ranks_usefully=ranking == "good"),
        failed_groups=[group for group in review.subgroups if group.verdict == "bad"],
        groups=_backed(worst(*(group.verdict for group in review.subgroups)), evidence.overall.cases),
        later=worst(later_ranking, _keeps_its_ranking(later, evidence.overall)) if later else "unknown",
        later_ranking=later_ranking,
        sites=sites,
        worst_site=_worst_site(review.sites, sites),
        in_use=assess(review.in_use) if review.in_use else None,
        is_comparable=not (drift and (drift.overlaps or drift.other_overlaps)),
        has_the_same_outcome=not (drift and drift.other_outcome),
        lacks_events=evidence.lacks_events,
    )


def is_in_use(comparison: Comparison) -> bool:
    return comparison.name == AGAINST and not comparison.is_recorded


def is_lace(comparison: Comparison) -> bool:
    return comparison.name == LACE and not comparison.is_recorded


def _is_used_now(comparison: Comparison) -> bool:
    return comparison.is_recorded or is_in_use(comparison) or is_lace(comparison)


def _judged(comparison: Comparison, review: Review) -> Judged:
    standing = _standing(comparison, review)
    return Judged(comparison, standing, _doubt(comparison, review) if standing == "unknown" else None)


def _standing(comparison: Comparison, review: Review) -> Standing:
    """Judges the paired difference in AUROC.

    No verdict stands if the same calls point the other way, or if the losing side was at a disadvantage.
    """
    gain, cases, found_more = comparison.gain, comparison.cases, comparison.found_more
    loss = Estimate(-gain.value, -gain.high, -gain.low)
    drift = review.drift if is_in_use(comparison) else None
    is_favoured = bool(drift and drift.overlaps) or (is_lace(comparison) and bool(review.about.lace_lacks))
    is_handicapped = bool(drift and drift.other_overlaps)
    if drift and drift.other_outcome:
        return "unknown"
    if _backed(margins.BETTER_RANKING.judge(gain), cases) == "good":
        return "unknown" if found_more < 0 or is_favoured else "better"
    if margins.BETTER_RANKING.judge(loss) == "good" and _has(cases, EVENTS_TO_JUDGE):
        return "unknown" if found_more > 0 or is_handicapped else "worse"
    is_same = _backed(worst(margins.SAME_RANKING.judge(gain), margins.SAME_RANKING.judge(loss)), cases) == "good"
    return "the same" if is_same and not (is_favoured or is_handicapped) else "unknown"


def _doubt(comparison: Comparison, review: Review) -> Doubt:
    """The first reason that applies for there being no verdict."""
    gain, found_more = comparison.gain, comparison.found_more
    drift = review.drift if is_in_use(comparison) else None
    if is_lace(comparison) and review.about.lace_lacks:
        return "partial LACE"
    if drift and drift.other_outcome:
        return "another outcome"
    if drift and (drift.overlaps or drift.other_overlaps):
        return "the new one overlaps" if drift.overlaps else "the one in use overlaps"
    if gain.low > 0 and found_more < 0:
        return "ranks better, finds fewer"
    if gain.high < 0 and found_more > 0:
        return "ranks worse, finds more"
    return "a small difference" if _has(comparison.cases, EVENTS_TO_RECOMMEND) else "few events"


def _percentages(review: Review, later: Check | None, ranks_usefully: bool) -> Percentages:
    """Judges the risks overall, on a later period, and before the coding. A fault in any of these is a fault.

    Cross-validated risks are right on average because they were fitted to be. So a run earns its yes on the later
    period, if it has one.
    """
    evidence = review.evidence
    overall = _percentages_of(evidence.overall, "overall")
    lately = _percentages_of(later, "later") if later else None
    checks = [overall, lately] if lately else [overall]
    main = lately if lately and not review.drift else overall
    if uncoded := evidence.uncoded.get(evidence.chosen):
        level = evidence.overall._replace(observed_expected=uncoded["observed_expected"], calibration_slope=UNKNOWN)
        checks.append(_percentages_of(level, "uncoded"))
    if faulty := [each for each in checks if each.verdict == "bad"]:
        if lately and lately.verdict == "bad":
            _, low, high = lately.observed_expected
            if not low <= overall.observed_expected.value <= high:  # The level has moved, so the latest one counts.
                return lately
        return faulty[0]
    if doubtful := [each for each in checks if _is_in_doubt(each.observed_expected)]:
        return doubtful[0]._replace(verdict="unknown")
    return main if ranks_usefully else main._replace(verdict="unknown")


def _percentages_of(check: Check, setting: Setting) -> Percentages:
    level, slope = check.observed_expected, check.calibration_slope
    of_level = _of_level(check, margins.LEVEL)
    of_slope = _backed(margins.SLOPE.judge_ratio(slope), check.cases)
    if of_level == "bad":
        return Percentages("bad", setting, level, "too low" if level.value > 1 else "too high")
    if of_slope == "bad":
        return Percentages("bad", setting, level, "too close together" if slope.value > 1 else "too extreme")
    return Percentages(worst(of_level, of_slope), setting, level)


def _is_in_doubt(ratio: Estimate) -> bool:
    """Whether the ratio is surely not 1, and may be off by enough to matter."""
    return (ratio.low > 1 or ratio.high < 1) and abs(math.log(ratio.value)) > -math.log(margins.LEVEL.line)


def _keeps_its_ranking(check: Check, overall: Check) -> Verdict:
    change = Estimate(*(each - overall.auroc.value for each in check.auroc))
    return _backed(margins.LATER_RANKING.judge(change), check.cases)


def _at_another_site(check: Check | None) -> Verdict:
    if check is None:
        return "unknown"
    level = _of_level(check, margins.GROUP_LEVEL)
    return worst(level, _backed(margins.USEFUL_RANKING.judge(check.auroc), check.cases))


def _worst_site(checks: Mapping[str, Check | None], verdicts: Mapping[str, Verdict]) -> str | None:
    failing = {site: check for site, check in checks.items() if check and verdicts[site] == "bad"}
    return max(failing, key=lambda site: abs(math.log(failing[site].observed_expected.value)), default=None)


def _of_level(check: Check, margin: Margin) -> Verdict:
    """Judges observed / expected. Many expected events are enough for a bad verdict, however few were observed."""
    verdict = margin.judge_ratio(check.observed_expected)
    expected = (check.cases.number or 0) / check.observed_expected.value
    return verdict if verdict == "bad" and expected >= EVENTS_TO_JUDGE else _backed(verdict, check.cases)


def _backed(verdict: Verdict, events: Published) -> Verdict:
    """The verdict, if it rests on enough events."""
    return verdict if _has(events, EVENTS_TO_RECOMMEND if verdict == "good" else EVENTS_TO_JUDGE) else "unknown"


def _has(events: Published, least: int) -> bool:
    return (events.number or 0) >= least
