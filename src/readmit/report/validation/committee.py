"""The two tables of the report's first pages, which the appendix also gives at length."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

from readmit.evaluation.assessment import Assessment, Judged, Standing
from readmit.evaluation.review import Review
from readmit.evaluation.subgroups import Share, Subgroup
from readmit.report import words
from readmit.report.cells import Cell, Table
from readmit.report.validation.terms import Terms

LINES, LINES_A_COMPARISON, LETTERS_A_LINE = 19, 3, 28
"""So many lines of groups and comparisons leave the committee's part within two printed pages."""
STANDINGS: dict[Standing, str] = {
    "better": "ours is better",
    "worse": "ours is worse",
    "the same": "about the same",
    "unknown": "no verdict",
}


def committee_tables(review: Review, found: Assessment, terms: Terms) -> dict[str, Table]:
    tables = {
        "compare": _comparisons(found.standings, terms),
        "simple-scores": _comparisons(found.simple_standings, terms),
        "fairness": _fairness(review.subgroups, terms),
    }
    tables = {name: table for name, table in tables.items() if table.rows}
    shown = _groups_that_fit(review.subgroups, LINES - LINES_A_COMPARISON * len(found.standings))
    if len(shown) < len(review.subgroups):
        tables["fairness-in-brief"] = _fairness(shown, terms)
    return tables


def _comparisons(standings: Iterable[Judged], terms: Terms) -> Table:
    rows = []
    for comparison, standing, _ in standings:
        note = STANDINGS[standing] + ("\nits low values mark high risk" if comparison.is_reversed else "")
        rows.append(
            [
                Cell(terms.name_of(comparison), note),
                Cell.of_count(comparison.rows),
                Cell.of(comparison.theirs.auroc),
                Cell.of(comparison.ours.auroc),
                Cell.of(comparison.gain, 3, "+"),
                Cell.of_share(comparison.theirs.found),
                Cell.of_share(comparison.ours.found),
            ]
        )
    header = ["Its AUROC", "Our AUROC", "Difference", "Found by it", "Found by ours"]
    return Table(["Score", terms.rows.capitalize(), *header], rows)


def _groups_that_fit(groups: Sequence[Subgroup], room: int) -> list[Subgroup]:
    """Any that the model fails, then whole columns in their order, for as long as there is room."""
    failed = [[group] for group in groups if group.verdict == "bad"]
    columns = [list(column) for _, column in groupby(groups, key=lambda group: group.column)]
    shown: list[Subgroup] = []
    for wanted in [*failed, *columns]:
        more = [group for group in wanted if group not in shown]
        if sum(math.ceil(len(group.name) / LETTERS_A_LINE) for group in shown + more) <= room:
            shown += more
    return [group for group in groups if group in shown]


def _fairness(groups: Iterable[Subgroup], terms: Terms) -> Table:
    rows = [[Cell(group.name), Cell.of_count(group.check.rows), *map(_share, group.reach)] for group in groups]
    called = "Called" if terms.calls == "calls" else "Flagged"
    header = ["Group", terms.rows.capitalize(), called, f"{terms.events.capitalize()} found", "Precision"]
    return Table(header, rows, is_compact=True)


def _share(share: Share) -> Cell:
    if share.under < 1:
        bound = round(share.under, 2)
        return Cell(f"under {words.percent(bound, 0)}", numbers={"": math.nan, " low": math.nan, " high": bound})
    cell = Cell.of_share(share.estimate)
    if not share.is_rounded:
        return cell
    text, detail = (cell.detail, "") if math.isnan(share.estimate.value) else (f"≈{cell.text}", cell.detail)
    return Cell(text or cell.text, detail, cell.numbers | {" rounded": 1})
