"""Results as pages. Everything shown here was computed in `study`."""

from pathlib import Path

from readmit.report.answers import answers
from readmit.report.figures import figures
from readmit.report.page import write_page
from readmit.report.tables import tables
from readmit.report.words import Terms
from readmit.study.review import Review


def write_report(review: Review, folder: Path) -> None:
    data = review.evidence.data
    terms = Terms.of(data.from_records, data.study.run.horizon)
    context = {"review": review, "e": review.evidence, "data": data, "terms": terms, "answers": answers(review, terms)}
    write_page(folder, "report.html", tables(review, terms), figures(review, terms), **context)
