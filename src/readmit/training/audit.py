"""The audit: nothing is trained on a column, test or code that gives the outcome away, or on an inverted flag."""

import re

from scipy import stats

from readmit.core.arrays import CENSORED, Outcome
from readmit.core.errors import InputError
from readmit.core.settings import Study, TableSettings
from readmit.core.values import normalise_name
from readmit.features.inputs import Inputs
from readmit.training.dataset import Dataset
from readmit.training.leaks import Finding, findings_in, findings_in_codes, not_ruled_on


def audit(data: Dataset) -> list[Finding]:
    """Stop at any finding that the user has not ruled on. Returns those that are listed under `features.keep`."""
    if not data.from_records:
        _check_event_flag(data.outcome, data.study.table)
    return stop_at_leaks(data.X, data.outcome, data.study)


def stop_at_leaks(inputs: Inputs, outcome: Outcome, study: Study) -> list[Finding]:
    horizon = study.run.horizon
    findings = [*findings_in(inputs, outcome, horizon), *findings_in_codes(inputs, outcome, horizon)]
    if open_findings := not_ruled_on(findings, study):
        lines = "".join(f"\n  '{column}': {evidence}." for column, evidence in open_findings)
        names = ",".join([*study.features.ignore, *(finding.column for finding in open_findings)])
        raise InputError(
            f"These seem to give the outcome away:{lines}\nList each under features.ignore, as in "
            f'--set "features.ignore={names}", or under features.keep if it really is known when the forecast is made. '
            "If one is the date of death, name it as death_date in its table's `columns` instead."
        )
    return findings


def _check_event_flag(outcome: Outcome, settings: TableSettings) -> None:
    """At any sign that the flag is inverted, asks the user which way it runs. Its values alone cannot prove that."""
    if settings.event_marks or settings.positive:
        return
    later = _share_of_events_after_censorings(outcome)
    if re.search(r"cens|alive|surviv(ed|or)|eventfree|^no(t)?(event|readm)", normalise_name(settings.event)):
        sign = "its name suggests that 1 means no event"
    elif later > 0.6:
        sign = f"its events come later than its censorings in {later:.0%} of pairs, where under 50% is usual"
    elif set(outcome.event) == {1, 2}:
        sign = "it holds only 1 and 2, so nobody would be censored (if 1 is censored and 2 the event, subtract 1)"
    else:
        return
    raise InputError(
        f"The event column '{settings.event}' may be inverted: {sign}. If 1 marks censoring, add "
        "--set table.event_marks=censoring. If 1 marks the event, confirm it with --set table.event_marks=event."
    )


def _share_of_events_after_censorings(outcome: Outcome) -> float:
    """Over all pairs of an event and a censoring, by the Mann-Whitney statistic."""
    is_event = outcome.event != CENSORED
    events, censorings = is_event.sum(), (~is_event).sum()
    if not events or not censorings:
        return 0.0
    mean_rank = stats.rankdata(outcome.time)[is_event].mean()
    return (mean_rank - (events + 1) / 2) / censorings
