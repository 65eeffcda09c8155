"""The page of `readmit check`. Its bars are plain elements, which are quick to write and fit any width."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

from readmit.core.errors import listed
from readmit.evaluation.check.months import DEATHS
from readmit.evaluation.check.review import Check
from readmit.report.templating import templates

USUAL_RATES = (0.03, 0.35)
"""Of readmission within 30 days."""
MANY_SET_ASIDE, LONGEST_VALUE = 0.02, 48


class Account(NamedTuple):
    """A file's rows. `read` is None if it was not read."""

    file: str
    read: int | None
    used: int | None
    unused: dict[str, int]


def write_check(check: Check, path: Path) -> None:
    accounts = list(_accounts(check))
    page = templates.get_template("check.html").render(
        check=check, accounts=accounts, cautions=list(_cautions(check, accounts)), figure=_figure, cut=_cut
    )
    path.touch(mode=0o600)
    path.write_text(page, encoding="utf-8", errors="replace")


def _accounts(check: Check) -> Iterator[Account]:
    for rows in check.log.accounts().partition_by("file"):
        fates = dict(rows["fate", "rows"].rows())
        fates.pop("not read", None)
        yield Account(rows["file"][0], fates.pop("read", None), fates.pop("used", None), fates)


def _cautions(check: Check, accounts: list[Account]) -> Iterator[str]:
    """What may be right, but is often a sign of a misreading."""
    lowest, highest = USUAL_RATES
    is_comparable = not check.is_one_table and check.study.run.horizon == 30
    if is_comparable and check.rate is not None and not lowest <= check.rate <= highest:
        yield f"The readmission rate is outside the usual {lowest:.0%} to {highest:.0%}."
    for account in accounts:
        set_aside = sum(rows for fate, rows in account.unused.items() if fate.startswith("set aside"))
        if account.read and set_aside > MANY_SET_ASIDE * account.read:
            yield f"{set_aside / account.read:.0%} of the rows of {account.file} were set aside."
    if check.periods and not any(volume.name == DEATHS for volume in check.periods.volumes):
        yield "There are no dates of death, so a patient who dies at home passes for one who stayed well."
    if unread := [account.file for account in accounts if account.read is None]:
        yield f"Not read: {listed(unread)}."


def _figure(value: float | date) -> str:
    if isinstance(value, date):
        return str(value)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_VALUE else text[: LONGEST_VALUE - 1] + "…"
