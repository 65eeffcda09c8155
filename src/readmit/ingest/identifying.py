"""Columns that say who a patient is, not how they are: ids, names, addresses, contact details and free text.

A column is judged by its header and by its values. Either is enough.
"""

import pkgutil
import re
import unicodedata
from functools import cache
from importlib import import_module

import numpy as np
import polars as pl

from readmit.core import privacy, values
from readmit.core.values import normalise_name
from readmit.ingest.parsing.date_columns import holds_dates
from readmit.ingest.parsing.number_columns import holds_numbers


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


ID_WORDS = word_set("id mrn csn sno rowid rownum rownames uuid guid")
CODE_WORDS = word_set("cd code drg grd msdrg tretspef mainspef dismeth admisorc")
ROW_NUMBER_WORDS = word_set("no nr num nbr number key index idx row seq # unnamed")
PERSONAL_WORDS = word_set(
    # Names
    "surname forename firstname lastname fullname middlename nickname fname lname initials vorname nachname "
    "familienname geburtsname prenom apellido apellidos cognome sobrenome apelido achternaam voornaam efternamn "
    "fornamn etternavn efternavn sukunimi etunimi nazwisko imie prijmeni jmeno soyad soyadi фамилия имя отчество фио "
    "姓名 氏名 성명 "
    # Addresses
    "address addr street city town zip zipcode postcode postal adresse anschrift strasse wohnort plz postleitzahl rue "
    "ville municipio localidad poblacion commune comune gemeente"
    " direccion domicilio calle ciudad indirizzo citta endereco morada cep adres straat woonplaats adress osoite "
    "адрес 地址 住所 "
    # Phones and e-mail
    "phone telephone tel cellphone fax telefon telefonnummer handy telefono telefone telefoon celular movil puhelin "
    "телефон 电话 電話 email mail courriel correo "
    # National ids
    "ssn nino passport aadhaar bsn personnummer cpf dni pesel nir"
)
PLACE_WORDS = word_set("latitude longitude lat lon lng")
NAME_WORDS = word_set("name names nm nom nombre nome naam namn navn nimi")
PERSON_WORDS = word_set(
    "pat patient pt person first last middle given family maiden full legal preferred display kin nok contact guardian "
    "guarantor spouse mother father carer caregiver doctor physician attending provider prov consultant surgeon gp pcp "
    "nurse paciente paziente patienten famille completo contacto medico medecin arzt signed firmada firmado"
)
FREE_TEXT_WORDS = word_set(
    "note notes comment comments remark remarks narrative freetext bemerkung bemerkungen kommentar notiz commentaire "
    "commentaires observaciones comentarios opmerking"
)
PERSONAL_VALUE = re.compile(
    r"""
      [^\s@]+@[^\s@]+\.\w{2,}                                              # e-mail
    | (?<![\d.,-])\d{3}([-. ]\d{3}[-. ]|-\d\d-|-)\d{4}(?![\d.,-])          # North American phone, NHS number, SSN
    | ^(\+\d|\(\d{2,5}\)|0\d)[\d ()./-]{7,}$                               # other phones
    | ^[a-z]{1,2}\d[a-z\d]?\ \d[a-z]{2}$ | ^[a-z]\d[a-z]\ ?\d[a-z]\d$      # British and Canadian postcodes
    | ^\d+\w?,?\ .*\b(st|street|rd|road|ave|avenue|ln|lane|dr|drive|blvd|way|close|court|ct|place|terrace|crescent)\b
    | \b(rue|avenida|calle|rua|via|ulica|ul)\b\.?\ .*\d | \d,?\ (rue|avenue|boulevard|chemin)\b
    | (strasse|straße|str\.|weg|gasse|platz|allee|straat|laan|gatan|vägen|vej|katu)\ \d
    | ^[^\W\d][\w' -]+,\ ?([^\W\d]\.\ ?){1,3}$                                # a surname and initials
    | ^(dr|mr|mrs|ms|miss|prof|herr|frau|mme|sr|sra)\.?\ [^\W\d] | ,\ ?(md|rn|np|phd)$
    """,
    re.VERBOSE,
)
SAMPLE = 2000


def named_as_id(name: str) -> bool:
    return not ID_WORDS.isdisjoint(header_words(name)[-1:])


def named_as_code(name: str) -> bool:
    return named_as_id(name) or not CODE_WORDS.isdisjoint(header_words(name)[-1:])


def identifies(cells: pl.Series, patient: pl.Series) -> bool:
    """Whether a column, as it stands in the file, labels rows or people."""
    if holds_dates(cells):
        return False
    # Each patient's value counts once: a second id differs from patient to patient, not from row to row.
    pairs = pl.DataFrame({"value": values.per_value(cells, values.lower), "patient": patient}).drop_nulls().unique()
    column = pairs["value"].rename(cells.name)
    if column.is_in(list(values.FLAGS)).all():
        return False
    if named_as_id(column.name) and column.n_unique() > min(100, column.len() / 4):
        return True
    if mostly_personal(column):
        return True
    return _numbers_identify(column) if holds_numbers(cells) else _text_identifies(column, pairs["patient"])


def _numbers_identify(column: pl.Series) -> bool:
    header, numbers = set(header_words(column.name)), column.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    if header and header <= PLACE_WORDS | PERSON_WORDS and header & PLACE_WORDS:
        return True
    if not len(numbers) or (numbers != np.round(numbers)).any():
        return False
    is_postcode = normalise_name(column.name) in ("cp", "cap", "pc")
    if (header & PERSONAL_WORDS or is_postcode) and np.median(
        numbers
    ) >= 1000:  # A postcode, but not a count of phone calls.
        return True
    if len(numbers) < column.len() or not _nearly_all_differ(column):
        return False
    # Measurements drawn from so narrow a range would often coincide. Long numbers of one width are codes.
    low, high = np.quantile(numbers, [0.05, 0.95])
    repeats, expected_repeats = column.len() - column.n_unique(), (0.9 * column.len()) ** 2 / (2 * (high - low + 1))
    too_few_repeats = expected_repeats >= 7 and repeats <= expected_repeats / 10
    one_width = numbers.min() >= 1e6 and len(f"{numbers.min():.0f}") == len(f"{numbers.max():.0f}")
    return bool(header & ROW_NUMBER_WORDS or one_width or too_few_repeats)


def _text_identifies(column: pl.Series, patient: pl.Series) -> bool:
    header = set(header_words(column.name))
    if header & PERSONAL_WORDS or (header & NAME_WORDS and (header <= NAME_WORDS or header & PERSON_WORDS)):
        return True
    if _nearly_all_differ(column):
        return True
    words_each = np.mean(column.str.count_matches(r"\S+").to_numpy())
    if (header & FREE_TEXT_WORDS and words_each >= 2) or (words_each >= 6 and column.n_unique() >= column.len() / 4):
        return True
    spelt_like_names = column.str.contains(r"^\pL[\pL\pM .,'-]*$").sum() >= 0.8 * column.len()
    return spelt_like_names and (
        _mostly_rare(column, patient) or _mostly_known_names(column, bool(header & PERSON_WORDS))
    )


def _nearly_all_differ(column: pl.Series) -> bool:
    return column.len() >= 20 and column.n_unique() >= 0.9 * column.len()


def mostly_personal(column: pl.Series) -> bool:
    sample = column.sort().gather_every(column.len() // SAMPLE + 1)
    is_personal = values.per_value(sample, lambda value: bool(PERSONAL_VALUE.search(value[:200].lower())), pl.Boolean)
    return is_personal.sum() >= sample.len() / 3


def _mostly_rare(column: pl.Series, patient: pl.Series) -> bool:
    """Many different words, most of them too rare for a model to use: names in a language that has no list here."""
    return column.n_unique() >= 30 and column.is_in(privacy.common_levels(column, patient)).sum() < column.len() / 2


def _mostly_known_names(column: pl.Series, of_a_person: bool) -> bool:
    """A few categories can be names by chance (White, French, Urban), but most of a column's cannot.

    Under a header that speaks of a person, even a few full names are enough.
    """
    distinct = column.unique().sort()
    sample = distinct.gather_every(distinct.len() // SAMPLE + 1)
    if of_a_person:
        full_names = sum(len(words := value.split()) > 1 and not _names().isdisjoint(words) for value in sample)
        if full_names > sample.len() / 2:
            return True
    if sample.len() < 4:
        return False
    known = sum(all(word in _names() for word in re.findall(r"[^\W\d]{2,}", value) or [""]) for value in sample)
    return known >= sample.len() * (0.6 if sample.len() >= 12 else 1)


@cache
def _names() -> frozenset[str]:
    """The common given and family names of about 70 countries, as Faker lists them."""
    from faker.providers import person

    providers = [
        import_module(f"{person.__name__}.{each.name}").Provider for each in pkgutil.iter_modules(person.__path__)
    ]
    lists = [getattr(provider, kind) for provider in providers for kind in ("first_names", "last_names")]
    return frozenset(name.lower() for names in lists if not isinstance(names, property) for name in names)


def header_words(header: str) -> list[str]:
    """From "PatientPrénom_2" to patient and prenom."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", header) if not unicodedata.combining(c))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", plain))
    return re.findall(r"[^\W\d_]+|#", spaced.casefold())
