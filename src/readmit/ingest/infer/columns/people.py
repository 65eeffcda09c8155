"""The columns that say who a patient is: birth, death, sex and age. They may be on the stays' rows, or apart."""

from functools import partial

import polars as pl

from readmit.codes import words
from readmit.codes.dispositions import disposition_meaning
from readmit.core.values import normalise_name
from readmit.ingest.converters.patients import SEXES
from readmit.ingest.infer.drafts import Draft
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, Evidence, Fit
from readmit.ingest.infer.headers import has_any, mentions, says
from readmit.ingest.infer.profiles import ENOUGH_ROWS, MOST_LABELS, Profile, is_fixed_for

FEMALE = "f w v k female woman weiblich frau mujer femenino femme feminin femmina femminile donna vrouw feminino"
MALE = "m h male man mann mannlich maennlich hombre varon masculino homme masculin maschio maschile uomo"
SEX_WORDS = words.by_code({"F": f"{FEMALE} kvinna kvinne kvinde kobieta", "M": f"{MALE} mand mezczyzna"})
STATUS = frozenset({"status", "vital"})
ADULT_DAYS = 30 * 365


def choose_people(draft: Draft, patient: Profile, lives: pl.DataFrame) -> None:
    """Choose the columns of birth, death, sex and age. `lives` is `Stays.lives`."""
    row_lives = patient.cells.to_frame("patient").join(lives, on="patient", how="left", maintain_order="left")
    is_of_deaths = mentions(draft.sample.title, "death_date")
    draft.choose("birth_date", lambda column: _as_birth(column, row_lives))
    draft.choose("death_date", lambda column: _as_death(column, row_lives, lives.height, is_of_deaths))
    if "death_date" in draft.columns:
        as_second_death = partial(_as_second_death, row_lives=row_lives, patients=lives.height)
        draft.choose("second_death_date", as_second_death, "death_date")
    draft.choose("followed_until", lambda column: ALLOWED if column.is_date else CONTRADICTED)
    draft.choose("age", lambda column: _as_age(column, patient, draft.columns.get("admit")), ask=False)
    if sex := draft.choose("sex", lambda column: _as_sex(column, patient), ask=False):
        _name_sexes(draft, sex)


def leave_out_vital_statuses(draft: Draft) -> None:
    """Leave out any column on whether a patient was alive at the time of the export, and the date of that."""
    meaning = disposition_meaning([])
    statuses = [each for each in draft.unassigned if each.distinct <= 3 and "died" in map(meaning, each.levels)]
    if statuses := [each for each in statuses if normalise_name(each.header) not in draft.reserved]:
        draft.leave_out(
            [*statuses, *(each for each in draft.unassigned if each.is_date and has_any(each.header, STATUS))]
        )


def _as_birth(column: Profile, row_lives: pl.DataFrame) -> Evidence:
    """Judge a column as the date of birth, of which each patient has one, long before their stays."""
    if not column.is_date:
        return CONTRADICTED
    if not is_fixed_for(column.days, row_lives["patient"]):
        return Evidence(Fit.CONTRADICT, "patients have several of it")
    age = (row_lives["first"] - column.days).dt.total_days().drop_nulls()
    if age.len() < ENOUGH_ROWS or (age > 365).sum() < age.len() / 3:
        return ALLOWED
    fit = Fit.PROVE if (age > ADULT_DAYS).sum() > age.len() / 3 else Fit.SUGGEST
    return Evidence(fit, "each patient has one, years before their stays")


def _as_death(column: Profile, row_lives: pl.DataFrame, patients: int, is_of_deaths: bool) -> Evidence:
    """Judge a column as the date of death.

    Any date that only some patients have, and that is their last, could be one. But so could an appointment.
    """
    if not column.is_date:
        is_unreadable = column.distinct > MOST_LABELS and not column.is_number
        return Evidence(Fit.CONTRADICT, "its dates cannot be read" if is_unreadable else "")
    rows = row_lives.with_columns(day=column.days).drop_nulls(["day", "last"]).unique(["patient", "day"])
    rows = rows.filter(pl.col("day") < pl.col("last").max().dt.offset_by("10y"))  # Later ones are blanks.
    before_a_stay = rows.filter(pl.col("day") < pl.col("last")).height
    if before_a_stay > max(2, 0.1 * rows.height) or not is_fixed_for(column.days, row_lives["patient"]):
        return Evidence(Fit.CONTRADICT, "patients have stays after it, or several of it")
    if rows.filter(pl.col("day") == pl.col("left"), pl.col("died").is_null()).height > max(10, patients / 2):
        return Evidence(Fit.CONTRADICT, "for most patients it is the day of their last discharge")
    if is_of_deaths:
        return Evidence(Fit.PROVE, "the table is of deaths, and no stay comes after it")
    in_hospital = rows.drop_nulls("died")
    agreeing = in_hospital.filter(pl.col("day") == pl.col("died")).height
    if rows.is_empty() or rows.height > 0.9 * patients or (in_hospital.height >= 5 and not agreeing):
        return ALLOWED
    if agreeing >= max(3, 0.9 * in_hospital.height) and rows.height < 0.6 * patients:
        return Evidence(Fit.PROVE, "only some patients have it, and for those who died in hospital it is that day")
    return Evidence(Fit.SUGGEST, "only some patients have it, and no stay comes after it")


def _as_second_death(column: Profile, row_lives: pl.DataFrame, patients: int) -> Evidence:
    fits = column.is_date and says(column.header, "death_date") and _as_death(column, row_lives, patients, False).fit
    return ALLOWED if fits else CONTRADICTED


def _as_age(column: Profile, patient: Profile, admit: Profile | None) -> Evidence:
    """Judge a column as the age, which rises by one each year."""
    ages = column.cells.str.extract(r"(?i)^(\d+)([.,]\d+)?\s*(\+|y|yrs?|years?)?$").cast(pl.Float64, strict=False)
    if (ages <= 125).sum() < 0.8 * column.filled:
        return CONTRADICTED
    if admit is None or column.distinct < 10:
        return ALLOWED
    years = admit.days.cast(pl.Int64) / 365.25
    rows = pl.DataFrame({"patient": patient.cells, "age": ages, "year": years}).drop_nulls()
    rises = rows.sort("year").group_by("patient").agg(pl.all().last() - pl.all().first()).filter(pl.col("year") > 1.5)
    keeps_pace = rises.filter((pl.col("age") - pl.col("year")).abs() < 1.01).height >= max(10, 0.9 * rises.height)
    return Evidence(Fit.PROVE, "it rises by one in each year of a patient's life") if keeps_pace else ALLOWED


def _as_sex(column: Profile, patient: Profile) -> Evidence:
    if not column.is_label:
        return CONTRADICTED
    sexes = column.meanings(_sex)
    is_sex = sexes.count() >= 0.9 * column.filled and (set(sexes.drop_nulls()) == {"F", "M"} or _is_spanish(column))
    if is_sex and is_fixed_for(column.cells, patient.cells) and patient.distinct >= ENOUGH_ROWS:
        return Evidence(Fit.PROVE, "it holds sexes")
    return ALLOWED


def _name_sexes(draft: Draft, column: Profile) -> None:
    """Set `sexes` for words that the converter does not know. Numbers stay, since 1 is a man in only some systems."""
    sexes = {level: sex for level in column.levels if (sex := _sex(level))}
    if _is_spanish(column):
        sexes = {level: "F" if level.upper() == "M" else "M" for level in sexes}
    if not draft.given.sexes and any(SEXES.get(level.lower()) != sex for level, sex in sexes.items()):
        draft.found["sexes"] = sexes


def _is_spanish(column: Profile) -> bool:
    """Return whether M stands for mujer, beside H for hombre or V for varón."""
    letters = {level.upper() for level in column.levels}
    return letters >= {"H", "M"} or (letters >= {"V", "M"} and has_any(column.header, frozenset({"sexo"})))


def _sex(level: str) -> str | None:
    return SEX_WORDS.get(words.spelling(level))
