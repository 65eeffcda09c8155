"""The inference as a whole: from the tables and the settings so far to the settings that are proved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from readmit.core.errors import InputError, listed
from readmit.core.settings import (
    AdmissionsSettings,
    EventsSettings,
    FileSettings,
    MeasurementsSettings,
    Study,
    WeatherSettings,
    one_or_more,
    validated,
)
from readmit.ingest.formats.weather import TO_CELSIUS, temperature_columns, unit_of
from readmit.ingest.infer import codes, samples
from readmit.ingest.infer.drafts import Draft
from readmit.ingest.infer.events import read_events
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, SECTIONS, Answer, Inference, Question, TableReading
from readmit.ingest.infer.links import choose_keys
from readmit.ingest.infer.people import choose_people
from readmit.ingest.infer.results import read_results
from readmit.ingest.infer.samples import PLACE_SETTINGS, Place, Sample, Sampler
from readmit.ingest.infer.stays import Stays, likeness_to_stays, read_stays
from readmit.ingest.infer.tables import Use, is_the_same_table, use_of
from readmit.ingest.names import spoken_for
from readmit.ingest.unread import is_own_output

SETTINGS: dict[str, type[FileSettings]] = {
    "admissions": AdmissionsSettings,
    "patients": FileSettings,
    "events": EventsSettings,
    "measurements": MeasurementsSettings,
    "weather": WeatherSettings,
    "titles": FileSettings,
}
USES = ("admissions", "patients", "events", "procedures", "ed_visits", "measurements", "weather", "skip")

Answers = Mapping[str, Mapping[str, Any]]
"""By the name of each table, its `use` and any of its settings."""


def infer(sampler: Sampler, study: Study, answers: Answers | None = None) -> Inference:
    answered = (each["day_numbers"] for each in (answers or {}).values() if "day_numbers" in each)
    sampler.day_numbers = next(answered, study.admissions.day_numbers)
    return _Reader(sampler, study, answers or {}).inference()


def with_answer(answers: Answers, question: Question, answer: Answer) -> Answers:
    """An answer that is not among the choices is refused."""
    given = answer.values() if isinstance(answer, Mapping) else [answer]
    is_open_ended = not question.choices or question.setting.startswith(("columns.", "specimens"))
    for wrong in (each for each in given if each not in (*question.choices, *question.lists) and not is_open_ended):
        raise InputError(f"'{wrong}' is no answer to this. {question} Choose from: {listed(question.choices, 12)}.")
    settings = dict(answers.get(question.table, {}))
    name, _, column = question.setting.partition(".")
    if column:
        settings["columns"] = {**settings.get("columns", {}), column: answer}
    elif isinstance(answer, Mapping) and name == "codes":
        settings["codes_in"] = {**settings.get("codes_in", {}), **answer}
    elif isinstance(answer, Mapping):
        settings[name] = {**settings.get(name, {}), **answer}
    else:
        settings[name] = answer
    return {**answers, question.table: settings}


@dataclass
class _Reader:
    sampler: Sampler
    study: Study
    answers: Answers
    named: list[tuple[str, Sample, FileSettings]] = field(default_factory=list)
    others: list[Sample] = field(default_factory=list)
    skipped: list[Sample] = field(default_factory=list)

    def inference(self) -> Inference:
        self._find_tables()
        main, evidence = self._admissions()
        beside = [*(sample for section, sample, _ in self.named if section != "admissions"), *self.others]
        beside = [sample for sample in beside if sample is not main and sample.layout != main.layout]
        stays, draft = self._stays(main, evidence, beside)
        if stays and (more := self._more_admissions(main, stays)):
            stays, draft = self._stays(more, evidence, beside)
        tables = [] if stays is None else list(self._other_tables(stays))
        tables.insert(0, draft.finished())
        tables += [_unused(sample, "The settings say so") for sample in self.skipped]
        return Inference(self._settled(tables), tuple(tables))

    def _find_tables(self) -> None:
        """Those that the settings name or that have a standard name, and the others."""
        sampler, unnamed = self.sampler, []
        for section in SETTINGS:
            for settings in one_or_more(getattr(self.study, section)) or [SETTINGS[section]()]:
                if place := self._place_of(settings):
                    self._add(section, place, settings)
                else:
                    unnamed.append((section, settings))
        places = [place for place in self._places() if not any(self._covers(each, place) for _, each, _ in self.named)]
        for section, settings in unnamed:
            standard = [place for place in places if samples.standard_name_of(place) == section]
            if len(standard) > 1:
                raise InputError(f"There are {listed(map(samples.name_of, standard))}. Name one in {section}.file.")
            if standard:
                self._add(section, standard[0], settings)
        places = [place for place in places if not any(each.place == place for _, each, _ in self.named)]
        skip = {name.lower() for name in self.study.skip}
        is_skipped = [
            not skip.isdisjoint([samples.name_of(each).lower(), each.get("file", "").lower()]) for each in places
        ]
        self.skipped = [sampler.unread(place) for place, skipped in zip(places, is_skipped, strict=True) if skipped]
        rest = [place for place, skipped in zip(places, is_skipped, strict=True) if not skipped]
        self.others = [sampler.sample(place) for place in sampler.in_families(rest)]

    def _places(self) -> list[Place]:
        """A warehouse has tables beyond number, so once its admissions are named, no others are looked for."""
        places = self.sampler.places()
        if self.sampler.database and (self._lists_its_tables or len(places) > samples.MOST_TABLES):
            return [place for place in places if samples.standard_name_of(place)]
        lists = self.study.cohort.value_sets
        return [
            each for each in places if not (lists and (self.sampler.path / each.get("file", "")).is_relative_to(lists))
        ]

    def _place_of(self, settings: FileSettings) -> Place:
        if self.sampler.frames:
            return {}
        place = settings.model_dump(include=set(PLACE_SETTINGS), exclude_none=True)
        if place.keys() == {"table"} and not self.sampler.database:
            files = [
                each["file"]
                for each in self.sampler.places()
                if samples.stem(Path(each["file"])) == place["table"].lower()
            ]
            return {"file": files[0]} if files else {}
        if place.keys() == {"sheet"}:
            section = "admissions" if isinstance(settings, AdmissionsSettings) else None
            books = [each["file"] for each in self.sampler.places() if each.get("sheet") in one_or_more(place["sheet"])]
            return {"file": books[0], **place} if books and (section or len(books) == 1) else {}
        return place

    def _covers(self, sample: Sample, place: Place) -> bool:
        return samples.covers({"sheet": samples.sheets_in(sample), **sample.place}, place)

    def _add(self, section: str, place: Place, settings: FileSettings) -> None:
        if section in ("weather", "titles"):  # Their files may have no header, and nothing depends on their columns.
            self.named.append((section, self.sampler.unread(place), settings))
            return
        sample = self.sampler.sample(place, settings, section)
        if sample.problem:
            raise sample.problem
        self.named.append((section, sample, settings))

    @property
    def _lists_its_tables(self) -> bool:
        admissions = self.study.admissions
        return bool(admissions.file or admissions.table or admissions.query)

    def _use_given_to(self, sample: Sample) -> str | None:
        return self.answers.get(sample.name, {}).get("use")

    def _admissions(self) -> tuple[Sample, str]:
        for section, sample, _ in self.named:
            if section == "admissions":
                return sample, "It has the standard name, or the settings name it"
        usable = [each for each in self.others if each.rows and not is_own_output(each.columns)]
        possible = {each: likeness for each in usable if (likeness := likeness_to_stays(each))}
        possible = {each: rank for each, rank in possible.items() if self._use_given_to(each) in (None, "admissions")}
        if not possible and len(self.others) == 1 and self.sampler.path.is_file() and not self.others[0].problem:
            possible = {self.others[0]: ()}
        if not possible:
            raise InputError(_why_no_admissions(self.others))
        main = max(possible, key=lambda each: (self._use_given_to(each) == "admissions", possible[each]))
        self.others.remove(main)
        sample = self.sampler.sample(main.place, self.study.admissions, "admissions")
        if sample.problem:
            raise sample.problem
        return sample, "It has patients, with dates of admission and discharge"

    def _stays(self, sample: Sample, evidence: str, beside: list[Sample]) -> tuple[Stays | None, Draft]:
        draft = self._draft("admissions", sample, self.study.admissions, evidence)
        return read_stays(draft, beside, self.study), draft

    def _more_admissions(self, main: Sample, stays: Stays) -> Sample | None:
        """The admissions together with the other files or sheets that belong to them, if any do."""
        more = [
            each
            for each in self.others
            if (use := self._use_given_to(each)) == "admissions"
            or (
                not use
                and not self._lists_its_tables
                and "sheet" not in self.study.admissions.model_fields_set
                and is_the_same_table(each, stays)
            )
        ]
        if not more:
            return None
        if not (place := samples.together([main.place, *(each.place for each in more)])):
            if any(map(self._use_given_to, more)):
                raise InputError(
                    f"{main.name} and {more[0].name} cannot be read as one table. Join them in one file or query."
                )
            return None
        self.others = [each for each in self.others if each not in more]
        sample = self.sampler.sample(place, self.study.admissions, "admissions")
        if sample.problem:
            raise sample.problem
        return sample

    def _other_tables(self, stays: Stays) -> Iterator[TableReading]:
        if stays.line_by_line:
            yield from self._diagnoses_of_the_admissions(stays)
        for section, sample, settings in self.named:
            if section != "admissions":
                yield from self._read(
                    Use(section, "It has the standard name, or the settings name it"), sample, settings, stays
                )
        for sample in self.others:
            answered = self._use_given_to(sample)
            use = Use(answered, "you said so") if answered else use_of(sample, stays)
            evidence = use.evidence[0].upper() + use.evidence[1:]
            is_listed = self._lists_its_tables or any(
                map(self._place_of, one_or_more(getattr(self.study, SECTIONS.get(use.name, use.name), None)))
            )
            if use.name == "skip" and use.is_proved:
                yield _unused(sample, evidence)
            elif answered or (use.is_proved and not is_listed):
                yield from self._read(use._replace(evidence=evidence), sample, self._for_any_table(use), stays)
            else:
                yield _unused(sample, evidence, _what_is_it(sample, use))

    def _for_any_table(self, use: Use) -> FileSettings:
        """Settings that name no table hold for each of their section that is found."""
        section = SECTIONS.get(use.name, use.name)
        unnamed = (each for each in one_or_more(getattr(self.study, section)) if not self._place_of(each))
        is_taken = any(section == named for named, _, _ in self.named)
        settings = next(unnamed, SETTINGS[section]())
        return SETTINGS[section](**settings.model_dump(include={"date_order", "decimal"})) if is_taken else settings

    def _read(self, use: Use, sample: Sample, settings: FileSettings, stays: Stays) -> Iterator[TableReading]:
        section = SECTIONS.get(use.name, use.name)
        if section in ("weather", "titles") and not sample.rows:
            given = {**sample.place, **settings.model_dump(exclude_unset=True)}
            yield TableReading(sample.name, section, use.evidence, sample.table.cells, settings=given)
            return
        draft = self._draft(section, sample, settings, use.evidence)
        draft.found |= {"kind": use.name} if use.name in SECTIONS else {}
        if section == "events":
            yield from self._events(draft, stays, is_listed=bool(self._place_of(settings)))
            return
        if section == "measurements":
            read_results(draft, stays)
        elif section == "patients":
            _read_patients(draft, stays)
        elif section == "weather":
            _read_weather(draft)
        yield draft.finished()

    def _events(self, draft: Draft, stays: Stays, is_listed: bool) -> Iterator[TableReading]:
        """One table may give several kinds: visits to the ED, and diagnoses and procedures across its rows."""
        given = draft.given
        assert isinstance(given, EventsSettings)
        is_of_visits = "ed_visits" in (given.kind, draft.found.get("kind"))
        is_said = (
            given.codes or "code" in given.columns or (is_listed and is_of_visits) or draft.sample.table.find("system")
        )
        keys = replace(draft, columns={}, readings=[], questions=[], found={})
        choose_keys(keys, stays, needed=False)
        found = codes.code_columns([] if is_said else keys.free)
        kinds = [columns for columns in (found.diagnoses, found.procedures) if columns]
        if not is_of_visits and sum(map(len, kinds)) < 2:
            kinds = []
        if is_of_visits or not kinds:
            read_events(draft, stays)
            yield draft.finished()
        for columns in kinds:
            part = self._draft("events", draft.sample, given.model_copy(update={"kind": None}), draft.evidence)
            read_events(part, stays, columns)
            yield part.finished()

    def _diagnoses_of_the_admissions(self, stays: Stays) -> Iterator[TableReading]:
        """The table is read twice: for its stays without the columns that differ within one, and for its codes."""
        theirs = stays.draft
        code = theirs.columns["diagnosis"]
        names = {"patient_id": "patient_id", "encounter_id": "encounter_id", "date": "discharge", "status": "status"}
        columns = {name: theirs.columns[its].header for name, its in names.items() if its in theirs.columns}
        if stays.encounter:
            del columns["date"]
        spelling = theirs.given.model_dump(include={"where", "date_order", "decimal", "statuses"}, exclude_unset=True)
        settings = EventsSettings(**spelling, columns={"date": "", "known": "", **columns, "code": code.header})
        draft = self._draft("events", theirs.sample, settings, "Each stay has a row for each of its diagnoses", False)
        read_events(draft, stays)
        theirs.leave_out([code, *filter(stays.varies_within_a_stay, theirs.free)])
        yield draft.finished()

    def _draft(
        self, section: str, sample: Sample, settings: FileSettings, evidence: str, answered: bool = True
    ) -> Draft:
        given, answers = settings.model_dump(exclude_unset=True), self.answers.get(sample.name, {})
        for name, answer in answers.items():
            if name == "dispositions" and name in given:
                given[name] = [*one_or_more(given[name]), answer]
            elif name in type(settings).model_fields and (
                answered or name in ("date_order", "decimal", "system", "principal")
            ):
                given[name] = {**given.get(name, {}), **answer} if isinstance(answer, Mapping) else answer
        taken = spoken_for(self.study.features) if section in ("admissions", "patients") else ()
        return Draft(section, sample, validated(SETTINGS[section], given), evidence, taken, answers.get("codes_in", {}))

    def _settled(self, tables: list[TableReading]) -> Study:
        sections: dict[str, Any] = {}
        for table in (table for table in tables if table.use != "skip"):
            settings = {
                name: value for name, value in table.settings.items() if not (self.sampler.frames and name == "table")
            }
            if table.use in ("admissions", "titles"):
                sections[table.use] = settings
            else:
                sections.setdefault(table.use, []).append(settings)
        answered = [
            name for each in self.others if self._use_given_to(each) == "skip" for name in samples.names_of(each.place)
        ]
        return Study.of(self.study.model_dump(exclude_unset=True) | sections | {"skip": [*self.study.skip, *answered]})


def _read_patients(draft: Draft, stays: Stays) -> None:
    """What else a table of deaths says, such as the cause, is no feature: only the dead would have it."""
    choose_keys(draft, stays)
    if patient := draft.columns.get("patient_id"):
        choose_people(draft, patient, stays.lives)
    died = draft.columns.get("death_date")
    are_all_dead = died and died.days.count() >= 0.95 * draft.sample.rows and died.distinct > draft.sample.rows / 4
    if are_all_dead and draft.sample.rows < stays.lives.height and not draft.questions:
        kept = {"patient_id", "death_date", *draft.given.columns}
        draft.leave_out([*draft.free, *(column for name, column in draft.columns.items() if name not in kept)])


def _read_weather(draft: Draft) -> None:
    table = draft.sample.table
    table.settings = draft.given
    draft.choose("date", lambda column: ALLOWED if column.is_date else CONTRADICTED)
    if any(unit_of(table, column) is None for column in temperature_columns(table).values()):
        draft.ask("unit", "are the temperatures in °C, in °F, or in tenths of °C?", TO_CELSIUS)


def _unused(sample: Sample, evidence: str, *questions: Question) -> TableReading:
    return TableReading(sample.name, "skip", evidence, sample.written, questions=questions)


def _what_is_it(sample: Sample, use: Use) -> Question:
    text = f"what is this table? It is not read, but {use.evidence.rstrip('.')}."
    examples = tuple(column.example() for column in list(sample.columns.values())[:8])
    likeliest_first = dict.fromkeys(["skip"] if sample.problem else [use.name, *USES])
    section = SECTIONS.get(use.name, use.name)
    return Question(
        sample.name, "use", text, tuple(likeliest_first), examples=examples, section=section, place=sample.place
    )


def _why_no_admissions(tables: list[Sample]) -> str:
    problems = [str(each.problem) for each in tables if each.problem]
    if len(problems) < len(tables) and not any(table.dates for table in tables):
        cause = (
            "No table here has dates, so it cannot give a time to readmission. A column that says whether a patient "
            "came back does not say when, nor for how long the others were followed. Export each stay's patient id "
            "with its dates of admission and discharge."
        )
    else:
        cause = (
            "Nothing here looks like admissions, with a patient id and dates of admission and discharge. "
            "Name those columns patient_id, admit and discharge, or name the table in study.toml with admissions.file."
        )
    return " ".join([*problems, cause])
