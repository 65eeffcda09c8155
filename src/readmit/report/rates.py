"""The page of `readmit rates`. Every sentence is read off the groups' verdicts."""

import math
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from readmit.core.privacy import SMALLEST_GROUP, Published
from readmit.evaluation.margins import Verdict
from readmit.evaluation.rates.review import Group, RatesReview
from readmit.evaluation.rates.verdicts import DIFFERING, LEAST_DISCHARGES, MATTERS, SERIOUS, GroupVerdict
from readmit.report import rates_charts, words
from readmit.report.cells import Cell, Table, flow_table
from readmit.report.page import write_page
from readmit.report.words import Headline

MOST_NAMED, MOST_LINES = 50, 100

MOST_IN_HEADLINE, LONGEST_LIST = 3, 300
TONES: dict[GroupVerdict, Verdict] = {
    "higher": "bad",
    "lower": "good",
    "like the rest": "good",
    "not yet known": "unknown",
    "not judged": "unknown",
}


def write_rates(review: RatesReview, folder: Path) -> None:
    tables = {"groups": _groups_table(_tabled(review), review.by)}
    if review.flow:
        tables["flow"] = flow_table(review.flow)
    write_page(
        folder,
        "rates.html",
        tables,
        _figures(review),
        review=review,
        headline=headline(review),
        answers=answers(review),
        matters=MATTERS,
        serious=SERIOUS,
        least_discharges=LEAST_DISCHARGES,
    )


def _figures(review: RatesReview) -> dict[str, Figure]:
    figures = {}
    compared = [group for group in review.groups if not math.isnan(group.ratio.value)]
    if review.spans and compared:
        figures["periods"] = rates_charts.by_date(compared, review.spans)
    elif compared:
        if len(compared) > MOST_NAMED:
            figures["funnel"] = rates_charts.by_size(compared)
            compared = [group for group in compared if group.verdict in DIFFERING]
        if len(compared) <= MOST_NAMED:
            for number, figure in enumerate(rates_charts.ranked(compared), 1):
                figures["ranked" if number == 1 else f"ranked-{number}"] = figure
    if sum(not math.isnan(point.observed_rate) for point in review.trend) > 1:
        figures["trend"] = rates_charts.trend(review)
    if review.causes:
        figures["causes"] = rates_charts.causes(review)
    return figures


def _tabled(review: RatesReview) -> list[Group]:
    """The groups that the page's table shows: every period, or else the largest groups and all that differ."""
    if review.spans:
        return review.groups
    largest = sorted(review.groups, key=lambda group: -(group.discharges or 0))[:MOST_LINES]
    names = {group.name for group in largest}
    return [group for group in review.groups if group.verdict in DIFFERING or group.name in names]


def _groups_table(groups: list[Group], by: str) -> Table:
    def count(number: int | None) -> Cell:
        return Cell.of_number(math.nan, "withheld") if number is None else Cell.of_count(Published(number))

    def rate(share: float) -> Cell:
        return Cell.of_number(share, words.percent(share), 4)

    rows = [
        [
            Cell(group.name),
            Cell(group.verdict),
            Cell.of(group.ratio, 2),
            count(group.discharges),
            count(group.readmissions),
            rate(group.observed_rate),
            rate(group.expected_rate),
            rate(group.standardised.value),
        ]
        for group in groups
    ]
    header = [
        by[0].upper() + by[1:],
        "Verdict",
        "Ratio to the rest",
        "Discharges",
        "Readmissions",
        "Observed",
        "Expected",
        "Standardised",
    ]
    return Table(header, rows, text_columns=2)


class Statement(NamedTuple):
    tone: Verdict
    text: str


def headline(review: RatesReview) -> Headline:
    """It gives the all-clear only if every group is like the rest."""
    higher, lower = review.having("higher"), review.having("lower")
    unknown, unjudged = review.having("not yet known"), review.having("not judged")
    if len(review.having("like the rest")) == len(review.groups):
        return Headline(f"Every {_noun(review)} is like the rest.", "good")
    sentences = [
        f"{_listed(groups, review)} {'has' if len(groups) == 1 else 'have'} a {way} rate than the rest."
        for way, groups in (("higher", higher), ("lower", lower))
        if groups
    ]
    if unknown:
        differ = "differs" if len(unknown) == 1 else "differ"
        sentences.append(f"It is not yet known whether {_listed(unknown, review)} {differ}.")
    if unjudged:
        sentences.append(f"Not judged: {_listed(unjudged, review)}.")
    more = ""
    if review.spans and review.by.lower() != "year" and 2 * len(unknown + unjudged) > len(review.groups):
        more = (
            f"One {_noun(review)} has too few readmissions to show even a lasting change. Try a longer period in --by."
        )
    return Headline(" ".join(sentences), "bad" if higher else "unknown" if unknown or unjudged else "good", more)


def answers(review: RatesReview) -> list[Statement]:
    """A sentence for each group that differs, and one for each other verdict."""
    differing = [*review.having("higher"), *review.having("lower")]
    statements = [Statement(TONES[group.verdict], _difference(group)) for group in differing]
    meanings: dict[GroupVerdict, str] = {
        "not yet known": "The records show neither a difference that matters, nor that there is none.",
        "not judged": "There are too few patients to show or to judge, or nobody is left to compare with.",
        "like the rest": "A large difference is ruled out.",
    }
    for verdict, meaning in meanings.items():
        if groups := review.having(verdict):
            names = words.joined([group.name for group in groups], "and")
            if len(names) > LONGEST_LIST and len(groups) > MOST_IN_HEADLINE:
                names = f"{_listed(groups, review)}, which rates.csv names"
            text = f"{verdict.capitalize()}: {names}. {meaning}"
            statements.append(Statement(TONES[verdict], text))
    return statements


def _difference(group: Group) -> str:
    if group.readmissions is None:
        few = "came back" if group.verdict == "lower" else "did not come back"
        why = f"Under {SMALLEST_GROUP} patients {few}, so its rate is withheld."
        return f"{group.name}: {group.verdict} than the rest. {why}"
    if math.isnan(group.ratio.value):
        return f"{group.name}: {group.verdict} than the rest, whose rate is withheld."
    return (
        f"{group.name}: {words.fixed(group.ratio.value, 2)} times the rate of the rest "
        f"({words.interval(group.ratio, 2)}), for the same kind of patients. Of {group.discharges:,} discharges, "
        f"{group.readmissions:,} came back ({words.percent(group.observed_rate)})."
    )


def _listed(groups: list[Group], review: RatesReview) -> str:
    if len(groups) > MOST_IN_HEADLINE:
        return f"{len(groups):,} {_noun(review)}s"
    return words.joined([group.name for group in groups], "and")


def _noun(review: RatesReview) -> str:
    return review.by.lower() if review.spans else "group"
