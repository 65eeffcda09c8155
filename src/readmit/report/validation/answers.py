"""The committee's questions, answered in plain sentences. Each verdict is the assessment's, and is given once."""

import math
from typing import Literal, NamedTuple

from readmit.evaluation.assessment import Assessment, Doubt, Judged, Standing
from readmit.evaluation.comparisons import Comparison
from readmit.evaluation.margins import Verdict
from readmit.evaluation.review import Later, Review
from readmit.evaluation.subgroups import Subgroup
from readmit.evaluation.validation import AGAINST
from readmit.metrics.intervals import Estimate
from readmit.report.validation.instruction import SETTINGS
from readmit.report.validation.terms import Terms
from readmit.report.words import first_few, fixed, interval, joined, percent

NOT_YET_KNOWN = "Not yet known."
MOST_NAMED = 3
WHERE = {"overall": "For", "later": "In the latest discharges, for", "uncoded": "Before the coding, for"}
STANDINGS: dict[Standing, str] = {
    "better": "Better than {}.",
    "worse": "Worse than {}.",
    "the same": "About the same as {}.",
    "unknown": "Not yet known for {}.",
}
DOUBTS: dict[Doubt, str] = {
    "partial LACE": "These records cannot give LACE its {lacks}, and the whole index might do better.",
    "another outcome": "The two models predict different outcomes.",
    "the new one overlaps": "The new model may have been trained on these discharges.",
    "the one in use overlaps": "The one in use may have been trained on these discharges.",
    "ranks better, finds fewer": (
        "Over all {terms.rows} it ranks better than {name}, but the same {terms.calls} find fewer."
    ),
    "ranks worse, finds more": (
        "Over all {terms.rows} it ranks worse than {name}, but the same {terms.calls} find more."
    ),
    "few events": "There are too few {terms.events} to set it against {name}.",
    "a small difference": "The difference from {name} may be too small to matter.",
}


class Answer(NamedTuple):
    question: str
    words: str
    detail: str
    verdict: Verdict | Literal["plain"]


def answers(review: Review, found: Assessment, terms: Terms) -> list[Answer]:
    every = (_covers, _ranks, _better, _percentages, _groups, _later, _sites, _calls)
    return [answer for ask in every if (answer := ask(review, found, terms))]


def _covers(review: Review, found: Assessment, terms: Terms) -> Answer:
    about, rate = review.about, review.evidence.rate.value
    period = f", {about.period[0]:%B %Y} to {about.period[1]:%B %Y}" if about.period else ""
    whose = f" of {about.patients:,} patients" if about.patients != about.rows else ""
    detail = f"{percent(rate)} {terms.had} {terms.within}."
    if math.isnan(rate):
        detail = f"Too few {terms.had} {terms.within}, or too few did not, to give a rate."
    if where := about.definition.settings.where:
        detail += f" Only those where {where} are judged."
    if review.drift and review.drift.overlaps:
        detail += " This overlaps the training period, so for the same hospital every figure is too kind."
    return Answer("Whom does it cover?", f"{about.rows:,} {terms.rows}{whose}{period}.", detail, "plain")


def _ranks(review: Review, found: Assessment, terms: Terms) -> Answer:
    question, does = "Is it better than chance?", "gives the earlier of two events the higher risk"
    if review.about.from_records:
        question, does = "Does it tell who will be back?", "ranks a patient who comes back above one who does not"
    elif review.about.yes_no:
        does = "ranks a row with the event above one without"
    detail = ""
    if not math.isnan(review.ranking.low):
        detail = f"It {does} {_as_percent(review.ranking)} of the time. Chance is 50%."
    if found.ranking == "unknown" and not found.has_events_to_recommend:
        detail += f" There are too few {terms.events} to go by."
    if found.in_use and found.in_use.ranking == "bad":
        theirs = review.evidence.scores[AGAINST][review.about.ranking]
        detail += f" The model in use does so {_as_percent(theirs)} of the time."
    no = "Hardly." if review.ranking.low > 0.5 else "No."
    return Answer(question, {"good": "Yes.", "bad": no, "unknown": NOT_YET_KNOWN}[found.ranking], detail, found.ranking)


def _better(review: Review, found: Assessment, terms: Terms) -> Answer | None:
    if not found.standings:
        return None

    def in_words(judged: Judged) -> str:
        sentence = "No verdict on {}." if judged.doubt == "partial LACE" else STANDINGS[judged.standing]
        return sentence.format(terms.name_of(judged.comparison))

    foremost = found.beaten_by[0] if found.beaten_by else found.standings[0].comparison
    doubts = [_in_doubt(each.comparison, each.doubt, review, terms) for each in found.standings if each.doubt]
    detail = " ".join(filter(None, [_what_the_calls_find(foremost, terms), *doubts]))
    return Answer("Is it better than what we use?", " ".join(map(in_words, found.standings)), detail, found.is_better)


def _what_the_calls_find(comparison: Comparison, terms: Terms) -> str:
    if math.isnan(comparison.ours.found.value):
        return ""
    ours, theirs = (percent(side.found.value, 0) for side in (comparison.ours, comparison.theirs))
    return f"The same {terms.calls} find {ours} of the {terms.events}, against {theirs} by {terms.name_of(comparison)}."


def _in_doubt(comparison: Comparison, doubt: Doubt, review: Review, terms: Terms) -> str:
    return DOUBTS[doubt].format(name=terms.name_of(comparison), lacks=joined(review.about.lace_lacks), terms=terms)


def _percentages(review: Review, found: Assessment, terms: Terms) -> Answer:
    question, percentages = "Can we trust the percentages?", found.percentages
    is_fitted = not review.drift and percentages.setting == "overall"
    detail = f"There are too few {terms.events} to check them."
    if not math.isnan(percentages.observed_expected.low):
        detail = f"{WHERE[percentages.setting]} every 100 {terms.events} predicted, "
        detail += f"{_in_a_hundred(percentages.observed_expected)} happened."
    if found.lacks_events:
        detail = f"Far fewer {terms.events} happened than were predicted."
        return Answer(question, "Not on these records.", detail, "bad")
    if is_fitted:
        detail += f" They were fitted to be right on average, and are yet to be tried on other {terms.rows}."
    if percentages.verdict == "bad":
        words = f"No: the risks are {percentages.fault}{SETTINGS[percentages.setting]}."
        if percentages.fault in ("too extreme", "too close together"):
            high = "too high" if percentages.fault == "too extreme" else "too low"
            detail = f"Whatever their average, the highest risks are {high} beside the lowest."
    elif percentages.verdict == "good":
        words = f"Yes, for {terms.rows} like these." if is_fitted else "Yes."
    else:
        words = "They say little." if found.ranking == "bad" else NOT_YET_KNOWN
    theirs = found.in_use.percentages if found.in_use else None
    if theirs and not math.isnan(theirs.observed_expected.low):
        detail += f" With the model in use, {WHERE[theirs.setting].lower()} every 100, "
        detail += f"{_in_a_hundred(theirs.observed_expected)} did"
        detail += f": its risks are {theirs.fault}." if theirs.fault else "."
    return Answer(question, words, detail, percentages.verdict)


def _groups(review: Review, found: Assessment, terms: Terms) -> Answer:
    question, groups = "Does it fail any group?", review.subgroups
    if not groups:
        detail = "Age, sex and site are absent or do not vary. Name other columns in report.subgroups."
        return Answer(question, "Not checked.", detail, "unknown")
    if failed := found.failed_groups:
        detail = " ".join(f"{group.name} {_how_it_differs(group, terms)}." for group in failed[:MOST_NAMED])
        return Answer(question, "Yes.", f"{detail} So do others." if len(failed) > MOST_NAMED else detail, "bad")
    columns = joined(list(dict.fromkeys(group.column.lower() for group in groups)), "and")
    detail = f"Each group by {columns} was set against the rest."
    if open_groups := [group.name for group in groups if group.verdict == "unknown"]:
        detail += f" It is too early to say for {len(open_groups)} of the {len(groups)} ({first_few(open_groups, 2)})."
    if found.groups == "good":
        return Answer(question, "No.", detail, "good")
    return Answer(question, NOT_YET_KNOWN if len(open_groups) == len(groups) else "None so far.", detail, "unknown")


def _how_it_differs(group: Subgroup, terms: Terms) -> str:
    if group.risks.verdict == "bad" and math.isnan(group.risks.figure.value):
        many = "far more" if group.risks.is_above else "far fewer"
        return f"has {many} {terms.events} than the rest, for the same predicted risk, so check its records"
    if group.risks.verdict == "bad":
        ratio = group.risks.figure
        times = f"{fixed(ratio.value, 1)} times ({interval(ratio, 1)})"
        return f"has {times} the {terms.events} of the rest, for the same predicted risk"
    return f"is ranked less well than the rest, with an AUROC of {fixed(group.check.auroc.value, 2)}"


def _later(review: Review, found: Assessment, terms: Terms) -> Answer:
    question = "Does its ranking last?"
    if not isinstance(review.later, Later):
        return Answer(question, "Not tested.", review.later, "unknown")
    cutoff, later = review.later
    day = f"{cutoff.day} {cutoff:%B %Y}"
    opening = f"Among the discharges after {day}," if review.drift else f"Trained to {day} and tested after,"
    detail = f"There are too few {terms.events} after {cutoff:%B %Y} to tell."
    if not math.isnan(later.auroc.low):
        detail = f"{opening} it ranks {_as_percent(later.auroc)} of pairs rightly."
    if found.ranking == "bad":
        return Answer(question, "There is none to last.", detail, "bad")
    words = {"good": "Yes.", "bad": "No: it ranks later patients less well.", "unknown": NOT_YET_KNOWN}
    return Answer(question, words[found.later], detail, found.later)


def _sites(review: Review, found: Assessment, terms: Terms) -> Answer | None:
    if not found.sites:
        return None
    works = sum(each == "good" for each in found.sites.values())
    detail = f"Trained on the other sites, it is shown to work at {works} of {len(found.sites)}."
    if found.worst_site and (check := review.sites[found.worst_site]):
        happened, pairs = _in_a_hundred(check.observed_expected), percent(check.auroc.value, 0)
        detail += f" At {found.worst_site}, for every 100 {terms.events} predicted, {happened} happened,"
        detail += f" and it ranks {pairs} of pairs rightly."
    elif open_sites := [site for site, each in found.sites.items() if each == "unknown"]:
        detail += f" It is too early to say for {first_few(open_sites)}."
    words = {"good": "Yes, at one like these.", "bad": "Not without a check there.", "unknown": NOT_YET_KNOWN}
    return Answer("Would it work at another site?", words[found.at_other_sites], detail, found.at_other_sites)


def _calls(review: Review, found: Assessment, terms: Terms) -> Answer:
    capacity = review.capacity
    question = "How many calls will it take?" if review.about.from_records else "How many would be flagged?"
    options = review.acting.calls.get(review.evidence.chosen, [])
    calls = next((each for each in options if each.share == capacity.share), None)
    if calls is None:
        detail = f"Too few {terms.events} are in the top {terms.top}, or outside it, to say."
        return Answer(question, NOT_YET_KNOWN, detail, "unknown")
    detail = f"The top {terms.top} by risk hold {percent(calls.found.value, 0)} of the {terms.events}."
    if capacity.week:
        weekly = f"about {capacity.week:,.0f} calls" if capacity.week >= 1.5 else "a call or less"
        detail += f" That is {weekly} a week."
    each = fixed(calls.each.value, 0 if calls.each.value >= 3 else 1)
    return Answer(question, f"About {each} for each {terms.event} found.", detail, "plain")


def _as_percent(share: Estimate) -> str:
    return f"{percent(share.value, 0)} ({percent(share.low, 0)} to {percent(share.high, 0)})"


def _in_a_hundred(ratio: Estimate) -> str:
    hundred = Estimate(*(100 * each for each in ratio))
    return f"{fixed(hundred.value, 0)} ({interval(hundred, 0)})"
