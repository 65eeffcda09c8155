"""The page of `readmit check`. Its bars are plain elements, which are quick to write and fit any width."""

from datetime import date
from pathlib import Path

from readmit.evaluation.check import Check
from readmit.report.templating import templates

LONGEST_VALUE = 48


def write_check(check: Check, path: Path) -> None:
    page = templates.get_template("check.html").render(
        check=check, accounts=check.accounts(), cautions=list(check.cautions()), figure=_figure, cut=_cut
    )
    path.touch(mode=0o600)
    path.write_text(page, encoding="utf-8", errors="replace")


def _figure(value: float | date) -> str:
    if isinstance(value, date):
        return str(value)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_VALUE else text[: LONGEST_VALUE - 1] + "…"
