"""The report of a run, or of a validation."""

from pathlib import Path

from readmit.evaluation.review import Review
from readmit.report.answers import answers, recommendation
from readmit.report.figures import figures
from readmit.report.page import write_page
from readmit.report.replacement import replacement
from readmit.report.tables import tables
from readmit.report.words import Terms


def write_report(review: Review, folder: Path) -> None:
    terms = Terms.of(review.about)
    answered = answers(review, terms)
    write_page(
        folder,
        "report.html",
        tables(review, terms),
        figures(review, terms),
        review=review,
        about=review.about,
        evidence=review.evidence,
        terms=terms,
        answers=answered,
        replacement=replacement(review),
        recommendation=recommendation(review, answered),
    )
