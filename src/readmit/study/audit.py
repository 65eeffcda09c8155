"""Finding columns that carry the answer, before anything is trained on them.

Strength is no evidence: an honest column can rank patients as well as a leak does. Structure is.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from readmit.arrays import CENSORED, DIED, READMITTED, Array, Outcome
from readmit.errors import InputError
from readmit.features.clinical import DAYS_FROM_DISCHARGE
from readmit.features.weather import weather_columns
from readmit.records import key
from readmit.settings import TableSettings
from readmit.study.dataset import Dataset

CHANCE = 1e-9
MOST_LEVELS = 30


class Finding(NamedTuple):
    column: str
    evidence: str


class Target(NamedTuple):
    """An outcome that part of a column might hold alone. A `quiet` one is the absence of something rare."""

    words: str
    rows: Array
    quiet: bool = False


def audit(data: Dataset) -> list[Finding]:
    """Stop at any finding that the user has not ruled on. Returns those on columns listed under `features.keep`."""
    if not data.from_records:
        check_event_flag(data.outcome, data.study.table)
    targets = list(_targets(data.outcome, data.study.run.horizon))
    findings = []
    columns = data.X.table.columns
    # A standard name is no guarantee. Disposition and diagnosis are spared: hospice does foretell death.
    for name in dict.fromkeys(
        [*data.own, *(n for n in ("planned", "emergency", "site") if n in columns), *weather_columns(columns)]
    ):
        column = data.X.table[name]
        evidence = _after_discharge(column) or _follows_time(column, data.outcome) or _one_outcome(column, targets)
        if evidence:
            findings.append(Finding(name, evidence))
    kept = {key(name) for name in data.study.features.keep}
    if open_findings := [finding for finding in findings if key(finding.column) not in kept]:
        lines = "".join(f"\n  '{column}': {evidence}." for column, evidence in open_findings)
        names = ",".join([*data.study.features.ignore, *(finding.column for finding in open_findings)])
        raise InputError(
            f"These columns seem to give the outcome away:{lines}\nList each under features.ignore, as in "
            f'--set "features.ignore={names}", or under features.keep if it really is known when the forecast is made.'
        )
    return findings


def check_event_flag(outcome: Outcome, settings: TableSettings) -> None:
    """An inverted flag cannot be proved from its values, so these signs ask the user to say which way it runs."""
    if settings.event_marks:
        return
    ended = outcome.event != CENSORED
    later = 0.0
    if 0 < ended.sum() < len(ended):
        later = (stats.rankdata(outcome.time)[ended].mean() - (ended.sum() + 1) / 2) / (~ended).sum()
    if re.search(r"cens|alive|surviv(ed|or)|eventfree|^no(t)?(event|readm)", key(settings.event)):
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


def _targets(outcome: Outcome, horizon: float) -> Iterator[Target]:
    time, event = outcome
    back = event == READMITTED
    for day in sorted({horizon, 7, 14, 30, 60, 90, 180, 365}):
        yield Target(f"the event by time {day:g}", back & (time <= day))
    yield Target("the event", back)
    yield Target("a competing death", event == DIED)
    yield Target("an event or a death", event != CENSORED)
    yield Target("no event", ~back)
    yield Target("no event and no death", event == CENSORED)
    yield Target(f"no event by time {horizon:g}", ~back | (time > horizon), quiet=True)
    yield Target("no competing death", event != DIED, quiet=True)


def _after_discharge(days: pl.Series) -> str | None:
    share = (days > 0).sum() / days.count() if days.dtype == DAYS_FROM_DISCHARGE else 0
    return f"{share:.0%} of its dates are after the discharge" if share > 0.01 else None


def _follows_time(column: pl.Series, outcome: Outcome) -> str | None:
    if not column.dtype.is_numeric():
        return None
    rows = pl.DataFrame({"value": column.cast(float), "time": outcome.time, "event": outcome.event}).drop_nulls()
    # Distinct pairs, so that one common value of each cannot make a match.
    pairs = rows["value", "time"].unique()
    equal = int(((pairs["value"] - pairs["time"]).abs() < 1e-6).sum())
    if equal >= 10 and equal >= pairs.height / 4:
        return (
            f"it equals the time in {((rows['value'] - rows['time']).abs() < 1e-6).sum() / rows.height:.0%} of its rows"
        )
    for words, event in (("with the event", READMITTED), ("that are censored", CENSORED)):
        value, time = rows.filter(event=event)["value", "time"].unique()
        if value.len() >= 30 and min(value.n_unique(), time.n_unique()) >= 10:
            agreement = np.corrcoef(value.rank(), time.rank())[0, 1]
            if agreement > 0.98:
                return f"it rises in step with the time in rows {words} (rank correlation {agreement:.2f})"
    return None


def _one_outcome(column: pl.Series, targets: list[Target]) -> str | None:
    blank = column.is_null().to_numpy()
    parts = {"where it is filled in": ~blank, "where it is blank": blank}
    for level, count in (
        column.drop_nulls()
        .rename("level")
        .value_counts()
        .sort("count", "level", descending=True)
        .head(MOST_LEVELS)
        .rows()
    ):
        if count >= 5:
            spelt = f"{level:g}" if isinstance(level, float) else level
            parts[f"where it is {spelt}"] = column.eq_missing(level).to_numpy()
            parts[f"where it is not {spelt}"] = ~parts[f"where it is {spelt}"]
    for words, part in parts.items():
        for target in targets:
            if evidence := _held(words, part, target, level=True):
                return evidence
    if column.dtype.is_numeric():
        values = column.cast(float).to_numpy()
        for target in targets:
            for words, rising in (("at its low end", -values), ("at its high end", values)):
                if not target.quiet and (evidence := _pure_end(words, rising, target)):
                    return evidence
    return None


def _pure_end(words: str, values: Array, target: Target) -> str | None:
    """A strong honest column has a pure end too, but fades into it. So it must stand out from the rows beside it."""
    known = ~np.isnan(values)
    end = values > values[known & ~target.rows].max(initial=-np.inf)
    if not (evidence := _held(words, end, target, level=False)) or not (below := values[known & ~end]).size:
        return None
    size = np.count_nonzero(end)
    near = values >= np.sort(below)[-min(2 * size, below.size)]
    return evidence if stats.hypergeom.sf(size - 1, near.sum(), (near & target.rows).sum(), size) <= CHANCE else None


def _held(words: str, part: Array, target: Target, level: bool) -> str | None:
    """Evidence, if these rows hold one outcome only and cover a fifth of it, far beyond chance."""
    rows, size, total = len(part), np.count_nonzero(part), np.count_nonzero(target.rows)
    inside = np.count_nonzero(part & target.rows)
    if not inside or total == rows:
        return None
    # A hospital's own flag counts returns a little differently from the cohort, so it may be slightly impure.
    purity = 0.85 if level and total < rows / 4 and "death" not in target.words else 1
    # A small group that is nothing but events is telling. An honest low-risk group can well be free of a rare one.
    cover = 0.7 if target.quiet else 0.05 if level and inside == size and not target.words.startswith("no") else 0.2
    one_sided = inside >= purity * size and inside >= cover * total
    # Or it may err a little both ways, and still be the outcome over again.
    mirror = level and "death" not in target.words and inside / total - (size - inside) / (rows - total) >= 0.85
    if not (one_sided or mirror) or stats.hypergeom.sf(inside - 1, rows, total, size) > CHANCE:
        return None
    return (
        f"{words}, {inside / size:.0%} of rows have {target.words}, against {(total - inside) / (rows - size):.0%} "
        f"elsewhere, and they are {inside / total:.0%} of all such rows"
    )
