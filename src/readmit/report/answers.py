"""The committee's six questions, answered in plain sentences, and the one sentence that sums them up."""

import math
from typing import Literal, NamedTuple

from readmit.evaluation import judgements
from readmit.evaluation.evidence import Check
from readmit.evaluation.judgements import EVENTS_FOR_A_CLAIM
from readmit.evaluation.review import Review
from readmit.evaluation.rivals import Rival
from readmit.metrics.intervals import Estimate
from readmit.report.words import Terms, fixed, interval, joined, percent
from readmit.training.train import HOSPITAL, LACE, SIMPLE

Tone = Literal["good", "bad", "unsure", "plain"]


class Answer(NamedTuple):
    """`caution` is what the opening sentence says of it. An answer that `rules_out` the model makes that a no."""

    question: str
    verdict: str
    detail: str
    tone: Tone
    caution: str = ""
    rules_out: bool = False


class Recommendation(NamedTuple):
    sentence: str
    tone: Tone


def answers(review: Review, terms: Terms) -> list[Answer]:
    last = _still_works_here if review.drift else _works_on_a_later_period
    return [answer(review, terms) for answer in (_covers, _better, _trusted, _groups, _calls, last)]


def recommendation(review: Review, answered: list[Answer]) -> Recommendation:
    against = dict.fromkeys(answer.caution for answer in answered if answer.rules_out)
    if against:
        return Recommendation(f"Do not use this model: {'; '.join(against)}.", "bad")
    cautions = [f'"{finding.column}" may give the outcome away' for finding in review.findings]
    cautions += ["its weather reaches past the discharge"] * review.about.weather_month
    cautions += dict.fromkeys(answer.caution for answer in answered if answer.caution)
    beaten = joined([rival.name for rival in review.rivals if judgements.standing(rival.gain) == "better"], "and")
    model = f"this model, which is better than {beaten}," if beaten else "this model"
    if cautions:
        return Recommendation(f"Use {model} with these cautions: {'; '.join(cautions)}.", "unsure")
    return Recommendation(f"Use {model.rstrip(',')}: it passed every check below.", "good")


def _covers(review: Review, terms: Terms) -> Answer:
    about, rate = review.about, review.evidence.rate.value
    period = f", {about.period[0]:%B %Y} to {about.period[1]:%B %Y}" if about.period else ""
    whose = f" of {about.patients:,} patients" if about.patients != about.rows else ""
    detail = f"{percent(rate)} {terms.had} {terms.within}."
    if math.isnan(rate):
        detail = f"Too few {terms.had} {terms.within}, or too few did not, to give a rate."
    return Answer("Whom does it cover?", f"{about.rows:,} {terms.rows}{whose}{period}.", detail, "plain")


def _better(review: Review, terms: Terms) -> Answer:
    """A score that the hospital has named is what it uses, so that comes before LACE."""
    against_lace = _better_than_lace(review, terms)
    if not review.rivals or against_lace.rules_out:
        return against_lace
    answers = [*(_better_than(rival, terms) for rival in review.rivals), against_lace]
    worst = max(answers, key=lambda answer: (answer.rules_out, bool(answer.caution)))
    return worst._replace(
        verdict=" ".join(answer.verdict for answer in answers),
        detail=" ".join(answer.detail for answer in answers),
        caution="; ".join(
            answer.caution for answer in answers if answer.caution and answer.rules_out == worst.rules_out
        ),
    )


def _better_than(rival: Rival, terms: Terms) -> Answer:
    question, name = "Is it better than what we use?", rival.name
    if math.isnan(rival.gain.low):
        detail = f"Too few {terms.rows} with {name} had the {terms.event}."
        return Answer(question, f"No verdict on {name}.", detail, "unsure", f"it is not known to be better than {name}")
    detail = f"Where there is a {name}, the AUROC is {fixed(rival.ours.value)} against its {fixed(rival.auroc.value)}"
    detail += f" (difference {interval(rival.gain, 3, '+')})."
    if not math.isnan(rival.found.value):
        ours, theirs = (percent(each.value, 0) for each in (rival.ours_found, rival.found))
        detail += f" The same number of {terms.calls} finds {ours} of the {terms.events}, against {theirs}."
    standing = judgements.standing(rival.gain)
    verdict = f"{standing.capitalize()} than {name}."
    if standing == "better":
        return Answer(question, verdict, detail, "good")
    return Answer(question, verdict, detail, "bad", f"it is {standing} than {name}", rules_out=standing == "worse")


def _better_than_lace(review: Review, terms: Terms) -> Answer:
    evidence, lacks = review.evidence, review.about.lace_lacks
    if LACE not in evidence.scores or math.isnan(evidence.overall.auroc.value):
        return _better_than_chance(review)
    question, standing = (
        "Is it better than what we use?",
        judgements.standing(evidence.differences[evidence.chosen, LACE].auroc),
    )
    ours, theirs = (percent(evidence.scores[name]["auroc"].value, 0) for name in (evidence.chosen, LACE))
    detail = f"It ranks a patient who comes back above one who does not {ours} of the time; {terms.lace}, {theirs}."
    if lacks:
        detail += f" These records cannot give LACE its {joined(lacks)}, and the whole index might well do better."
    if HOSPITAL in evidence.scores:
        against_hospital = judgements.standing(evidence.differences[evidence.chosen, HOSPITAL].auroc)
        detail += f" It is {against_hospital} than the HOSPITAL score."
    if SIMPLE in evidence.scores:
        against_simple = judgements.standing(evidence.differences[evidence.chosen, SIMPLE].auroc)
        detail += f" It is {against_simple} than a simple model on {joined(review.about.simple_inputs, 'and')}."

    if not judgements.beats_chance(evidence.overall.auroc):
        return Answer(
            question, "No better than chance.", detail, "bad", "it ranks no better than chance", rules_out=True
        )
    if standing == "worse":
        return Answer(
            question, f"Worse than {terms.lace}.", detail, "bad", f"it is worse than {terms.lace}", rules_out=True
        )
    if lacks:
        return Answer(
            question,
            "No verdict: LACE is only partial here.",
            detail,
            "unsure",
            "it was compared with only a partial LACE index",
        )
    if not judgements.has_events(evidence.overall, EVENTS_FOR_A_CLAIM):
        return Answer(
            question, "Too few readmissions to be sure.", detail, "unsure", "it is not known to be better than LACE"
        )
    if standing == "no better":
        return Answer(question, "No better than LACE.", detail, "bad", "it is no better than LACE")
    return Answer(question, "Better than LACE.", detail, "good")


def _better_than_chance(review: Review) -> Answer:
    question, ranking = "Is it better than chance?", _ranking(review)
    if math.isnan(ranking.low) or not review.evidence.has_events:
        return Answer(
            question, "Too few events to tell.", "", "unsure", "it is not known to beat chance", rules_out=True
        )
    does = "gives the earlier of two events the higher risk"
    if review.about.yes_no:
        does = "ranks a row with the event above one without"
    detail = f"It {does} {percent(ranking.value, 0)} of the time. Chance is 50%."
    if judgements.beats_chance(ranking):
        return Answer(question, "Yes.", detail, "good")
    return Answer(question, "No better than chance.", detail, "bad", "it ranks no better than chance", rules_out=True)


def _ranking(review: Review) -> Estimate:
    return review.evidence.scores[review.evidence.chosen][review.about.ranking]


def _trusted(review: Review, terms: Terms) -> Answer:
    evidence = review.evidence
    answer = _calibration("Can we trust the percentages?", evidence.overall, terms)
    if answer.tone == "unsure":
        return answer._replace(caution=f"there are too few {terms.events} to check its risks", rules_out=True)
    if evidence.chosen in evidence.uncoded:
        early = evidence.uncoded[evidence.chosen]["observed_expected"]
        before_coding = (
            f"Scored before the stay's diagnoses are coded, it is {fixed(100 * early.value, 0)} for every 100."
        )
        answer = answer._replace(detail=f"{answer.detail} {before_coding}")
        if answer.tone == "good" and (level := judgements.level(early)) != "sound":
            caution = f"its risks are {level} until a stay is coded"
            return answer._replace(verdict="Only once the stay is coded.", tone="bad", caution=caution)
    return answer


def _calibration(question: str, check: Check, terms: Terms) -> Answer:
    calibration = judgements.calibration(check)
    if calibration == "too few":
        needed = f"Judging the percentages takes about {EVENTS_FOR_A_CLAIM} {terms.events} {terms.within}."
        return Answer(question, f"Too few {terms.events} to tell.", needed, "unsure")
    hundred = Estimate(*(100 * each for each in check.observed_expected))
    detail = f"For every 100 {terms.events} predicted, {fixed(hundred.value, 0)} happened ({interval(hundred, 0)})."
    if calibration == "sound":
        return Answer(question, "Yes.", detail, "good")
    wrong_on_average = calibration in ("too high", "too low")
    verdict = f"{'No:' if wrong_on_average else 'On average, but'} the risks are {calibration}."
    return Answer(question, verdict, detail, "bad", f"its risks are {calibration}", rules_out=wrong_on_average)


def _groups(review: Review, terms: Terms) -> Answer:
    question, groups = "Does it fail any group?", review.subgroups
    unchecked = "no group of patients could be checked"
    if not groups:
        detail = "Age, sex and site are absent or do not vary. Name other columns in report.subgroups."
        return Answer(question, "Not checked.", detail, "unsure", unchecked)
    columns = joined(list(dict.fromkeys(group.column.lower() for group in groups)), "and")
    judged = [group for group in groups if judgements.can_judge(group)]
    if not judged:
        return Answer(
            question,
            f"Too few {terms.events} to tell.",
            f"Groups by {columns} are each too small.",
            "unsure",
            unchecked,
        )
    caveat = f" Some have too few {terms.events} to judge." if len(judged) < len(groups) else ""
    faults = [
        f"{group.column} {group.level}: {words}"
        for group in judged
        if (words := judgements.fault(group, review.evidence.overall))
    ]
    if faults:
        detail = "; ".join(faults[:4]) + ("; and others." if faults[4:] else ".") + caveat
        return Answer(question, "Yes.", detail, "bad", "it fails some groups of patients")
    if not review.drift and any(group.is_input for group in judged):
        caveat += " A model tends to be right on average for a group that is one of its inputs, as it was fitted to be."
    return Answer(question, "None that could be seen.", f"Groups by {columns} were checked.{caveat}", "good")


def _calls(review: Review, terms: Terms) -> Answer:
    about, by_forecast = review.about, review.acting.calls
    question = "How many calls will it take?" if about.from_records else "How many would be flagged?"
    if not (options := by_forecast.get(review.evidence.chosen)):
        return Answer(question, f"Too few {terms.events} to tell.", "", "unsure")
    calls = next((each for each in options if each.share >= 0.1), options[-1])
    detail = f"The top {calls.share:.0%} by risk hold {percent(calls.found.value, 0)} of the {terms.events}"
    for other in by_forecast.get(LACE, []):
        detail += f" (by {terms.lace}, {percent(other.found.value, 0)})" if other.share == calls.share else ""
    if about.period:
        weekly = calls.share * about.rows * 7 / ((about.period[1] - about.period[0]).days + 1)
        detail += f". That is {f'about {weekly:,.0f} calls' if weekly >= 1.5 else 'at most about one call'} a week"
    for day in (day for day in review.daily if day.day == 7 and not math.isnan(day.found.value)):
        updated, frozen = (fixed(100 * each.value, 0) for each in (day.found, day.frozen_found))
        detail += (
            f". After a week at home, 100 calls from the daily list find {updated}, against {frozen} without its update"
        )
    return Answer(question, f"About {calls.each.value:.0f} for each {terms.event} found.", detail + ".", "plain")


def _works_on_a_later_period(review: Review, terms: Terms) -> Answer:
    question, untested = "Does it still work?", "it has not been shown to work on a later period"
    if isinstance(review.later, str):
        return Answer(question, "Not tested.", review.later, "unsure", untested)
    cutoff, later = review.later
    answer = _calibration(question, later, terms)
    opening = (
        f"Trained to {cutoff:%B %Y} and tested after, it ranks {percent(later.auroc.value, 0)} of pairs correctly."
    )
    answer = answer._replace(detail=f"{opening} {answer.detail}", rules_out=False)
    if answer.tone != "good":
        return answer._replace(caution=f"on a later period {answer.caution}" if answer.caution else untested)
    if judgements.ranks_less_well(later, review.evidence.overall):
        return answer._replace(
            verdict="It ranks later patients less well.", tone="bad", caution="it ranks later patients less well"
        )
    return answer._replace(verdict="Yes, on a later period.")


def _still_works_here(review: Review, terms: Terms) -> Answer:
    question, drift, evidence = "Does it still work?", review.drift, review.evidence
    assert drift
    if drift.overlaps:
        detail = "These discharges overlap the training period. If the hospital is the same, the model has seen them."
        return Answer(
            question, "This is no clean test.", detail, "unsure", "it may have been trained on these discharges"
        )
    shifted = drift.inputs or drift.codes or drift.feed
    detail = "Some inputs or codes have shifted since training." if shifted else "No input or code has shifted much."
    detail += (
        "" if review.about.period else " Without dates, it cannot be checked that these rows are new to the model."
    )
    trusted = _calibration(question, evidence.overall, terms)
    if trusted.tone == "unsure":
        return trusted._replace(detail=detail)
    if not judgements.beats_chance(_ranking(review)):
        return Answer(
            question,
            "No: it ranks no better than chance here.",
            detail,
            "bad",
            "it ranks no better than chance",
            rules_out=True,
        )
    if trusted.tone != "good":
        return trusted._replace(verdict="No: its risks have drifted.", detail=detail)
    doubts = ["these records differ from training's in what they hold"] * bool(drift.feed)
    doubts += ["it may have been trained on these rows"] * (not review.about.period)
    if doubts:
        return trusted._replace(verdict="It seems to.", detail=detail, tone="unsure", caution="; ".join(doubts))
    return trusted._replace(verdict="Yes.", detail=detail)
