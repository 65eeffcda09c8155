"""The committee's six questions, answered in plain sentences."""

import math
from typing import NamedTuple

from readmit.arrays import READMITTED
from readmit.metrics.intervals import Estimate
from readmit.report.words import Terms, count, feature, fixed, interval, percent
from readmit.study.describe import SMALLEST_COUNT
from readmit.study.evidence import Check
from readmit.study.review import Review
from readmit.study.subgroups import Subgroup
from readmit.study.training import LACE, SIMPLE

# Below about a hundred events, calibration cannot be told from chance; half that will show a gross failure.
EVENTS_FOR_A_CLAIM, EVENTS_FOR_A_GROUP = 100, 50


class Answer(NamedTuple):
    """`tone` is "good", "bad", "unsure" or "plain"."""

    question: str
    verdict: str
    detail: str
    tone: str


def answers(review: Review, terms: Terms) -> list[Answer]:
    return [answer(review, terms) for answer in (_covers, _better, _trusted, _groups, _calls, _still_works)]


def too_few(group: Subgroup) -> bool:
    return group.check.cases < EVENTS_FOR_A_GROUP or math.isnan(group.check.observed_expected.value)


def fault(group: Subgroup, overall: float) -> str | None:
    """What is clearly wrong in a subgroup, if anything."""
    if too_few(group):
        return None
    if level := _off(group.check.observed_expected, 0.8, 1.25):
        return f"risks too {'high' if level < 0 else 'low'}"
    return "ranks less well" if group.check.auroc.high < overall - 0.03 else None


def _covers(review: Review, terms: Terms) -> Answer:
    e, data = review.evidence, review.evidence.data
    period = f", {data.period[0]:%B %Y} to {data.period[1]:%B %Y}" if data.period else ""
    whose = f" of {count(data.patients)} patients" if data.patients != len(data.X) else ""
    rate = f"{percent(e.rate.value)} {terms.had} {terms.within}."
    if e.cases < SMALLEST_COUNT or math.isnan(e.rate.value):
        rate = f"Too few {terms.had} {terms.within}, or were followed that long, to give a rate."
    return Answer("Whom does it cover?", f"{count(len(data.X))} {terms.rows}{whose}{period}.", rate, "plain")


def _better(review: Review, terms: Terms) -> Answer:
    e = review.evidence
    if LACE not in e.scores or e.cases < SMALLEST_COUNT or math.isnan(e.scores[e.chosen]["auroc"].value):
        question, ours = "Is it better than chance?", e.scores[e.chosen]["concordance"].estimate()
        if math.isnan(ours.low) or (e.data.outcome.event == READMITTED).sum() < SMALLEST_COUNT:
            return Answer(question, "Too few events to tell.", "", "unsure")
        detail = (
            f"It gives the earlier of two events the higher risk {percent(ours.value, 0)} of the time. Chance is 50%."
        )
        return Answer(
            question, *(("Yes.", detail, "good") if ours.low > 0.5 else ("No better than chance.", detail, "bad"))
        )

    def standing(other: str) -> str:
        gain = e.difference(e.chosen, other)
        return "better than" if gain.low > 0 else "worse than" if gain.high < 0 else "no better than"

    model, lace = (percent(e.scores[name]["auroc"].value, 0) for name in (e.chosen, LACE))
    detail = f"It ranks a patient who comes back above one who does not {model} of the time; the LACE score, {lace}."
    if SIMPLE in e.scores:
        detail += f" It is {standing(SIMPLE)} a simple model on age, length of stay, urgency and earlier admissions."
    few = e.cases < EVENTS_FOR_A_CLAIM
    verdict = f"{standing(LACE).capitalize()} LACE" + (", on too few readmissions to be sure." if few else ".")
    return Answer(
        "Is it better than what we use?",
        verdict,
        detail,
        "unsure" if few else "good" if standing(LACE) == "better than" else "bad",
    )


def _trusted(review: Review, terms: Terms) -> Answer:
    e = review.evidence
    found = {name: draws.estimate() for name, draws in e.scores[e.chosen].items()}
    overall = Check(len(e.data.X), e.cases, found["auroc"], found["observed_expected"], found["calibration_slope"])
    verdict, detail, tone = _calibration(overall, terms, "Yes.")
    if e.chosen in e.uncoded and tone != "unsure":
        early = e.uncoded[e.chosen]["observed_expected"].estimate()
        detail += f" Scored before the stay's diagnoses are coded, it is {fixed(100 * early.value, 0)} for every 100."
        if tone == "good" and _off(early, 0.9, 1.1):
            verdict, tone = "Only once the stay is coded.", "bad"
    return Answer("Can we trust the percentages?", verdict, detail, tone)


def _groups(review: Review, terms: Terms) -> Answer:
    e, question = review.evidence, "Does it fail any group?"
    overall, groups = e.scores[e.chosen]["auroc"].value, review.subgroups
    if not groups:
        return Answer(
            question,
            "Not checked.",
            "Age, sex and site are absent or do not vary. Name other columns in report.subgroups.",
            "unsure",
        )
    faults = [f"{feature(g.column)} {g.level}: {words}" for g in groups if (words := fault(g, overall))]
    small = [g for g in groups if too_few(g)]
    caveat = (
        f" {'Some have' if len(small) < len(groups) else 'All have'} too few {terms.events} to judge." if small else ""
    )
    checked = ", ".join(dict.fromkeys(feature(g.column).lower() for g in groups))
    if faults:
        return Answer(
            question, "Yes.", "; ".join(faults[:4]) + ("; and others." if faults[4:] else ".") + caveat, "bad"
        )
    if len(small) == len(groups):
        return Answer(
            question, f"Too few {terms.events} to tell.", f"Groups by {checked} are each too small.", "unsure"
        )
    return Answer(question, "None that could be seen.", f"Groups by {checked} were checked.{caveat}", "good")


def _calls(review: Review, terms: Terms) -> Answer:
    e = review.evidence
    question = "How many calls will it take?" if e.data.from_records else "How many would be flagged?"
    options = e.calls.get(e.chosen, [])
    if not options:
        return Answer(question, f"Too few {terms.events} to tell.", "", "unsure")
    calls = next((each for each in options if each.share >= 0.1), options[-1])
    verdict = f"About {calls.each.value:.0f} for each {terms.event} found."
    detail = f"The top {calls.share:.0%} by risk hold {percent(calls.found.value, 0)} of the {terms.events}"
    detail += "".join(
        f" (by LACE, {percent(other.found.value, 0)})" for other in e.calls.get(LACE, []) if other.share == calls.share
    )
    if period := e.data.period:
        weekly = calls.share * len(e.data.X) * 7 / ((period[1] - period[0]).days + 1)
        detail += f". That is {f'about {weekly:,.0f} calls' if weekly >= 1.5 else 'about one call or fewer'} a week"
    return Answer(question, verdict, detail + ".", "plain")


def _still_works(review: Review, terms: Terms) -> Answer:
    question, e = "Does it still work?", review.evidence
    if review.drift:
        trusted, overlaps = _trusted(review, terms), review.drift.overlaps
        if overlaps:
            return Answer(
                question,
                "This is no clean test.",
                "These discharges overlap the training period. If the hospital is the same, the model has seen them.",
                "unsure",
            )
        shifted = len(review.drift.inputs) + len(review.drift.codes) > 0
        detail = (
            "Some inputs or codes have shifted since training." if shifted else "No input or code has shifted much."
        )
        detail += "" if e.data.period else " Without dates, it cannot be checked that these rows are new to the model."
        verdicts = {"good": "Yes.", "bad": "No: its risks have drifted.", "unsure": trusted.verdict}
        if e.scores[e.chosen]["concordance"].estimate().low <= 0.5 and trusted.tone != "unsure":
            return Answer(question, "No: it ranks no better than chance here.", detail, "bad")
        return Answer(question, verdicts[trusted.tone], detail, trusted.tone)
    if isinstance(review.later, str):
        return Answer(question, "Not tested.", review.later, "unsure")
    cutoff, later = review.later
    verdict, detail, tone = _calibration(later, terms, "Yes, on a later period.")
    if tone == "good" and later.auroc.high < e.scores[e.chosen]["auroc"].value - 0.02:
        verdict, tone = "It ranks later patients less well.", "bad"
    opening = (
        f"Trained to {cutoff:%B %Y} and tested after, it ranks {percent(later.auroc.value, 0)} of pairs correctly."
    )
    return Answer(question, verdict, f"{opening} {detail}", tone)


def _calibration(found: Check, terms: Terms, yes: str) -> tuple[str, str, str]:
    level = found.observed_expected
    gross = found.cases >= EVENTS_FOR_A_GROUP and _off(level, 0.9, 1.1)
    if (found.cases < EVENTS_FOR_A_CLAIM and not gross) or math.isnan(level.value):
        needed = f"Judging the percentages takes about {EVENTS_FOR_A_CLAIM} {terms.events} {terms.within}."
        return f"Too few {terms.events} to tell.", needed, "unsure"
    hundred = Estimate(*(100 * each for each in level))
    detail = f"For every 100 {terms.events} predicted, {fixed(hundred.value, 0)} happened ({interval(hundred, 0)})."
    if off := _off(level, 0.9, 1.1):
        return f"No: the risks are too {'high' if off < 0 else 'low'}.", detail, "bad"
    if off := _off(found.calibration_slope, 0.8, 1.25):
        return f"On average, but the risks are too {'extreme' if off < 0 else 'close together'}.", detail, "bad"
    return yes, detail, "good"


def _off(ratio: Estimate, low: float, high: float) -> int:
    """-1 or 1 if a ratio is outside these bounds and its interval excludes 1; otherwise 0."""
    return int(ratio.value > high and ratio.low > 1) - int(ratio.value < low and ratio.high < 1)
