"""The inference as a whole: from the tables and the settings so far to the settings that are proved.

The admissions are found and read first, since every other table is judged by its patients and its dates.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import polars as pl

from readmit.core.errors import InputError
from readmit.core.settings import EventsSettings, FileSettings, Study
from readmit.ingest.converters.weather import TO_CELSIUS, UNIT_QUESTION, lacks_a_unit
from readmit.ingest.formats.own_tables import is_own_output
from readmit.ingest.infer import samples
from readmit.ingest.infer.columns import codes
from readmit.ingest.infer.columns.events import infer_events
from readmit.ingest.infer.columns.links import choose_keys
from readmit.ingest.infer.columns.people import choose_people, leave_out_vital_statuses
from readmit.ingest.infer.columns.results import infer_results
from readmit.ingest.infer.columns.stays import Stays, infer_admissions, likeness_to_stays
from readmit.ingest.infer.drafts import Draft
from readmit.ingest.infer.findings import (
    ALLOWED,
    CONTRADICTED,
    SECTIONS,
    Answers,
    Inference,
    Question,
    TableReading,
    answered,
)
from readmit.ingest.infer.inventory import NOT_SAMPLED, Inventory
from readmit.ingest.infer.profiles import Profile
from readmit.ingest.infer.samples import Sample, Sampler
from readmit.ingest.infer.tables import Use, is_the_same_table, use_of
from readmit.ingest.names import reserved_names
from readmit.ingest.one_table import YES_NO_HINT

USES = ("admissions", "patients", "events", "procedures", "ed_visits", "measurements", "weather", "skip")
A_YEAR = pl.duration(days=365)
BY_NAME = "it has the standard name, or the settings name it"


def infer(sampler: Sampler, study: Study, answers: Answers | None = None) -> Inference:
    """Work out how to read each table, given the settings and any `answers` to earlier questions."""
    answers = answers or {}
    day_numbers = (each["day_numbers"] for each in answers.values() if "day_numbers" in each)
    sampler.day_numbers = next(day_numbers, study.admissions.day_numbers)
    return _Inferrer(Inventory(sampler, study), study, answers).inference()


@dataclass
class _Inferrer:
    """One pass of the inference over the `tables`, with the settings and the answers so far."""

    tables: Inventory
    study: Study
    answers: Answers

    def inference(self) -> Inference:
        draft, stays = self._infer_admissions()
        others = list(self._infer_other_tables(stays)) if stays else []
        skipped = [_unused(sample, "the settings say so") for sample in self.tables.skipped]
        readings = (draft.finished(), *others, *skipped)
        return Inference(self._with_readings(readings), readings)

    def _infer_admissions(self) -> tuple[Draft, Stays | None]:
        named = next((each.sample for each in self.tables.named if each.section == "admissions"), None)
        main = named or self._find_admissions()
        evidence = BY_NAME if named else "it has patients, with dates of admission and discharge"
        beside = [sample for sample in self._samples if sample.layout != main.layout]
        draft = self._draft("admissions", main, self.study.admissions, evidence)
        stays = infer_admissions(draft, beside, self.study)
        if stays and (whole := self._with_more_admissions(main, stays)):  # The further rows may change the readings.
            draft = self._draft("admissions", whole, self.study.admissions, evidence)
            stays = infer_admissions(draft, beside, self.study)
        return draft, stays

    def _find_admissions(self) -> Sample:
        """Take out of the unnamed tables the one that is most like admissions."""
        unnamed = self.tables.unnamed
        usable = [each for each in unnamed if each.rows and not is_own_output(each.columns)]
        usable = [each for each in usable if self._use_given_to(each) in (None, "admissions")]
        possible = {each: likeness for each in usable if (likeness := likeness_to_stays(each))}
        is_a_single_file = len(unnamed) == 1 and self.tables.sampler.path.is_file() and not unnamed[0].problem
        if not possible and is_a_single_file and (unnamed[0].dates or not unnamed[0].rows):
            possible = {unnamed[0]: ()}
        if not possible:
            raise InputError(_why_no_admissions(unnamed))
        main = max(possible, key=lambda each: (self._use_given_to(each) == "admissions", possible[each]))
        unnamed.remove(main)
        return self.tables.readable(main.place, self.study.admissions, "admissions")

    def _with_more_admissions(self, main: Sample, stays: Stays) -> Sample | None:
        """Return the admissions together with the other files or sheets that belong to them, if any do."""
        may_adopt = not self.tables.names_the_admissions and not self.study.admissions.sheet

        def belongs(sample: Sample) -> bool:
            use = self._use_given_to(sample)
            return use == "admissions" if use else may_adopt and is_the_same_table(sample, stays)

        if not (more := list(filter(belongs, self.tables.unnamed))):
            return None
        if place := samples.together([main.place, *(each.place for each in more)]):
            self.tables.unnamed = [each for each in self.tables.unnamed if each not in more]
            return self.tables.readable(place, self.study.admissions, "admissions")
        if any(map(self._use_given_to, more)):
            raise InputError(
                f"{main.name} and {more[0].name} cannot be read as one table. Join them in one file or query."
            )
        return None

    def _infer_other_tables(self, stays: Stays) -> Iterator[TableReading]:
        """Yield the reading of each table beside the admissions, or the question of what it is."""
        admit = stays.draft.columns.get("admit")
        if admit and admit.dates.serials:  # Other tables are then likely to have day numbers too.
            first, last = stays.rows.select(pl.min("admit") - A_YEAR, last=pl.max("admit") + A_YEAR).row(0)
            for sample in self._samples:
                for column in sample.columns.values():
                    column.mark_day_numbers(first, last)
        if stays.has_a_row_per_diagnosis:
            yield self._diagnoses_of_the_admissions(stays)
        for section, sample, settings in self.tables.named:
            if section != "admissions":
                yield from self._infer_table(Use(section, BY_NAME), sample, settings, stays)
        for sample in self.tables.unnamed:
            answer = self._use_given_to(sample)
            use = Use(answer, "you said so") if answer else use_of(sample, stays)
            if use.name == "skip" and use.is_proved:
                yield _unused(sample, use.evidence)
            elif answer or (use.is_proved and self._may_adopt(use)):
                yield from self._infer_table(use, sample, self.tables.settings_for_any(use.section), stays)
            else:
                yield _unused(sample, use.evidence, _what_is_it(sample, use))

    def _may_adopt(self, use: Use) -> bool:
        """Return whether a table may be used unasked.

        Whoever names some of a kind may have left the rest out on purpose.
        """
        return not self.tables.names_the_admissions and not self.tables.names_a_table_of(use.section)

    def _infer_table(self, use: Use, sample: Sample, settings: FileSettings, stays: Stays) -> list[TableReading]:
        """Choose the columns of a table whose use is known. A table of events may give several readings."""
        if use.section in NOT_SAMPLED and not sample.rows:
            given = {**sample.place, **settings.model_dump(exclude_unset=True)}
            return [TableReading(sample.name, use.section, _sentence(use.evidence), pl.DataFrame(), settings=given)]
        draft = self._draft(use.section, sample, settings, use.evidence)
        if use.name in SECTIONS:
            draft.found["kind"] = use.name
        match use.section:
            case "events":
                return self._infer_kinds_of_events(draft, stays, is_named=bool(self.tables.place_of(settings)))
            case "measurements":
                infer_results(draft, stays)
            case "patients":
                _infer_patients(draft, stays)
            case "weather":
                _infer_weather(draft)
        return [draft.finished()]

    def _infer_kinds_of_events(self, draft: Draft, stays: Stays, is_named: bool) -> list[TableReading]:
        """Infer a table of events. It may give several: ED visits, and diagnoses and procedures across its rows."""
        given = draft.given
        assert isinstance(given, EventsSettings)
        is_of_visits = "ed_visits" in (given.kind, draft.found.get("kind"))
        has_its_codes = given.codes or "code" in given.columns or draft.sample.table.find("system")
        across = [] if has_its_codes or (is_named and is_of_visits) else _codes_across(draft, stays)
        if not is_of_visits and sum(map(len, across)) < 2:
            across = []
        drafts = []
        if is_of_visits or not across:
            infer_events(draft, stays)
            drafts.append(draft)
        for columns in across:
            of_codes = self._draft("events", draft.sample, given.model_copy(update={"kind": None}), draft.evidence)
            infer_events(of_codes, stays, columns)
            drafts.append(of_codes)
        return [each.finished() for each in drafts]

    def _diagnoses_of_the_admissions(self, stays: Stays) -> TableReading:
        """Infer the events of admissions that have a row for each diagnosis.

        The table is read twice: for its stays, without the columns that differ within one, and for its codes.
        """
        admissions = stays.draft
        code = admissions.columns["diagnosis"]
        shared = [name for name in ("patient_id", "encounter_id", "status") if name in admissions.columns]
        columns: dict[str, str] = {name: admissions.columns[name].header for name in shared}
        columns = {"status": ""} | columns | {"code": code.header, "known": ""}
        columns["date"] = "" if stays.encounter else admissions.columns["discharge"].header
        shared_settings = {"where", "date_order", "decimal", "statuses"}
        spelling = admissions.given.model_dump(include=shared_settings, exclude_unset=True)
        settings = EventsSettings(**spelling, columns=columns)
        its_answers = ("date_order", "decimal", "system", "principal")
        draft = self._draft(
            "events", admissions.sample, settings, "each stay has a row for each diagnosis", its_answers
        )
        infer_events(draft, stays)
        admissions.leave_out([code, *filter(stays.varies_within_a_stay, admissions.unassigned)])
        return draft.finished()

    def _draft(
        self, section: str, sample: Sample, settings: FileSettings, evidence: str, only: Collection[str] | None = None
    ) -> Draft:
        """Begin a table's reading, with its answers or with `only` some of them."""
        answers = self.answers.get(sample.name, {})
        reserved = reserved_names(self.study.features) if section in ("admissions", "patients") else ()
        given = answered(settings, answers, only)
        return Draft(section, sample, given, _sentence(evidence), reserved, answers.get("codes_in", {}))

    def _use_given_to(self, sample: Sample) -> str | None:
        return self.answers.get(sample.name, {}).get("use")

    @property
    def _samples(self) -> list[Sample]:
        return [*(each.sample for each in self.tables.named), *self.tables.unnamed]

    def _with_readings(self, tables: Collection[TableReading]) -> Study:
        """Return the study's settings with a section for each table that is used."""
        sections: dict[str, Any] = {}
        for table in tables:
            if table.use in ("admissions", "titles"):
                sections[table.use] = dict(table.settings)
            elif table.use != "skip":
                sections.setdefault(table.use, []).append(dict(table.settings))
        refused = [each for each in self.tables.unnamed if self._use_given_to(each) == "skip"]
        sections["skip"] = [*self.study.skip, *(name for each in refused for name in samples.names_of(each.place))]
        return Study.of(self.study.model_dump(exclude_unset=True) | sections)


def _codes_across(draft: Draft, stays: Stays) -> list[list[Profile]]:
    """Return the table's columns of diagnoses, and those of procedures, as far as it has any."""
    keys = replace(draft, columns={}, readings=[], questions=[], found={})
    choose_keys(keys, stays, needed=False)
    found = codes.code_columns(keys.unassigned)
    return [columns for columns in (found.diagnoses, found.procedures) if columns]


def _infer_patients(draft: Draft, stays: Stays) -> None:
    """Infer a table of patients. In a table of deaths no other column is a feature, as only the dead would have it."""
    choose_keys(draft, stays)
    if not (patient := draft.columns.get("patient_id")):
        return
    choose_people(draft, patient, stays.lives)
    leave_out_vital_statuses(draft)
    if not (died := draft.columns.get("death_date")) or draft.questions:
        return
    have_died = died.days <= date.today()
    has_the_living_too = patient.shared_with(stays.patient).len() >= 0.9 * stays.lives.height
    if have_died.sum() >= 0.95 * draft.sample.rows and not has_the_living_too:
        kept = {"patient_id", "death_date", *draft.given.columns}
        draft.leave_out([*draft.unassigned, *(column for name, column in draft.columns.items() if name not in kept)])


def _infer_weather(draft: Draft) -> None:
    table = draft.sample.table
    table.settings = draft.given
    draft.choose("date", lambda column: ALLOWED if column.is_date else CONTRADICTED)
    if lacks_a_unit(table):
        draft.ask("unit", UNIT_QUESTION, TO_CELSIUS)


def _unused(sample: Sample, evidence: str, *questions: Question) -> TableReading:
    return TableReading(sample.name, "skip", _sentence(evidence), sample.written, questions=questions)


def _sentence(words: str) -> str:
    return words[0].upper() + words[1:]


def _what_is_it(sample: Sample, use: Use) -> Question:
    text = f"what is this table? It is not read, but {use.evidence.rstrip('.')}."
    examples = tuple(column.example() for column in list(sample.columns.values())[:8])
    likeliest_first = dict.fromkeys(["skip"] if sample.problem else [use.name, *USES])
    choices, place = tuple(likeliest_first), sample.place
    return Question(sample.name, "use", text, choices, examples=examples, section=use.section, place=place)


def _why_no_admissions(tables: list[Sample]) -> str:
    """Return the error message for when none of these tables can be the admissions."""
    problems = [str(each.problem) for each in tables if each.problem]
    if len(problems) < len(tables) and not any(table.dates for table in tables):
        cause = (
            "No table here has dates, so it cannot give a time to readmission. A column that says whether a patient "
            "came back does not say when, nor for how long the others were followed. Export each stay's patient id "
            f"with its dates of admission and discharge. {YES_NO_HINT}"
        )
    else:
        cause = (
            "Nothing here looks like admissions, with a patient id and dates of admission and discharge. "
            "Name those columns patient_id, admit and discharge, or name the table in study.toml with admissions.file."
        )
    return " ".join([*problems, cause])
