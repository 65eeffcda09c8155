"""Results as pages. Everything shown here was computed in `study`."""

from pathlib import Path

from matplotlib.figure import Figure

from readmit.report import charts
from readmit.report.page import write_page
from readmit.study.evidence import Evidence


def write_report(evidence: Evidence, folder: Path) -> None:
    write_page(folder, "report.html", {}, _figures(evidence), e=evidence, data=evidence.data)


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
