"""Finding columns, tests and codes that carry the answer.

Strength is no evidence: an honest column can rank patients as well as a leak does. Structure is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from readmit.core import privacy
from readmit.core.arrays import CENSORED, DIED, READMITTED, Array, Outcome, evenly_spaced
from readmit.core.settings import Study
from readmit.features.encoding.documents import Vocabulary
from readmit.features.encoding.history import DAYS_SINCE, IN_STAY, CodeCounts
from readmit.features.ignored_codes import EVERY_CODE, spelling
from readmit.features.inputs import Inputs
from readmit.features.spec import Feature
from readmit.features.timeline import STAY_MARKERS

CHANCE, CHANCE_AMONG_PEERS = 1e-9, 1e-3
MOST_LEVELS, MOST_TOKENS = 30, 1000
SAMPLE_ROWS, SAMPLE_ROWS_A_PATIENT = 20_000, 5
# A standard name is no guarantee. Disposition and diagnosis are spared: hospice does foretell death.
AUDITED_BLOCKS, AUDITED_COLUMNS = ("own", "weather"), ("planned", "emergency", "site")
FORETELLS_DEATH = re.compile(r"(?i)icd10:Z(51|66)|icd9:V(49|66)|palliat|hospice")
"""Palliative care, and an order not to resuscitate."""


class Finding(NamedTuple):
    """`column` is the name by which the settings know a column, a test or a code."""

    column: str
    evidence: str


@dataclass(frozen=True)
class Target:
    """An outcome that a leak might give away, and the `rows` that have it.

    Attributes:
        has_earlier_stay: Which rows follow an earlier stay. That is known at any discharge, so it can be no leak.
        is_absence: Whether it is that something did not happen.
        is_usual: Whether it is the absence of something rare, as in all of an honest low-risk group.
        is_exact: Whether every source counts it alike, as with death. Returns are counted in slightly different ways.
    """

    words: str
    rows: Array
    has_earlier_stay: Array
    is_absence: bool = False
    is_usual: bool = False
    is_exact: bool = False

    def is_explained_by_earlier_stays(self, part: Array) -> bool:
        """Whether the part says no more than that there was an earlier stay, as a change since an earlier result does.

        It then stands out neither among first stays nor among later ones.
        """
        peers = (self.has_earlier_stay, ~self.has_earlier_stay)
        return all(Overlap.of(part[rows], self.rows[rows]).chance > CHANCE_AMONG_PEERS for rows in peers)


class Overlap(NamedTuple):
    """Numbers of rows: all, those in a part of a column, those with a target, and those with both."""

    rows: int
    part: int
    target: int
    both: int

    @classmethod
    def of(cls, part: Array, target: Array) -> "Overlap":
        return cls(len(part), *(int(np.count_nonzero(each)) for each in (part, target, part & target)))

    @property
    def purity(self) -> float:
        """The share of the part that has the target."""
        return self.both / self.part

    @property
    def cover(self) -> float:
        """The share of the target that is in the part."""
        return self.both / self.target

    @property
    def chance(self) -> float:
        """The probability of so great an overlap, if the part had nothing to do with the target."""
        return float(stats.hypergeom.sf(self.both - 1, self.rows, self.target, self.part)) if self.both else 1.0

    @property
    def beyond_chance(self) -> bool:
        return self.chance <= CHANCE

    def evidence(self, part: str, target: str) -> str:
        elsewhere = (self.target - self.both) / (self.rows - self.part)
        return (
            f"{part}, {self.purity:.0%} of rows have {target}, against {elsewhere:.0%} elsewhere, and they are "
            f"{self.cover:.0%} of all such rows"
        )


def findings_in(inputs: Inputs, outcome: Outcome, horizon: float) -> list[Finding]:
    """The leaks among the table's columns, which include those of laboratory tests."""
    if not inputs.table.width:
        return []
    rows = _first_rows(inputs.patient)
    findings = list(_in_columns(inputs[rows], outcome.take(rows), horizon))
    if inputs.measurement_columns:
        sample = _sample(inputs.patient)
        findings += _in_tests(inputs[sample], outcome.take(sample), horizon)
    return findings


def findings_in_codes(inputs: Inputs, outcome: Outcome, horizon: float) -> list[Finding]:
    """The leaks among the tokens that models see. A whole system is named only if none of its tokens is."""
    if inputs.timeline is None:
        return []
    sample = _sample(inputs.patient)
    inputs = inputs[sample]
    targets = _possible_targets(inputs, outcome.take(sample), horizon)
    without_deaths = [target for target in targets if not target.is_exact]
    found: dict[str, str] = {}
    for name, words, part in _parts_by_code(inputs):
        system, code = name.split(":", 1)
        is_explained = name in found or (code == EVERY_CODE and any(each.startswith(f"{system}:") for each in found))
        if is_explained or name.startswith(STAY_MARKERS) or not privacy.is_group(inputs.patient[part]):
            continue
        if evidence := _level_evidence(words, part, without_deaths if FORETELLS_DEATH.search(name) else targets):
            found[name] = evidence
    return [Finding(name.replace(",", ""), evidence) for name, evidence in found.items()]


def not_ruled_on(findings: list[Finding], study: Study) -> list[Finding]:
    """The findings that `features.keep` does not list. It may leave out a code's system, or a test's "lab_"."""
    kept = set(map(spelling, study.features.keep))

    def is_kept(name: str) -> bool:
        return not kept.isdisjoint(map(spelling, (name, name.partition(":")[2], name.removeprefix("lab_"))))

    return [finding for finding in findings if not is_kept(finding.column)]


def _sample(patient: Array) -> Array:
    """The rows on which tests and codes are judged, since those are many."""
    rows = _first_rows(patient)
    return rows[evenly_spaced(len(rows), SAMPLE_ROWS)]


def _first_rows(patient: Array) -> Array:
    """Each patient's first few rows. One who returns every month would otherwise incriminate their ward and drugs."""
    earlier_rows = pl.DataFrame({"patient": patient}).select(pl.int_range(pl.len()).over("patient")).to_series()
    return np.flatnonzero(earlier_rows < SAMPLE_ROWS_A_PATIENT)


def _in_columns(inputs: Inputs, outcome: Outcome, horizon: float) -> Iterator[Finding]:
    targets = _possible_targets(inputs, outcome, horizon)
    for feature in inputs.features:
        is_audited = feature.block in AUDITED_BLOCKS or feature.name in AUDITED_COLUMNS
        if is_audited and (evidence := _evidence(feature, inputs, outcome, targets)):
            yield Finding(feature.name, evidence)


def _in_tests(inputs: Inputs, outcome: Outcome, horizon: float) -> Iterator[Finding]:
    """A test is named once, for the first of its features that gives the outcome away."""
    targets = _possible_targets(inputs, outcome, horizon)
    for test in inputs.spec.definitions.tests:
        for feature in (inputs.spec[name] for name in test.columns if name in inputs.table):
            if evidence := _evidence(feature, inputs, outcome, targets):
                yield Finding(test.name, evidence if feature.name == test.name else f"in {feature.name}, {evidence}")
                break


def _parts_by_code(inputs: Inputs) -> Iterator[tuple[str, str, Array]]:
    """The rows that have each common token, from the narrowest window to the widest; then those with each system."""
    timeline = inputs.coded
    tokens = Vocabulary.fit(timeline, min_count=1, most=MOST_TOKENS)
    systems = sorted({name.partition(":")[0] for name in timeline.names})
    by_token, by_system = CodeCounts(tokens, systems).tally(timeline)
    nights = timeline.windows.discharge - timeline.windows.admit
    for token, days_since in zip(tokens.code_tokens, by_token[:, :, DAYS_SINCE].T.copy(), strict=True):
        yield token, "where it is dated on the day of the discharge", days_since == 0
        yield token, "where it is dated in the stay", days_since <= nights
        yield token, "where the patient has had it", days_since >= 0
    for system, in_stay in zip(systems, by_system[:, :, IN_STAY].T, strict=True):
        yield f"{system}:{EVERY_CODE}", "where the stay has any code of this system", in_stay > 0


def _possible_targets(inputs: Inputs, outcome: Outcome, horizon: float) -> list[Target]:
    has_earlier_stay = inputs.timeline.has_earlier_stay() if inputs.timeline else np.zeros(len(inputs), bool)
    targets = _targets(outcome, horizon, has_earlier_stay)
    return [target for target in targets if target.rows.any() and not target.rows.all()]


def _targets(outcome: Outcome, horizon: float, has_earlier_stay: Array) -> Iterator[Target]:
    target = partial(Target, has_earlier_stay=has_earlier_stay)
    time, event = outcome
    back = event == READMITTED
    for day in sorted({horizon, 7, 14, 30, 60, 90, 180, 365}):
        yield target(f"the event by time {day:g}", back & (time <= day))
    yield target("the event", back)
    yield target("a competing death", event == DIED, is_exact=True)
    yield target("an event or a death", event != CENSORED, is_exact=True)
    yield target("no event", ~back, is_absence=True)
    yield target("no event and no death", event == CENSORED, is_absence=True, is_exact=True)
    yield target(f"no event by time {horizon:g}", ~back | (time > horizon), is_absence=True, is_usual=True)
    yield target("no competing death", event != DIED, is_absence=True, is_usual=True, is_exact=True)


def _evidence(feature: Feature, inputs: Inputs, outcome: Outcome, targets: list[Target]) -> str | None:
    column = inputs.table[feature.name]
    if feature.kind == "date" and (share := (column > 0).sum() / column.count()) > 0.01:
        return f"{share:.0%} of its dates are after the discharge"
    if column.dtype.is_numeric() and (evidence := _follows_time(column, outcome)):
        return evidence
    for words, part in _parts(column, inputs.patient):
        if evidence := _level_evidence(words, part, targets):
            return evidence
    return _pure_end(column.cast(float).to_numpy(), targets) if column.dtype.is_numeric() else None


def _level_evidence(words: str, part: Array, targets: list[Target]) -> str | None:
    for target in targets:
        overlap = Overlap.of(part, target.rows)
        if overlap.both and _level_gives_away(overlap, target) and not target.is_explained_by_earlier_stays(part):
            return overlap.evidence(words, target.words)
    return None


def _follows_time(column: pl.Series, outcome: Outcome) -> str | None:
    """The evidence, if the column is the time to the event or rises in step with it."""
    rows = pl.DataFrame({"value": column.cast(float), "time": outcome.time, "event": outcome.event}).drop_nulls()
    is_the_time = (pl.col("value") - pl.col("time")).abs() < 1e-6
    pairs = rows["value", "time"].unique()  # Distinct, so that one common value of each cannot make a match.
    if pairs.filter(is_the_time).height >= max(10, pairs.height / 4):
        return f"it equals the time in {rows.filter(is_the_time).height / rows.height:.0%} of its rows"
    for words, event in (("with the event", READMITTED), ("that are censored", CENSORED)):
        value, time = rows.filter(event=event)["value", "time"].unique()
        if value.len() >= 30 and min(value.n_unique(), time.n_unique()) >= 10:
            agreement = np.corrcoef(value.rank(), time.rank())[0, 1]
            if agreement > 0.98:
                return f"it rises in step with the time in rows {words} (rank correlation {agreement:.2f})"
    return None


def _parts(column: pl.Series, patient: Array) -> Iterator[tuple[str, Array]]:
    """The rows that are blank or not, and those that have each common value or not, with words for each part.

    A report may quote the words, so a value that few patients have goes unnamed.
    """
    blank = column.is_null().to_numpy()
    yield "where it is filled in", ~blank
    yield "where it is blank", blank
    counts = column.drop_nulls().rename("level").value_counts().sort("count", "level", descending=True)
    for level in counts.filter(pl.col("count") >= 5)["level"].head(MOST_LEVELS):
        rows = column.eq_missing(level).to_numpy()
        spelt = f"{level:g}" if isinstance(level, float) else level
        name = spelt if privacy.is_group(patient[rows]) else "one rare value"
        yield f"where it is {name}", rows
        yield f"where it is not {name}", ~rows


def _level_gives_away(overlap: Overlap, target: Target) -> bool:
    """Whether a level holds one outcome only and much of it, or is the outcome over again with a few errors."""
    is_rare = overlap.target < overlap.rows / 4
    least_purity = 0.85 if is_rare and not target.is_exact else 1
    if target.is_usual:
        least_cover = 0.7
    elif overlap.purity == 1 and not target.is_absence:  # Even a small group is telling if it is nothing but events.
        least_cover = 0.05
    else:
        least_cover = 0.2
    one_outcome = overlap.purity >= least_purity and overlap.cover >= least_cover
    share_of_other_rows = (overlap.part - overlap.both) / (overlap.rows - overlap.target)
    nearly_pure = not target.is_exact or (is_rare and overlap.purity >= 0.9)
    the_outcome_again = nearly_pure and overlap.cover - share_of_other_rows >= 0.85
    return (one_outcome or the_outcome_again) and overlap.beyond_chance


def _pure_end(values: Array, targets: list[Target]) -> str | None:
    """The evidence, if the column's highest or lowest values all have one outcome.

    A strong honest column has such an end too, but fades into it. So the end must stand out from the rows beside it.
    """
    known = ~np.isnan(values)
    for target in (target for target in targets if not target.is_usual):
        for words, rising in (("at its low end", -values), ("at its high end", values)):
            end = rising > rising[known & ~target.rows].max(initial=-np.inf)
            overlap = Overlap.of(end, target.rows)
            below = rising[known & ~end]
            if overlap.cover < 0.2 or not below.size or not overlap.beyond_chance:
                continue
            if target.is_explained_by_earlier_stays(end):
                continue
            near = rising >= np.sort(below)[-min(2 * overlap.part, below.size)]
            if Overlap.of(end[near], target.rows[near]).beyond_chance:
                return overlap.evidence(words, target.words)
    return None
