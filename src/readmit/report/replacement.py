"""Should the new model replace the one in use? One sentence, from their scores on the same discharges."""

import math

from readmit.evaluation import judgements
from readmit.evaluation.review import AGAINST, Review
from readmit.report.answers import Recommendation
from readmit.report.words import fixed, interval


def replacement(review: Review) -> Recommendation | None:
    evidence = review.evidence
    if AGAINST not in evidence.scores:
        return None
    gain = evidence.differences[evidence.chosen, AGAINST]
    if not judgements.has_events(evidence.overall, judgements.EVENTS_FOR_A_GROUP) or math.isnan(gain.auroc.low):
        return Recommendation(
            "Keep the model in use for now: there are too few events to tell the two apart.", "unsure"
        )
    standing = judgements.standing(gain.auroc)
    new, old = (judgements.level(evidence.scores[name]["observed_expected"]) for name in (evidence.chosen, AGAINST))
    by = f"(AUROC {fixed(gain.auroc.value, 3, '+')}, {interval(gain.auroc, 3, '+')})"
    assert review.drift
    if review.drift.other_outcome:
        doubt = f'the one in use predicts another outcome, "{review.drift.other_outcome}"'
        return Recommendation(f"These figures cannot choose between the models: {doubt} {by}.", "unsure")
    if review.drift.other_overlaps and not review.drift.overlaps and standing != "better":
        doubt = "the one in use may have been trained on these discharges, so test both on later ones"
        return Recommendation(f"These figures cannot choose between the models: {doubt} {by}.", "unsure")
    if standing == "worse":
        return Recommendation(f"Keep the model in use: the new one ranks these patients worse {by}.", "bad")
    if new != "sound" and old == "sound":
        return Recommendation(f"Keep the model in use: the new one's risks are {new} {by}.", "bad")
    if review.drift.overlaps:
        doubt = "the new one may have been trained on these discharges, so test both on later ones"
        return Recommendation(f"Keep the model in use for now: {doubt} {by}.", "unsure")
    if standing == "better":
        remedy = "" if new == "sound" else f", though its risks too are {new} and need recalibrating"
        return Recommendation(
            f"Replace the model in use: the new one ranks these patients better {by}{remedy}.", "good"
        )
    if new == "sound" and old != "sound":
        return Recommendation(
            f"Replace the model in use: its risks are {old}, and the new one ranks as well {by}.", "good"
        )
    return Recommendation(f"Keep the model in use: the new one is not clearly better {by}.", "unsure")
