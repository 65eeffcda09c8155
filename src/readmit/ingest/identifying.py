"""Columns that say who a patient is, not how they are: ids, names, addresses, contact details and free text.

A feature is a number that is spread like a measurement, or a category that many patients share. Anything else is taken
to identify, and so is a column whose header or values speak of a person.
"""

import re

import numpy as np
import polars as pl
from scipy.special import ndtri

from readmit.core import privacy, values
from readmit.core.arrays import Array
from readmit.core.values import header_words
from readmit.ingest.parsing.date_columns import holds_dates
from readmit.ingest.parsing.number_columns import holds_numbers, holds_numbers_with_units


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
FEW_KINDS = 10
PLACE_WORDS = word_set("latitude longitude lat lon lng")
NAME_WORDS = word_set("name names nm nom nombre nome naam namn navn nimi")
KINDS_OF_NAME = word_set("first last middle given family maiden full legal preferred display famille completo")
PERSON_WORDS = word_set(
    "pat patient pt person kin nok contact guardian guarantor spouse mother father carer caregiver doctor physician "
    "attending provider prov consultant surgeon gp pcp nurse paciente paziente patienten contacto medico medecin arzt "
    "signed firmada firmado"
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
SAMPLE, FEW_VALUES, MANY_VALUES, MANY_PATIENTS, MOST_PLACEHOLDERS = 2000, 10, 30, 20, 3


def identifies(cells: pl.Series, patient: pl.Series) -> bool:
    """Return whether a column, as it stands in the file, labels rows or people."""
    if holds_dates(cells):
        return False
    # Each patient's value counts once: a second id differs from patient to patient, not from row to row.
    pairs = pl.DataFrame({"value": values.per_value(cells, values.lower), "patient": patient}).drop_nulls().unique()
    column = pairs["value"]
    header = header_words(cells.name)
    if column.is_in(list(values.FLAGS)).all():
        return False
    is_named_as_id = not ID_WORDS.isdisjoint(header[-1:]) and column.n_unique() > min(100, column.len() / 4)
    if is_named_as_id or mostly_personal(column):
        return True
    common = privacy.common_levels(column, pairs["patient"])
    beyond_placeholders = column.filter(~column.is_in(common[:MOST_PLACEHOLDERS]))  # Such as "unknown", or 999999999.
    is_shared = _is_shared(column, beyond_placeholders, common)
    if holds_numbers(cells) or holds_numbers_with_units(cells):
        is_a_feature = _is_measured(header, _numbers(beyond_placeholders)) or is_shared
        return _is_a_place_or_phone(header, _numbers(column.unique())) or not is_a_feature
    return _speaks_of_people(header, cells, column) or not is_shared


def holds_labels(cells: pl.Series) -> bool:
    """Return whether the header and the values agree that these numbers are unordered labels, as in WARD_CD."""
    is_an_antigen = re.search(r"(?i)cd\d+\W*$|^cd[\W_]\d", cells.name)
    if is_an_antigen or (ID_WORDS | CODE_WORDS).isdisjoint(header_words(cells.name)[-1:]):
        return False
    spelt = values.text(cells.unique()).drop_nulls()
    fractions = spelt.filter(spelt.str.contains(r"[.,]\d*[1-9]"))
    return fractions.str.contains(r"^\d{2,3}\.\d\d?$").all()  # As ICD-9 is written.


def mostly_personal(column: pl.Series) -> bool:
    """Return whether a third of the values look like e-mail addresses, phone numbers, addresses or names."""
    sample = column.sort().gather_every(column.len() // SAMPLE + 1)
    is_personal = values.per_value(sample, lambda value: bool(PERSONAL_VALUE.search(value[:200].lower())), pl.Boolean)
    return is_personal.sum() >= sample.len() / 3


def _speaks_of_people(header: list[str], cells: pl.Series, column: pl.Series) -> bool:
    """Return whether a column of text holds names, addresses or prose. `column` has each patient's values once."""
    words = set(header)
    distinct = values.text(cells.unique()).drop_nulls()
    is_a_name = words & NAME_WORDS and (words <= NAME_WORDS or words & (PERSON_WORDS | KINDS_OF_NAME))
    is_a_person = words and words <= PERSON_WORDS | KINDS_OF_NAME | {"next", "of"} and _could_be_names(distinct)

    words_a_cell = column.str.count_matches(r"\S+").to_numpy().mean()
    is_a_note = words & FREE_TEXT_WORDS and words_a_cell >= 2
    is_prose = words_a_cell >= 6 and distinct.len() >= column.len() / 4

    # Under "physician", Ann Lee is a name. Under any header, so is LEE, Ann.
    ends_with_a_person = not PERSON_WORDS.isdisjoint(header[-1:])
    full_name = r"^\p{Lu}[\pL'.-]+(,? |,)\p{Lu}" if ends_with_a_person else r"^\p{Lu}{3,}, ?\p{Lu}\p{Ll}+$"
    holds_names = distinct.str.contains(full_name).sum() > distinct.len() / 2
    return bool(words & PERSONAL_WORDS or is_a_name or is_a_person or is_a_note or is_prose or holds_names)


def _could_be_names(distinct: pl.Series) -> bool:
    """Return whether the values could be names, and not just a few kinds of carer or contact."""
    return distinct.len() > FEW_KINDS and distinct.str.contains(r"^[\pL'., -]+$").all()


def _is_a_place_or_phone(header: list[str], numbers: Array) -> bool:
    """Return whether numbers are coordinates, postcodes or phone numbers, and not a count of phone calls."""
    words = set(header)
    if words & PLACE_WORDS and words <= PLACE_WORDS | PERSON_WORDS:
        return True
    is_personal = bool(words & PERSONAL_WORDS) or "".join(header) in ("cp", "cap", "pc")
    return is_personal and _are_whole(numbers) and bool(np.median(numbers) >= 1000)


def _is_measured(header: list[str], numbers: Array) -> bool:
    """Return whether numbers are spread as measurements are. Ids are whole, and are long or hardly ever coincide."""
    if not _are_whole(numbers):
        return True
    count, distinct = len(numbers), len(np.unique(numbers))
    low, median, high = np.quantile(np.unique(numbers), [0.05, 0.5, 0.95])

    # The birthday problem gives the repeats to expect among the middle 90% of the numbers, if they were drawn evenly.
    expected_repeats = (0.9 * count) ** 2 / (2 * (high - low + 1))
    hardly_coincide = expected_repeats >= 7 and count - distinct <= expected_repeats / 10
    all_differ = distinct >= max(MANY_PATIENTS, 0.9 * count)
    is_named_as_a_number = not ROW_NUMBER_WORDS.isdisjoint(header)
    if all_differ and (hardly_coincide or is_named_as_a_number):
        return False
    if is_named_as_a_number and median >= 1e5:
        return False

    has_one_width = len(f"{low:.0f}") == len(f"{high:.0f}")
    is_long = median >= 1e6 or (median >= 1e4 and has_one_width and distinct > FEW_VALUES)
    are_round_amounts = np.mean(numbers % 100 == 0) >= 0.9 and median < 1e8
    could_be_an_amount = median < 1e6 or not has_one_width
    return not is_long or are_round_amounts or (could_be_an_amount and _is_bell_shaped(numbers))


def _is_shared(column: pl.Series, real_values: pl.Series, common: list[str]) -> bool:
    """Return whether it is a category that many patients share. `real_values` leaves out any placeholders."""
    if real_values.str.contains(r"(\d\D?){7}").sum() > real_values.len() / 2:  # Long numbers
        are_few = real_values.n_unique() <= min(FEW_VALUES, real_values.len() / 2 + len(common))
        return are_few or real_values.is_in(common).sum() >= real_values.len() / 2
    if real_values.len() >= max(MANY_PATIENTS, column.len() / 50) and real_values.n_unique() >= 0.9 * real_values.len():
        return False
    could_be_names = column.str.contains(r"\d").sum() < column.len() / 5
    if column.n_unique() <= (FEW_VALUES if could_be_names else MANY_VALUES):
        return True
    least_share = 0.7 if could_be_names and column.n_unique() >= MANY_VALUES else 0.25  # Many bear the commonest names.
    return column.is_in(common).sum() >= least_share * column.len()


def _numbers(column: pl.Series) -> Array:
    """Return the numbers without their signs, and without any unit or letter beside them."""
    digits = column.str.replace_all("[ ']", "").str.extract(r"(\d[\d.,]*(?:e\+\d+)?)").str.replace(",", ".")
    numbers = digits.cast(pl.Float64, strict=False)
    return numbers.filter(numbers.is_finite()).to_numpy()


def _are_whole(numbers: Array) -> bool:
    return len(numbers) > 0 and bool(np.mean(numbers == np.round(numbers)) >= 0.95)


def _is_bell_shaped(numbers: Array) -> bool:
    """Return whether the numbers, or their logs, are nearly normal.

    It goes by the correlation in a normal probability plot, which is 0.98 for an even spread.
    """
    rising, expected = np.sort(numbers), ndtri((np.arange(len(numbers)) + 0.5) / len(numbers))
    varies = len(np.unique(numbers)) > FEW_VALUES
    return varies and any(np.corrcoef(each, expected)[0, 1] > 0.988 for each in (rising, np.log1p(rising)))
