"""The columns of the table of admissions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import polars as pl

from readmit.codes.dispositions import disposition_meaning
from readmit.core.settings import AdmissionsSettings, Study
from readmit.core.values import normalise_name
from readmit.ingest.converters.wide_codes import KINDS
from readmit.ingest.infer.columns import codes, keys, labels
from readmit.ingest.infer.columns.corrections import choose_status, choose_version
from readmit.ingest.infer.columns.people import choose_people
from readmit.ingest.infer.drafts import Draft
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, Evidence, Fit
from readmit.ingest.infer.headers import (
    ADMIT,
    SECONDARY,
    NameMatch,
    has_any,
    mentions,
    name_match,
    names_another_thing,
    says,
)
from readmit.ingest.infer.profiles import ENOUGH_ROWS, Profile, holds_units, is_fixed_for, say_the_same
from readmit.ingest.infer.samples import Sample
from readmit.ingest.names import candidates

LONGEST_USUAL_STAY_DAYS, MOST_DATE_COLUMNS = 60, 30


@dataclass(frozen=True)
class Stays:
    """The admissions as inferred, which the other tables are compared with.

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
    def has_a_row_per_diagnosis(self) -> bool:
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
        """Each patient's `first` encounter, `last` admission, the day they last `left`, and any day they `died` in
        hospital.
        """
        died = pl.col("discharge").filter(pl.col("disposition") == "died").min()
        last = pl.col("admit").filter("is_stay").max()
        left = pl.col("discharge").filter("is_stay").max()
        return self.rows.group_by("patient").agg(first=pl.col("admit").min(), last=last, left=left, died=died)


def infer_admissions(draft: Draft, other_tables: Sequence[Sample], study: Study) -> Stays | None:
    """Choose the columns of the admissions.

    Return None while the patient or the dates are unknown, as all else needs them.
    """
    sample, settings = draft.sample, draft.given
    assert isinstance(settings, AdmissionsSettings)
    admit, discharge = _choose_dates(draft)
    if not (admit and discharge):
        return None
    dates = pl.DataFrame({"admit": admit.days, "discharge": discharge.days})
    patient = draft.choose("patient_id", keys.judge_of_patient_ids(dates, sample, other_tables))
    if not patient:
        return None
    draft.choose(
        "encounter_id", lambda column: keys.as_encounter_id(column, patient, dates, sample, other_tables), ask=False
    )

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
    _choose_codes(draft, settings, other_tables)
    return stays


def likeness_to_stays(sample: Sample) -> tuple[int, ...] | None:
    """Return a key that sorts tables by how like admissions they are, or None for one that cannot be them."""
    usual = candidates("admissions", sample.columns)

    def has_a_column_named(name: str) -> bool:
        return bool(usual[name]) or any(says(column.header, name) for column in sample.dates)

    named_dates = has_a_column_named("admit") + has_a_column_named("discharge")
    if not (named_dates == 2 or date_pairs(sample) or (usual["admit"] and usual["patient_id"])):
        return None
    if named_dates < 2 and not usual["admit"] and any(map(holds_units, sample.columns.values())):
        return None  # Results have two dates too.
    is_another_kind = mentions(sample.title, "ed_visits", "drugs", "results", "diagnoses", "procedures", "corrections")
    points = named_dates + mentions(sample.title, "stays") - is_another_kind - names_another_thing(sample.title)
    meaning = disposition_meaning([])
    if not is_another_kind and any({"home", "died"} <= each.in_words(meaning) for each in sample.columns.values()):
        points += 2  # A table of moves between wards has no such dispositions.
    has_patients = bool(usual["patient_id"]) or any(says(header, "patient_id") for header in sample.columns)
    return points, has_patients, len(sample.columns), sample.rows


def date_pairs(sample: Sample) -> list[tuple[Profile, Profile]]:
    """Return the pairs that could be an admission and its discharge: one nearly always there, the other soon after."""
    rows_with_both = {}
    for first, second in permutations(sample.dates[:MOST_DATE_COLUMNS], 2):
        nights = (second.days - first.days).dt.total_days().drop_nulls()
        is_in_order = (nights >= 0).sum() >= 0.95 * nights.len() and (nights > 0).any()
        is_short = (nights <= LONGEST_USUAL_STAY_DAYS).sum() >= 0.9 * nights.len()
        if is_in_order and is_short and first.days.count() >= 0.9 * sample.rows:
            rows_with_both[first, second] = nights.len()
    enough = min(0.5 * max(rows_with_both.values(), default=0), ENOUGH_ROWS)
    return [pair for pair, rows in rows_with_both.items() if rows >= enough]


def _choose_dates(draft: Draft) -> tuple[Profile | None, Profile | None]:
    """Choose the admission and the discharge. A pair is plain if neither of its headers names something else."""
    pairs = date_pairs(draft.sample)
    plain_pairs = [pair for pair in pairs if not any(names_another_thing(column.header) for column in pair)]

    def judged(column: Profile, fitting: list[Profile], plain: list[Profile], position: str) -> Evidence:
        if not column.is_date:
            return CONTRADICTED
        if column not in fitting:
            return ALLOWED
        is_the_only = column in plain and all(say_the_same(column, other) for other in plain)
        fit = Fit.PROVE if is_the_only and draft.sample.rows >= ENOUGH_ROWS else Fit.SUGGEST
        return Evidence(fit, f"it is the {position} of two dates that are days apart")

    def as_admit(column: Profile) -> Evidence:
        return judged(column, [first for first, _ in pairs], [first for first, _ in plain_pairs], "first")

    admit = draft.choose("admit", as_admit, *_names_for(draft, "admit", "start"))

    def after_admit(some: list[tuple[Profile, Profile]]) -> list[Profile]:
        return [second for first, second in some if admit is None or first is admit]

    def as_discharge(column: Profile) -> Evidence:
        return judged(column, after_admit(pairs), after_admit(plain_pairs), "second")

    return admit, draft.choose("discharge", as_discharge, *_names_for(draft, "discharge", "end"))


def _names_for(draft: Draft, thing: str, vaguer: str) -> tuple[str, ...]:
    """Return what the header may say.

    A `vaguer` word such as "start" serves only if no date's header has the `thing`.
    """
    return (thing,) if any(mentions(column.header, thing) for column in draft.sample.dates) else (thing, vaguer)


def _as_site(column: Profile) -> Evidence:
    if column.is_date or mentions(column.header, "death_date") or column.distinct > max(ENOUGH_ROWS, column.filled / 2):
        return CONTRADICTED
    return ALLOWED._replace(weight=any(character.isalpha() for character in column.levels[0]))


def _choose_codes(draft: Draft, settings: AdmissionsSettings, other_tables: Sequence[Sample]) -> None:
    found = _columns_of_codes(draft, settings)
    if principal := _choose_principal(draft, found, other_tables):
        found = found._replace(diagnoses=[each for each in found.diagnoses if each is not principal])
        draft.choose("diagnosis_system", lambda column: ALLOWED, ask=False)
    codes.record_codes(draft, found._replace(doubtful=[each for each in found.doubtful if each is not principal]))
    if not found.doubtful:
        draft.found |= {kind: [column.header for column in getattr(found, kind)] for kind in KINDS}
    are_all_secondary = found.diagnoses and not codes.is_the_first(found.diagnoses[0], found.diagnoses)
    if are_all_secondary and "diagnosis" not in draft.columns:
        draft.found["columns"] = {"diagnosis": ""}


def _columns_of_codes(draft: Draft, settings: AdmissionsSettings) -> codes.FoundCodes:
    """Return the columns that the settings list, and for any other kind those that are found or answered."""
    given = {}
    for kind in KINDS:
        if (headers := getattr(settings, kind)) is not None:
            given[kind] = [draft.named(header, f"Correct admissions.{kind}.") for header in headers]
    taken = {*draft.reserved, *(normalise_name(each.header) for some in given.values() for each in some)}
    found = codes.code_columns([each for each in draft.unassigned if normalise_name(each.header) not in taken])
    for column in [each for each in found.doubtful if each.header in draft.codes_in]:
        found.doubtful.remove(column)
        if (answer := draft.codes_in[column.header]) in KINDS:
            getattr(found, answer).append(column)
    return found._replace(**given, doubtful=[]) if given else found


def _choose_principal(draft: Draft, found: codes.FoundCodes, other_tables: Sequence[Sample]) -> Profile | None:
    """Choose the principal diagnosis. Where it is the first of several such as DX1 to DX25, it stays among those."""
    possible = [each for each in found.diagnoses if not has_any(each.header, SECONDARY | ADMIT) and each.filled]
    is_numbered = len(possible) > 1 and codes.is_the_first(possible[0], possible)
    is_numbered |= len(possible) == 1 and codes.number_in(possible[0]) > 0 and not codes.is_principal(possible[0])
    if len(possible) > 1 and not mentions(possible[0].header, "diagnoses") and codes.holds_many_symptoms(possible[0]):
        is_numbered = False
    usual = candidates("admissions", draft.sample.columns)["diagnosis"]

    def judged(column: Profile) -> Evidence:
        if column not in possible:
            is_words = not possible and name_match(column.header, "diagnoses") >= NameMatch.SAYS
            is_principal = codes.is_principal(column) or not has_any(column.header, SECONDARY | ADMIT)
            return ALLOWED if is_words and is_principal and column.header in usual else CONTRADICTED
        is_unnamed = not mentions(column.header, "diagnoses") and column.header not in usual
        if is_unnamed and any(map(has_diagnoses_by_encounter, other_tables)):  # It may be the reason for the admission.
            return Evidence(Fit.SUGGEST, "it holds diagnoses, as another table does", doubted=True)
        if codes.is_principal(column) or (len(possible) == 1 and not is_numbered):
            return Evidence(Fit.PROVE, codes.as_diagnoses(column).reason or "it holds codes")
        return CONTRADICTED if is_numbered else Evidence(Fit.SUGGEST, codes.as_diagnoses(column).reason)

    def has_diagnoses_by_encounter(sample: Sample) -> bool:
        encounter = draft.columns.get("encounter_id")
        is_linked = bool(encounter and keys.reference_to(encounter, sample, draft.sample))
        return is_linked and any(codes.as_diagnoses(each).fit == Fit.PROVE for each in sample.columns.values())

    return draft.choose("diagnosis", judged)
