"""The one thing that a report tells its reader to do, why, and what else to bear in mind."""

from datetime import timedelta

from readmit.evaluation.assessment import Assessment, Percentages, is_in_use, is_lace
from readmit.evaluation.margins import EVENTS_TO_RECOMMEND, Verdict
from readmit.evaluation.review import Later, Review
from readmit.report.validation.terms import Terms
from readmit.report.words import Headline, first_few, joined

SETTINGS = {"overall": "", "later": " for the latest discharges", "uncoded": " until a stay is coded"}


def instruction(review: Review, found: Assessment, terms: Terms) -> Headline:
    sentence, tone = _sentence(review, found, terms)
    proviso = _proviso(review, found, terms)
    if found.action in ("keep", "wait") and review.in_use and found.in_use and found.has_the_same_outcome:
        # The model in use stays, so the small print is about that one.
        how = _how_to_recalibrate(review.in_use, found.in_use, terms)
        cautions, opening = _faults(review.in_use, found.in_use), "Of the one in use, bear"
    else:
        how = _how_to_recalibrate(review, found, terms)
        cautions, opening = _cautions(review, found, terms), "Of the new one, bear" if found.in_use else "Bear"
    remark = ""
    if cautions:
        remark = f"{opening} in mind that {'; '.join(cautions)}."
    elif found.action == "wait" and review.drift and not found.in_use:
        remark = "If the model is in use, nothing here is a reason to stop."
    if tone == "good" and (cautions or proviso):
        tone = "unknown"
    return Headline(f"{sentence}{proviso}.", tone, " ".join(filter(None, (how, remark))))


def _cautions(review: Review, found: Assessment, terms: Terms) -> list[str]:
    """A model that is not to be used needs none. Open questions matter only for one that is."""
    if found.action in ("do not use", "use neither", "stop", "retrain"):
        return []
    doubts = _doubts(review, found, terms) if found.action in ("use", "replace") else []
    return _faults(review, found) + doubts


def _sentence(review: Review, found: Assessment, terms: Terms) -> tuple[str, Verdict]:
    match found.action:
        case "check":
            few = f"they show very few {terms.events}, where the model predicts many"
            return f"Check the records before you go on using this model: {few}", "bad"
        case "use":
            return "Use this model", "good"
        case "recalibrate":
            return f"Recalibrate this model: its risks are {_fault(found.percentages)}", "bad"
        case "retrain":
            return f"Train this model again before you use it: {_fails(found)}", "bad"
        case "do not use":
            return f"Do not use this model: {_why_unfit(review, found, terms, 'it')}", "bad"
        case "use neither":
            why = _why_unfit(review, found, terms, "the new one")
            return f"Use neither model: {why}, and {_why_the_old_is_unfit(review, found, terms)}", "bad"
        case "stop":
            why = _why_wait(review, found, terms)
            return f"Use neither model for now: {_why_the_old_is_unfit(review, found, terms)}, and {why}", "bad"
        case "replace":
            return _replace(review, found, terms)
        case "keep":
            return _keep(found, "Keep the model in use", _why_keep(review, found, terms))
        case "wait" if found.in_use:
            return _keep(found, "For now, keep the model in use", _why_wait(review, found, terms))
        case "wait":
            return f"Wait for more {terms.rows} before you decide: {_why_wait(review, found, terms)}", "unknown"


def _proviso(review: Review, found: Assessment, terms: Terms) -> str:
    """Without real dates, it cannot be checked that the rows are new to a model."""
    if not review.drift:
        return ""
    if found.action == "use" and (review.drift.overlaps or not review.about.period):
        return f", provided that it was not trained on these {terms.rows}"
    if found.action in ("replace", "keep") and not review.about.period:
        return f", provided that neither was trained on these {terms.rows}"
    return ""


def _faults(review: Review, found: Assessment) -> list[str]:
    """The bad answers that do not settle the instruction."""
    faults = [f'"{finding.column}" may give the outcome away' for finding in review.findings]
    if review.about.weather_month:
        faults.append("its weather reaches past the discharge")
    if found.failed_groups:
        faults.append(_fails(found))
    if found.later == "bad":
        faults.append("it ranks later patients less well")
    if found.at_other_sites == "bad":
        faults.append("it may not carry over to another site")
    return faults


def _doubts(review: Review, found: Assessment, terms: Terms) -> list[str]:
    """The open answers that bear on using the model."""
    doubts = ["its percentages are not yet confirmed"] if found.percentages.verdict == "unknown" else []
    unbeaten = [each.comparison for each in found.standings if each.standing != "better"]
    unbeaten = [each for each in unbeaten if not is_in_use(each)]
    if review.about.lace_lacks and any(map(is_lace, unbeaten)):
        doubts.append("these records give only a partial LACE index")
        unbeaten = [each for each in unbeaten if not is_lace(each)]
    if unbeaten:
        doubts.append(f"it has not been shown to be better than {joined(list(map(terms.name_of, unbeaten)))}")
    if review.drift and review.drift.feed:
        doubts.append("these records differ from training's in what they hold")
    return doubts


def _how_to_recalibrate(review: Review, found: Assessment, terms: Terms) -> str:
    if found.action not in ("recalibrate", "replace") or found.action_on_its_own != "recalibrate":
        return ""
    cases, words = review.evidence.overall.cases, []
    if found.percentages.setting == "later" and isinstance(review.later, Later):
        cases, first_day = review.later.check.cases, review.later.cutoff + timedelta(1)
        words.append(f"Run validate --recalibrate on those alone, with cohort.index_from={first_day}.")
    if (cases.number or 0) < EVENTS_TO_RECOMMEND:
        words.append(f"That takes {EVENTS_TO_RECOMMEND} {terms.events}, so use a longer period, or wait for more.")
    if found.action == "recalibrate":
        words.append("Until then, go by its ranking, and do not quote its percentages.")
    return " ".join(words)


def _fails(found: Assessment) -> str:
    return f"it fails some groups ({first_few([group.name for group in found.failed_groups])})"


def _fault(percentages: Percentages) -> str:
    return f"{percentages.fault}{SETTINGS[percentages.setting]}"


def _why_unfit(review: Review, found: Assessment, terms: Terms, subject: str) -> str:
    if found.ranking == "bad":
        return f"{subject} ranks {'hardly' if review.ranking.low > 0.5 else 'no'} better than chance"
    if beaten_by := [terms.name_of(each) for each in found.beaten_by if not is_in_use(each)]:
        return f"{subject} is worse than {joined(beaten_by, 'and')}"
    if found.later_ranking == "bad":
        return f"{subject} ranks the latest patients hardly better than chance"
    return f"{subject} is not known to rank usefully, and its risks are {_fault(found.percentages)}"


def _why_the_old_is_unfit(review: Review, found: Assessment, terms: Terms, subject: str = "the one in use") -> str:
    assert review.in_use
    assert found.in_use
    return _why_unfit(review.in_use, found.in_use, terms, subject)


def _replace(review: Review, found: Assessment, terms: Terms) -> tuple[str, Verdict]:
    assert found.in_use
    why = "the new one ranks these patients better"
    if found.in_use.is_unfit and found.against_in_use != "better":
        why = f"{_why_the_old_is_unfit(review, found, terms, 'it')}, and the new one ranks usefully"
        why += ", though less well over the whole period" if found.against_in_use == "worse" else ""
    elif found.against_in_use == "the same":
        why = f"its risks are {_fault(found.in_use.percentages)}, and the new one ranks as well"
    if first := {"recalibrate": "recalibrated", "retrain": "trained again"}.get(found.action_on_its_own):
        fault = _fault(found.percentages)
        return f"Replace the model in use, once the new one is {first}: {why}, but its risks are {fault}", "unknown"
    return f"Replace the model in use: {why}", "good"


def _keep(found: Assessment, opening: str, why: str) -> tuple[str, Verdict]:
    """Keeping a model does not clear it."""
    assert found.in_use
    remedy = {"recalibrate": "recalibrate it", "retrain": "train it again"}.get(found.in_use.action)
    if remedy and found.has_the_same_outcome:
        return f"{opening}, and {remedy}: its risks are {_fault(found.in_use.percentages)}, and {why}", "bad"
    return f"{opening}: {why}", "unknown"


def _why_keep(review: Review, found: Assessment, terms: Terms) -> str:
    if found.is_unfit:
        return _why_unfit(review, found, terms, "the new one")
    return f"the new one {'ranks these patients worse' if found.against_in_use == 'worse' else 'is not clearly better'}"


def _why_wait(review: Review, found: Assessment, terms: Terms) -> str:
    drift = review.drift if found.in_use else None
    if drift and drift.other_outcome:
        return f'the one in use predicts another outcome, "{drift.other_outcome}", so these figures cannot choose'
    if drift and (drift.overlaps or drift.other_overlaps):
        which = "the new one" if drift.overlaps else "the one in use"
        return f"{which} may have been trained on these discharges, so test both on later ones"
    if not found.has_events_to_recommend:
        return f"a verdict takes {EVENTS_TO_RECOMMEND} {terms.events}, and there are fewer"
    return f"it is not yet known whether {'the new one' if found.in_use else 'this model'} ranks usefully"
