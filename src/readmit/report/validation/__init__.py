"""The report of a run, or of a validation."""

from pathlib import Path

from readmit.core.log import log
from readmit.evaluation import margins
from readmit.evaluation.assessment import Assessment
from readmit.evaluation.review import Review
from readmit.report.page import write_page
from readmit.report.validation.answers import answers
from readmit.report.validation.committee import committee_tables
from readmit.report.validation.figures import figures
from readmit.report.validation.instruction import instruction
from readmit.report.validation.tables import margins_table, tables
from readmit.report.validation.terms import Terms


def write_report(review: Review, found: Assessment, folder: Path) -> None:
    """Writes the page with its tables and figures, and gives its instruction on the terminal too."""
    terms = Terms.of(review)
    headline = instruction(review, found, terms)
    write_page(
        folder,
        "report.html",
        committee_tables(review, found, terms) | tables(review, found, terms),
        figures(review, terms),
        review=review,
        about=review.about,
        evidence=review.evidence,
        terms=terms,
        headline=headline,
        margins=margins,
        margins_table=margins_table(),
        answers=answers(review, found, terms),
    )
    log.info("%s", f"{headline.sentence} {headline.more}".strip())
