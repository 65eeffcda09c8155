"""What a nurse needs to reach a patient: the columns of `worklist.show`, or else names and phone numbers.

They are kept as they were written, apart from all that a model or a report sees.
"""

import polars as pl

from readmit.core import values
from readmit.core.settings import Study
from readmit.core.values import header_words, normalise_name
from readmit.ingest.identifying import NAME_WORDS, word_set
from readmit.ingest.parsing.table import Table

OWN_NAME = word_set(
    "surname forename firstname lastname fullname patientname patname fname lname vorname nachname prenom apellido "
    "apellidos cognome achternaam voornaam"
)
OF_THE_PATIENT = word_set("pat patient pt person first last middle given family full legal preferred display")
PHONE = word_set(
    "phone telephone tel mobile cell cellphone telefon telefonnummer handy telefono telefoon celular movil"
)
OF_A_PHONE = word_set("home work primary main day daytime evening number no num nr contact")


def is_name(header: str) -> bool:
    """Return whether a header is for the patient's own name, and not a doctor's, a ward's or a relative's."""
    words = set(header_words(header))
    return bool(words & (NAME_WORDS | OWN_NAME)) and words <= NAME_WORDS | OWN_NAME | OF_THE_PATIENT


def is_phone(header: str) -> bool:
    words = set(header_words(header))
    return bool(words & PHONE) and words <= PHONE | OF_A_PHONE | OF_THE_PATIENT


def contacts_in(table: Table, study: Study) -> pl.DataFrame | None:
    """In scoring, return `_patient`, the day of admission as `_since`, and the contact columns under their headers."""
    headers = {name: table.column(name).header for name in table.columns}
    if study.worklist.show is None:
        shown = [name for name, header in headers.items() if is_name(header) or is_phone(header)]
    else:
        wanted = set(map(normalise_name, study.worklist.show))
        shown = [name for name, header in headers.items() if wanted & {normalise_name(name), normalise_name(header)}]
    if table.saved is None or not shown:
        return None
    since = pl.col("admit").dt.date() if table.section == "admissions" else pl.lit(None, pl.Date)
    columns = {headers[name]: _as_written(table.cells[name]) for name in shown}
    return table.cells.select(_patient="patient_id", _since=since, **columns)


def _as_written(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells.str.strip_chars().replace(["", "NULL"], None)
    return cells.dt.date().cast(pl.String) if cells.dtype.is_temporal() else values.text(cells)
