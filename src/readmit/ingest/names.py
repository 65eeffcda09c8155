"""The standard columns, their usual names, and which of a table's headers each one has."""

from collections.abc import Collection, Iterable, Mapping

from readmit.core.errors import InputError, listed, nearest
from readmit.core.schema import TableSchema
from readmit.core.settings import FeatureSettings
from readmit.core.values import normalise_name
from readmit.ingest.parsing.table import Table


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


_PATIENT = _names(
    "mrn, medical record number, patient mrn, pat mrn id, pat id, patid, patient, patient number, patient no, "
    "patient key, person id, subject id, member id, nhs number, hospital number, unit number, chart number, uli"
)
_ENCOUNTER = _names(
    "pat enc csn id, csn, encntr id, encounter key, encounter number, encounter no, encounter, enc id, hadm id, "
    "admission id, visit id, visit number, spell id, spell number, hospital provider spell number, fin, "
    "hsp account id, account number"
)
_AGE = _names("age years, patient age, age at admission, age at discharge")
_SEX = _names("gender, patient sex, patient gender")
_SITE = _names("hospital, facility, campus, hospital name, facility name, hospital site, site name, prvdr num")
_BIRTH = _names("dob, date of birth, birth dt, birth dt tm, birthday, born")
_DEATH = _names("date of death, death dt, deceased date, deceased dt tm, died on")

COLUMNS: dict[str, dict[str, list[str]]] = {
    "admissions": {
        "patient_id": _PATIENT,
        "admit": _names(
            "admit date, adm date, admission date, date of admission, admitted, admitted on, date admitted, "
            "admission, admit dt, adm dt, admittime, admit datetime, admission datetime, admission time, "
            "hosp admsn time, admidate, doa, reg dt tm, start date hospital provider spell"
        ),
        "discharge": _names(
            "discharge date, dis date, disch date, dc date, date of discharge, discharged, discharged on, "
            "date discharged, discharge dt, disch dt, dischtime, discharge datetime, discharge time, "
            "hosp disch time, separation date, disch dt tm, disdate, discharge date hospital provider spell"
        ),
        "disposition": _names(
            "discharge disposition, discharge status, disch disp, disch status, dis status, dispo, "
            "discharge destination, discharged to, patient discharge status, "
            "discharge disposition code, discharge status code, disposition code, disch disposition, disdest"
        ),
        "class": _names(
            "patient class, pat class, adt pat class, encounter class, enc class, encntr type, encntr class, "
            "encounter type, visit class, patient type, patient classification, classpat"
        ),
        "emergency": _names(
            "emergency admission, is emergency, emergent, urgent, admission type, admit type, type of admission, "
            "hosp admsn type, admission method, method of admission, admimeth"
        ),
        "planned": _names("planned admission, is planned, elective"),
        "diagnosis": _names(
            "principal diagnosis, primary diagnosis, principal dx, primary dx, main diagnosis, "
            "most responsible diagnosis, diagnosis code, pdx"
        ),
        "diagnosis_system": [],
        "site": _SITE,
        "age": _AGE,
        "sex": _SEX,
        "birth_date": _BIRTH,
        "death_date": _DEATH,
        "second_death_date": [],
        "died": [],
        "followed_until": [],
        "encounter_id": _ENCOUNTER,
        "status": [],
        "version": [],
    },
    "patients": {
        "patient_id": _PATIENT,
        "age": _AGE,
        "sex": _SEX,
        "birth_date": _BIRTH,
        "death_date": [*_DEATH, "dod"],
        "second_death_date": [],
        "followed_until": _names("last follow up, end of follow up, follow up end, coverage end, enrollment end"),
    },
    "events": {
        "patient_id": _PATIENT,
        "date": _names(
            "event date, service date, date of service, visit date, diagnosis date, procedure date, "
            "dispense date, fill date, prescription date, order date, recorded date"
        ),
        "system": _names("code system, coding system, code type, vocabulary"),
        "code": _names(
            "event code, diagnosis code, dx code, procedure code, drug code, icd code, icd9, icd10, icd9 code, "
            "icd10 code, atc, atc code, dx, current icd10 list, icd10 dx, icd10pcs, icd10pcs code"
        ),
        "known": _names("known date, coded date, date coded"),
        "encounter_id": _ENCOUNTER,
        "rank": _names(
            "line, line number, seq, seq num, sequence, sequence number, position, dx rank, diagnosis rank, "
            "diag priority, diagnosis priority, primary dx yn"
        ),
        "status": [],
        "disposition": [],
    },
    "measurements": {
        "patient_id": _PATIENT,
        "date": _names(
            "collection date, collected, collected date, collection time, specimen date, specimn taken time, "
            "sample date, charttime, measurement date, measured, observation date, lab date, test date, datetime, "
            "recorded time, time, result date, result time"
        ),
        "system": _names("code system, coding system, vocabulary"),
        "code": _names(
            "test code, lab code, component code, loinc, loinc code, component id, itemid, test id, test, lab, "
            "analyte, component, test name, lab name, component name, measurement, measure, vital, name"
        ),
        "value": _names("result, result value, ord value, test result, lab value, meas value, valuenum, result val"),
        "unit": _names("units, uom, valueuom, reference unit, result unit, result units, unit of measure"),
        "title": _names("test name, lab name, component name, label, description"),
        "known": _names("known date, result time, result date, resulted, reported, storetime, verified date"),
        "time": [],
        "specimen": [],
        "status": [],
        "encounter_id": _ENCOUNTER,
    },
    "weather": {"date": ["time", "date/time"], "site": _SITE, "max_temp": [], "min_temp": []},
    "titles": {"system": [], "code": [], "title": ["description"]},
}
DATES = ("admit", "discharge", "date", "known", "birth_date", "death_date", "second_death_date", "followed_until")
REQUIRED = {
    "admissions": ("patient_id", "admit", "discharge"),
    "patients": ("patient_id",),
    "events": ("code",),
    "measurements": ("code", "value"),
    "weather": ("date",),
    "titles": ("system", "code", "title"),
}
FIRST_NAME_WINS = {
    "admissions": ("encounter_id", "emergency"),
    "events": ("encounter_id", "rank"),
    "measurements": ("encounter_id", "date", "known", "code", "title", "value"),
}
"""An export often has several columns for each of these. The one whose name comes first in `COLUMNS` is taken."""

ONLY_IF_CHOSEN = {
    ("admissions", "status"),
    ("admissions", "version"),
    ("admissions", "died"),
    ("events", "status"),
    ("events", "disposition"),
}
"""These names are too common to mean the standard column by themselves."""

OFTEN_OWN = {("admissions", "class"), ("patients", "age"), *ONLY_IF_CHOSEN}
"""Even under its standard name, such a column is the user's own if the settings or training say so."""


def known_names(section: str, chosen: Mapping[str, str]) -> dict[str, str]:
    """Return every name that marks a row as this table's header, with the standard column that it names."""
    usual = {name: column for column, others in COLUMNS[section].items() for name in (column, *others)}
    return usual | {header: column for column, header in chosen.items() if header}


def candidates(section: str, columns: Iterable[str]) -> dict[str, list[str]]:
    """Return, for each standard column, the headers that could be it. One with its own name rules out all others."""
    headers = {normalise_name(column): column for column in columns}
    matches = {}
    for name, usual_names in COLUMNS[section].items():
        names = [name] if normalise_name(name) in headers else usual_names
        keys = dict.fromkeys(map(normalise_name, names))
        matches[name] = [headers[key] for key in keys if key in headers]
    return matches


def header_of(table: Table, name: str) -> str | None:
    """Return a standard column's header before the table is renamed, if the settings or its name show it."""
    chosen = getattr(table.settings, "columns", {}).get(name)
    if chosen is not None or table.section not in COLUMNS:
        return table.find(chosen) if chosen else None
    return next(iter(candidates(table.section, table.columns).get(name, ())), None)


def reserved_names(features: FeatureSettings, saved: TableSchema | None = None) -> set[str]:
    """Return the names to which the settings or training give another role, so that they are no standard columns."""
    in_training = [column.name for column in saved.with_role("feature", "ignored")] if saved else []
    return set(map(normalise_name, [*features.ignore, *features.categories, *features.numbers, *in_training]))


def standard_headers(table: Table, chosen: Mapping[str, str], reserved: Collection[str] = ()) -> dict[str, str]:
    """Return each standard column's header: as `chosen` in the settings, as in training, or by its usual names.

    A column that is `chosen` as "" is not in the table.
    """
    section = table.section
    headers = _chosen_headers(table, chosen)
    for name, matches in candidates(section, table.columns).items():
        if name in headers:
            continue
        matches = [header for header in matches if header not in headers.values()]
        if name not in REQUIRED[section]:
            # To give a column the standard name is to say what it is, even if that name is reserved.
            exact = None if (section, name) in OFTEN_OWN else table.find(name)
            matches = [header for header in matches if header == exact or normalise_name(header) not in reserved]
            if not matches or chosen.get(name) == "" or (section, name) in ONLY_IF_CHOSEN:
                continue
        remedy = f'Name the right one in study.toml, as in {section}.columns = {{ {name} = "..." }}.'
        if len(matches) > 1 and name not in FIRST_NAME_WINS.get(section, ()):
            raise InputError(f"In {table.name}, the columns {listed(matches)} could each be '{name}'.", remedy)
        headers[name] = matches[0] if matches else table.require(name, remedy)
    return {name: headers[name] for name in COLUMNS[section] if name in headers}


def check_standard(section: str, chosen: Mapping[str, str]) -> None:
    """Raise `InputError` if the setting `columns` names something that is no standard column."""
    for name in chosen.keys() - COLUMNS[section].keys():
        raise InputError(
            f"{section}.columns names '{name}', which is no standard column. {nearest(name, COLUMNS[section])}"
        )


def _chosen_headers(table: Table, chosen: Mapping[str, str]) -> dict[str, str]:
    """Return the headers that the settings or training give.

    A header that training had may be gone, as when a request uses the standard names. One that was chosen since then
    must be there.
    """
    standard, setting = COLUMNS[table.section], f"{table.section}.columns"
    check_standard(table.section, chosen)
    saved = table.saved.with_role("standard") if table.saved else []
    in_training = {column.name: column.header for column in saved if column.name in standard}
    headers = {
        name: table.require(header, f"Correct {setting}.{name}.")
        for name, header in chosen.items()
        if header and normalise_name(header) != normalise_name(in_training.get(name, ""))
    }
    if len(set(headers.values())) < len(headers):
        raise InputError(f"{setting} gives one column two meanings. Name each column once.")
    for name, header in in_training.items():
        if (column := table.find(header)) and column not in headers.values() and chosen.get(name) != "":
            headers.setdefault(name, column)
    return headers
