"""The columns of the table of admissions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import polars as pl

from readmit.codes.dispositions import disposition_meaning
from readmit.core.settings import AdmissionsSettings, Study
from readmit.core.values import normalise_name
from readmit.ingest.infer import codes, keys, labels
from readmit.ingest.infer.drafts import Draft
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, Evidence, Fit
from readmit.ingest.infer.headers import ADMIT, SECONDARY, Said, has_any, mentions, names_another_thing, said, says
from readmit.ingest.infer.people import choose_people
from readmit.ingest.infer.profiles import ENOUGH_ROWS, Profile, holds_units, is_fixed_for, say_the_same
from readmit.ingest.infer.samples import Sample
from readmit.ingest.infer.statuses import choose_status
from readmit.ingest.infer.versions import choose_version
from readmit.ingest.names import candidates

LONGEST_USUAL_STAY_DAYS, MOST_DATE_COLUMNS = 60, 30


@dataclass(frozen=True)
class Stays:
    """What the other tables are compared with.

    Attributes:
        rows: Each encounter's `patient`, `admit` and `discharge`, whether it `is_stay`, and its `disposition`.
    """

    draft: Draft
    patient: Profile
    rows: pl.DataFrame

    @property
    def encounter(self) -> Profile | None:
        return self.draft.columns.get("encounter_id")

    @property
    def line_by_line(self) -> bool:
        """Whether each stay has a row for each of its diagnoses, as a join of the two tables has."""
        draft = self.draft
        diagnosis = draft.columns.get("diagnosis")
        if not diagnosis or "version" in draft.columns:
            return False
        diagnoses = [diagnosis, *map(draft.named, draft.found.get("diagnoses", ()))]
        varying = list(filter(self.varies_within_a_stay, diagnoses))
        stays = self._stay.filter(self.rows["is_stay"])
        return stays.n_unique() < 0.8 * stays.len() and varying == [diagnosis]

    def varies_within_a_stay(self, column: Profile) -> bool:
        return not is_fixed_for(column.cells, self._stay)

    @cached_property
    def _stay(self) -> pl.Series:
        return self.rows.select(pl.struct("patient", "admit", "discharge", "is_stay").rank("dense")).to_series()

    @cached_property
    def lives(self) -> pl.DataFrame:
        died = pl.col("discharge").filter(pl.col("disposition") == "died").min()
        last = pl.col("admit").filter("is_stay").max()
        left = pl.col("discharge").filter("is_stay").max()
        return self.rows.group_by("patient").agg(first=pl.col("admit").min(), last=last, left=left, died=died)


def date_pairs(sample: Sample) -> list[tuple[Profile, Profile]]:
    """Those that could be an admission and its discharge: the first nearly always there, the second soon after it."""
    pairs = []
    for first, second in permutations(sample.dates[:MOST_DATE_COLUMNS], 2):
        nights = (second.days - first.days).dt.total_days().drop_nulls()
        is_in_order = (nights >= 0).sum() >= 0.95 * nights.len() and (nights > 0).any()
        is_short = (nights <= LONGEST_USUAL_STAY_DAYS).sum() >= 0.9 * nights.len()
        if is_in_order and is_short and first.days.count() >= 0.9 * sample.rows:
            pairs.append((nights.len(), first, second))
    fullest = max((count for count, _, _ in pairs), default=0)
    return [(first, second) for count, first, second in pairs if count >= min(0.5 * fullest, ENOUGH_ROWS)]


def likeness_to_stays(sample: Sample) -> tuple[int, ...] | None:
    """In an order that `max` can use. None for a table that cannot be the admissions."""
    usual = candidates("admissions", sample.columns)
    named_dates = sum(
        bool(usual[name]) or any(says(column.header, name) for column in sample.dates)
        for name in ("admit", "discharge")
    )
    if not (named_dates == 2 or date_pairs(sample) or (usual["admit"] and usual["patient_id"])):
        return None
    if named_dates < 2 and not usual["admit"] and any(map(holds_units, sample.columns.values())):
        return None  # Results have two dates too.
    is_another = mentions(sample.title, "ed_visits", "drugs", "results", "diagnoses", "procedures")
    is_another |= mentions(sample.title, "corrections")
    by_title = mentions(sample.title, "stays") - is_another - names_another_thing(sample.title)
    has_patients = bool(usual["patient_id"]) or any(says(header, "patient_id") for header in sample.columns)
    meaning = disposition_meaning([])
    has_ends = any({"home", "died"} <= each.in_words(meaning) for each in sample.columns.values())  # Ward moves do not.
    return by_title + named_dates + 2 * (has_ends and not is_another), has_patients, len(sample.columns), sample.rows


def read_stays(draft: Draft, others: Sequence[Sample], study: Study) -> Stays | None:
    """None while the patient or the dates are not known, since all else is judged by them."""
    sample, settings = draft.sample, draft.given
    assert isinstance(settings, AdmissionsSettings)
    admit, discharge = _choose_dates(draft)
    if not (admit and discharge):
        return None
    dates = pl.DataFrame({"admit": admit.days, "discharge": discharge.days})
    patient = draft.choose("patient_id", keys.judge_of_patient_ids(dates, sample, others))
    if not patient:
        return None
    draft.choose("encounter_id", lambda column: keys.as_encounter_id(column, patient, dates, sample, others), ask=False)

    choose_status(draft)
    rows = dates.with_columns(patient=patient.cells)
    rows = rows.with_columns(is_stay=labels.choose_class(draft, settings, rows, study))
    rows = rows.with_columns(disposition=labels.choose_disposition(draft, settings, rows))
    labels.choose_urgency(draft, settings, rows)
    if "status" not in draft.columns and not draft.questions:
        choose_status(draft, also=lambda column: labels.as_never_happening(column, rows))
    choose_version(draft, rows)
    draft.choose("site", _as_site)
    stays = Stays(draft, patient, rows)
    keys.refuse_ids_of_several_sites(draft, patient)
    choose_people(draft, patient, stays.lives)
    _choose_codes(draft, settings, others)
    return stays


def _choose_dates(draft: Draft) -> tuple[Profile | None, Profile | None]:
    pairs = date_pairs(draft.sample)
    usual = [pair for pair in pairs if not any(names_another_thing(column.header) for column in pair)]

    def judged(column: Profile, fitting: list[Profile], of_the_usual: list[Profile], hint: str) -> Evidence:
        if not column.is_date:
            return CONTRADICTED
        if column not in fitting:
            return ALLOWED
        is_the_only = all(say_the_same(column, other) for other in of_the_usual) and column in of_the_usual
        fit = Fit.PROVE if is_the_only and draft.sample.rows >= ENOUGH_ROWS else Fit.SUGGEST
        return Evidence(fit, f"it is the {hint} of two dates that are days apart")

    def as_admit(column: Profile) -> Evidence:
        return judged(column, [first for first, _ in pairs], [first for first, _ in usual], "first")

    def as_discharge(column: Profile) -> Evidence:
        after, usual_after = ([second for first, second in each if admit in (first, None)] for each in (pairs, usual))
        return judged(column, after, usual_after, "second")

    admit = draft.choose("admit", as_admit, *_unless_named(draft, "admit", "start"))
    return admit, draft.choose("discharge", as_discharge, *_unless_named(draft, "discharge", "end"))


def _unless_named(draft: Draft, thing: str, vaguer: str) -> tuple[str, ...]:
    """A start may be an admission's, unless another date is said to be that."""
    return (thing,) if any(mentions(column.header, thing) for column in draft.sample.dates) else (thing, vaguer)


def _as_site(column: Profile) -> Evidence:
    if column.is_date or mentions(column.header, "death_date") or column.distinct > max(ENOUGH_ROWS, column.filled / 2):
        return CONTRADICTED
    return ALLOWED._replace(weight=any(character.isalpha() for character in column.levels[0]))


def _choose_codes(draft: Draft, settings: AdmissionsSettings, others: Sequence[Sample]) -> None:
    given = {kind: getattr(settings, kind) for kind in codes.KINDS}
    listed = {
        kind: [draft.named(header, f"Correct admissions.{kind}.") for header in headers or ()]
        for kind, headers in given.items()
    }
    spoken_for = {*draft.spoken_for, *(normalise_name(each.header) for some in listed.values() for each in some)}
    found = codes.code_columns([each for each in draft.free if normalise_name(each.header) not in spoken_for])
    for column in [each for each in found.doubtful if each.header in draft.codes_in]:
        found.doubtful.remove(column)
        getattr(found, draft.codes_in[column.header], []).append(column)
    found = found._replace(**{kind: listed[kind] for kind in codes.KINDS if given[kind] is not None})
    if any(headers is not None for headers in given.values()):
        found = found._replace(doubtful=[])
    if principal := _choose_principal(draft, found, others):
        found = found._replace(diagnoses=[each for each in found.diagnoses if each is not principal])
        draft.choose("diagnosis_system", lambda column: ALLOWED, ask=False)
    codes.note_codes(draft, found._replace(doubtful=[each for each in found.doubtful if each is not principal]))
    if not found.doubtful:
        draft.found |= {kind: [column.header for column in getattr(found, kind)] for kind in codes.KINDS}
    are_all_secondary = found.diagnoses and not codes.is_the_first(found.diagnoses[0], found.diagnoses)
    if are_all_secondary and "diagnosis" not in draft.columns:
        draft.found["columns"] = {"diagnosis": ""}


def _choose_principal(draft: Draft, found: codes.CodeColumns, others: Sequence[Sample]) -> Profile | None:
    """Where it is the first of several such as DX1 to DX25, it stays among those."""
    possible = [each for each in found.diagnoses if not has_any(each.header, SECONDARY | ADMIT) and each.filled]
    is_numbered = len(possible) > 1 and codes.is_the_first(possible[0], possible)
    is_numbered |= len(possible) == 1 and codes.number_in(possible[0]) > 0 and not codes.is_principal(possible[0])
    if len(possible) > 1 and not mentions(possible[0].header, "diagnoses") and codes.are_symptoms(possible[0]):
        is_numbered = False

    def judged(column: Profile) -> Evidence:
        if column not in possible:
            is_words = not possible and said(column.header, "diagnoses") >= Said.SAYS
            is_principal = codes.is_principal(column) or not has_any(column.header, SECONDARY | ADMIT)
            return ALLOWED if is_words and is_principal and column.header in usual else CONTRADICTED
        is_unnamed = not mentions(column.header, "diagnoses") and column.header not in usual
        if is_unnamed and any(map(has_diagnoses_by_encounter, others)):  # It may be the reason for the admission.
            return Evidence(Fit.SUGGEST, "it holds diagnoses, as another table does", doubted=True)
        if codes.is_principal(column) or (len(possible) == 1 and not is_numbered):
            return Evidence(Fit.PROVE, codes.as_diagnoses(column).words or "it holds codes")
        return CONTRADICTED if is_numbered else Evidence(Fit.SUGGEST, codes.as_diagnoses(column).words)

    def has_diagnoses_by_encounter(sample: Sample) -> bool:
        encounter = draft.columns.get("encounter_id")
        is_linked = bool(encounter and keys.reference_to(encounter, sample, draft.sample))
        return is_linked and any(codes.as_diagnoses(each).fit == Fit.PROVE for each in sample.columns.values())

    usual = candidates("admissions", draft.sample.columns)["diagnosis"]
    return draft.choose("diagnosis", judged)
