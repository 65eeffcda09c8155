"""Results as pages. Everything shown here was computed in `study`."""

from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from readmit.report import charts, words
from readmit.study.evidence import SMALLEST_COUNT, Evidence

templates = Environment(
    loader=PackageLoader("readmit.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {
    "count": words.count,
    "percent": words.percent,
    "fixed": words.fixed,
    "interval": words.interval,
    "model": words.model,
}
templates.globals |= {"version": version("readmit"), "smallest": SMALLEST_COUNT}


def write_report(evidence: Evidence, folder: Path) -> None:
    figures = {name: Markup(charts.svg(figure)) for name, figure in _figures(evidence).items()}
    page = templates.get_template("report.html").render(e=evidence, data=evidence.data, figures=figures)
    (folder / "report.html").write_text(page, encoding="utf-8")


def _figures(evidence: Evidence) -> dict[str, Figure]:
    records = evidence.data.from_records
    concordance = {name: scores["concordance"].estimate() for name, scores in evidence.scores.items()}
    figures = {"models": charts.forest(concordance, "Concordance (0.5 is chance)", evidence.chosen)}
    if evidence.calibration:
        figures["calibration"] = charts.calibration(evidence.calibration)
    if evidence.risk_groups:
        labels = ("Days since discharge", "Readmitted") if records else ("Time", "Had the event")
        figures["risk-groups"] = charts.risk_groups(evidence.risk_groups, *labels)
    return figures
