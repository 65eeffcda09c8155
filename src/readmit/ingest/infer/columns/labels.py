"""An encounter's class, urgency and disposition: by their words, or by what happens to the patients who have them."""

from typing import get_args

import polars as pl

from readmit.codes import words
from readmit.codes.dispositions import SYSTEMS, disposition_meaning
from readmit.codes.encounters import TYPE_CODES_BY_HEADER, class_meaning, type_meaning
from readmit.core import values
from readmit.core.settings import AdmissionsSettings, AdmissionType, Disposition, EncounterClass, Study, one_or_more
from readmit.core.values import normalise_name
from readmit.ingest.infer.drafts import Draft
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, Evidence, Fit
from readmit.ingest.infer.headers import (
    ADMIT,
    DISCHARGE,
    EMERGENCY,
    YES_NO,
    has_any,
    mentions,
    names_another_thing,
    says,
)
from readmit.ingest.infer.profiles import Profile, is_fixed_for, is_worded

CHANCE, ENOUGH_STAYS, FEW_TYPES, FEW_DISPOSITIONS = 1e-4, 15, 4, 15
OTHER_WORDS_FOR_YES = {"j": True, "ja": True, "s": True, "si": True, "sim": True, "o": True, "oui": True, "x": True}
OTHER_WORDS_FOR_YES |= {"nein": False, "non": False, "nee": False, "nao": False}
NIGHTS = (pl.col("discharge") - pl.col("admit")).dt.total_days()
IS_BACK = pl.col("discharge") < pl.col("admit").max().over("patient")
LISTS = {name: disposition_meaning([name]) for name in SYSTEMS}
HEADERS_OF_LISTS = {
    "sgb5": frozenset({"entlassung", "entlass", "entl"}),
    "p21": frozenset({"entlassung", "entlass", "entl"}),
    "pmsi": frozenset({"sortie"}),
    "cmbd": frozenset({"alta", "alt"}),
}
ARE_VISITS = (pl.col("overnight") <= 0.35) & (pl.col("two_nights") <= 0.03)
ARE_STAYS = pl.col("overnight") >= 0.7


def choose_class(draft: Draft, settings: AdmissionsSettings, rows: pl.DataFrame, study: Study) -> pl.Series:
    """Choose the class and ask about its values. Return whether each row is a stay, as far as is known."""
    meaning = class_meaning(settings.classes)
    if not (column := draft.choose("class", lambda column: _as_class(column, meaning, rows))):
        return pl.repeat(True, rows.height, eager=True)
    levels = _nights_by_level(column, rows)
    remarks = {level: f", of which {share:.0%} last a night" for level, share in levels["level", "overnight"].rows()}

    # A class that its rows contradict is asked about, unless the settings give it.
    common = levels.filter(pl.col("rows") >= ENOUGH_STAYS)
    short, long = common.filter(ARE_VISITS)["level"], common.filter(pl.col("two_nights") >= 0.5)["level"]
    doubted = [level for level in short if meaning(level) == "inpatient"]
    doubted += [level for level in long if meaning(level) in ("emergency", "outpatient")]
    doubted = [level for level in doubted if words.spelling(level) not in words.by_spelling(settings.classes)]
    draft.ask_meanings("classes", column, meaning, get_args(EncounterClass), doubted, remarks)
    by_nights = column.cells.is_in(levels.filter(ARE_STAYS)["level"].implode())
    return column.meanings(meaning).is_in(study.cohort.classes).fill_null(by_nights).fill_null(False)


def choose_urgency(draft: Draft, settings: AdmissionsSettings, rows: pl.DataFrame) -> None:
    """Choose `planned` and `emergency`.

    A column of yes and no is a flag only under a header that says of what, since in a column of types 1 may be
    anything.
    """
    meaning = type_meaning(settings.types)

    def as_type(column: Profile) -> Evidence:
        column = column.in_rows(rows["is_stay"])
        if not column.is_label:
            return CONTRADICTED if column.filled else ALLOWED
        if column.in_words(meaning) >= {"emergency", "elective"}:
            return Evidence(Fit.PROVE, "it holds types of admission")
        if "home" in map(disposition_meaning([]), column.levels):  # It says where patients came from.
            return CONTRADICTED
        is_coded = mentions(column.header, "diagnoses")
        has_a_type = any(meaning(level) in ("emergency", "elective") for level in column.levels if is_worded(level))
        if 1 < column.distinct <= FEW_TYPES and (has_a_type or has_any(column.header, ADMIT)) and not is_coded:
            return Evidence(Fit.SUGGEST, "its name or one of its values speaks of the admission")
        return _as_unknown_codes(column, draft, rows.filter("is_stay"), most=FEW_TYPES)

    draft.choose("planned", lambda column: ALLOWED if _is_plain_flag(column) else CONTRADICTED, ask=False)
    if not (column := draft.choose("emergency", as_type)):
        return
    column = column.in_rows(rows["is_stay"])
    if is_yes_or_no(column) and (has_any(column.header, EMERGENCY | YES_NO) or "emergency" in settings.columns):
        in_other_words = {level: yes_or_no(level) for level in column.levels if values.flag(level) is None}
        own = {level: "emergency" if yes else "other" for level, yes in in_other_words.items()}
        draft.found["types"] = own | settings.types
    else:
        published = words.by_code(TYPE_CODES_BY_HEADER.get(normalise_name(column.header), {}))
        is_published = set(map(words.spelling, column.levels)) <= published.keys()
        draft.found["types"] = (published if is_published else {}) | settings.types
        draft.ask_meanings("types", column, type_meaning(draft.found["types"]), get_args(AdmissionType))


def choose_disposition(draft: Draft, settings: AdmissionsSettings, rows: pl.DataFrame) -> pl.Series:
    """Choose the disposition and any flag of death. Return each row's standard disposition, as far as is known."""
    lists, stays = one_or_more(settings.dispositions), rows.filter("is_stay")
    meaning = disposition_meaning(lists)

    def judged(column: Profile) -> Evidence:
        column = column.in_rows(rows["is_stay"])
        evidence = _as_disposition(column, meaning, stays)
        if evidence == ALLOWED and column.distinct > 2:
            return _as_unknown_codes(column, draft, stays, most=FEW_DISPOSITIONS)
        return evidence

    flag = draft.choose("died", lambda column: _as_flag_of_death(column, rows))
    died = flag.meanings(lambda level: "died" if values.flag(level) else None) if flag else None
    if not (column := draft.choose("disposition", judged)):
        return pl.repeat(None, rows.height, dtype=pl.String, eager=True) if died is None else died
    of_stays = column.in_rows(rows["is_stay"])
    if not all(map(meaning, of_stays.levels)):
        fitting = [] if lists else _lists_with_all(of_stays)
        if proved := _proved_list(of_stays, fitting, stays):
            draft.found["dispositions"] = proved
            meaning = disposition_meaning([proved])
        else:
            _ask_about_dispositions(draft, of_stays, meaning, fitting, stays)
    elif "died" not in map(meaning, of_stays.levels) and "disposition" not in settings.columns and not flag:
        _ask_where_the_deaths_are(draft, column, [each for each in draft.unassigned if judged(each).weight > 0])
    return column.meanings(meaning) if died is None else died.fill_null(column.meanings(meaning))


def as_never_happening(column: Profile, rows: pl.DataFrame) -> Evidence:
    """Judge a column as a status by its stays: those that were booked and then cancelled never last a night."""
    stays = rows.filter("is_stay")
    if not 1 < column.distinct <= FEW_TYPES or stays.height < 10 * ENOUGH_STAYS:
        return ALLOWED
    levels = _nights_by_level(column.in_rows(rows["is_stay"]), stays)
    never = levels.filter(pl.col("overnight") == 0, pl.col("rows") >= 5)
    if never.height and never.height + levels.filter(ARE_STAYS).height == levels.height:
        return Evidence(Fit.SUGGEST, f"no stay with the value {never['level'][0]} lasts a night")
    return ALLOWED


def yes_or_no(level: str) -> bool | None:
    return OTHER_WORDS_FOR_YES.get(words.spelling(level), values.flag(level))


def is_yes_or_no(column: Profile) -> bool:
    return all(yes_or_no(level) is not None for level in column.levels)


def _as_class(column: Profile, meaning: words.Meaning, rows: pl.DataFrame) -> Evidence:
    """Judge a column as the class: by its words, or by whether its values part visits from stays by their nights."""
    if not column.is_label:
        return CONTRADICTED
    classes = set(map(meaning, column.levels)) - {None}
    if "inpatient" not in classes and column.in_words(type_meaning({})) >= {"emergency", "elective"}:
        return CONTRADICTED
    in_words = column.in_words(meaning)
    if len(in_words) > 1 and "inpatient" in in_words:
        return Evidence(Fit.PROVE, "it holds classes of encounter")
    is_the_length = column.is_number and (rows.select(NIGHTS).to_series() - column.numbers).n_unique() <= 3
    if column.distinct == 1 or (is_the_length and column.distinct > 3):
        return ALLOWED
    levels = _nights_by_level(column, rows)
    visits, stays = levels.filter(ARE_VISITS), levels.filter(ARE_STAYS)
    if visits["rows"].sum() < max(ENOUGH_STAYS, 0.03 * rows.height) or stays["rows"].sum() < 10:
        return ALLOWED
    is_known = set(map(meaning, stays["level"])) <= {"inpatient", "observation"} and all(map(meaning, visits["level"]))
    fit = Fit.PROVE if is_known else Fit.SUGGEST
    doubted = names_another_thing(column.header)  # A type of bill or a department may be all that tells a visit.
    reason = "some of its values hardly last a night, and others nearly always do"
    return Evidence(fit, reason, weight=-column.distinct, doubted=doubted)


def _nights_by_level(column: Profile, rows: pl.DataFrame) -> pl.DataFrame:
    """Return each value's rows, and the shares of them that last one night and two. A row without an end lasts none."""
    nights = rows.select(level=column.cells, nights=NIGHTS.fill_null(0)).drop_nulls()
    shares = {"overnight": (pl.col("nights") >= 1).mean(), "two_nights": (pl.col("nights") >= 2).mean()}
    return nights.group_by("level").agg(rows=pl.len(), **shares).sort("level")


def _is_plain_flag(column: Profile) -> bool:
    return all(values.flag(level) is not None or is_worded(level) for level in column.levels)


def _as_unknown_codes(column: Profile, draft: Draft, stays: pl.DataFrame, most: int) -> Evidence:
    """Doubt any column of a few codes, if the headers are in a language that is not understood.

    The header of the date of admission shows that. No header then rules a column out.
    """
    admit = draft.columns.get("admit")
    if not admit or mentions(admit.header, "admit", "start") or names_another_thing(column.header):
        return ALLOWED
    are_codes = 1 < column.distinct <= most and not any(map(is_worded, column.levels))
    if are_codes and column.filled >= 0.9 * stays.height and not is_fixed_for(column.cells, stays["patient"]):
        return Evidence(Fit.SUGGEST, "it has a few codes, which differ between a patient's stays")
    return ALLOWED


def _as_flag_of_death(column: Profile, rows: pl.DataFrame) -> Evidence:
    """Judge a flag of death in that stay. One that says who has died since is also on stays that others follow."""
    if not says(column.header, "died") or not all(values.flag(level) is not None for level in column.levels):
        return CONTRADICTED
    stays = rows.with_columns(back=IS_BACK, marked=column.cells.is_in(list(filter(values.flag, column.levels))))
    marked = stays.filter("is_stay", "marked")
    if marked.filter("back").height > max(1, marked.height / 50):
        return CONTRADICTED
    return Evidence(Fit.SUGGEST, "nobody comes back after the stays that it marks") if marked.height else ALLOWED


def _as_disposition(column: Profile, meaning: words.Meaning, stays: pl.DataFrame) -> Evidence:
    """Judge a column as the disposition. The weight is 1 if it shows deaths."""
    if not column.filled:
        return ALLOWED._replace(weight=-1)
    if column.distinct > 100 or column.is_date:
        return CONTRADICTED
    in_words = column.in_words(meaning)
    if {"died", "home"} <= in_words:
        return Evidence(Fit.PROVE, "it holds dispositions, among them death", 1)
    if "died" in map(meaning, column.levels):
        return Evidence(Fit.SUGGEST, "it has a word for death", 1)
    if not column.is_label:
        return ALLOWED
    if _values_without_returns(column, stays):
        return Evidence(Fit.SUGGEST, "after one of its values nobody comes back", 1)
    if _proved_list(column, _lists_with_all(column), stays):
        return Evidence(Fit.SUGGEST, "its codes are those of a published list of dispositions", 1)
    if {"home"} < in_words and not has_any(column.header, ADMIT):
        return Evidence(Fit.SUGGEST, "it holds places that patients go to")
    if not 2 < column.distinct <= FEW_DISPOSITIONS or names_another_thing(column.header):
        return ALLOWED
    if has_any(column.header, DISCHARGE):
        return Evidence(Fit.SUGGEST, "its name speaks of the discharge")
    if _marks_transfers(column, stays):
        return Evidence(Fit.SUGGEST, "after one of its values a stay follows at once")
    return ALLOWED


def _marks_transfers(column: Profile, stays: pl.DataFrame) -> bool:
    """Return whether one of its values is on the stays that another follows at once, and on few others."""
    next_admit = pl.col("admit").shift(-1).over("patient", order_by=["admit", "discharge"])
    is_followed = (next_admit - pl.col("discharge")).dt.total_days().is_between(0, 1).fill_null(False)
    levels = stays.select(level=column.cells, followed=is_followed).group_by("level").agg(pl.len(), pl.sum("followed"))
    is_mostly_followed = (pl.col("followed") >= 5) & (pl.col("followed") >= 0.7 * pl.col("len"))
    return not levels.filter(is_mostly_followed, pl.col("len") < stays.height / 4).is_empty()


def _values_without_returns(column: Profile, stays: pl.DataFrame) -> list[str]:
    """Return the values after which a patient is never seen again, beyond chance, as after a death."""
    rows = stays.select(level=column.cells, back=IS_BACK).drop_nulls()
    levels = rows.group_by("level").agg(rows=pl.len(), back=pl.col("back").sum())
    never_back_by_chance = (1 - pl.col("back").sum() / pl.col("rows").sum()) ** pl.col("rows")
    is_final = (pl.col("back") <= pl.col("rows") / 100) & (never_back_by_chance < CHANCE)
    return sorted(levels.filter(is_final, pl.col("rows") < rows.height / 4)["level"])


def _lists_with_all(column: Profile) -> list[str]:
    return [name for name, meaning in LISTS.items() if all(map(meaning, column.levels))]


def _proved_list(column: Profile, fitting: list[str], stays: pl.DataFrame) -> str | None:
    """Return the only published list by which most patients go home, some die, and the dead are not seen again.

    A hospital's own numbers may fit a short list by chance, so those need a header in their language.
    """

    def is_proved(name: str) -> bool:
        meanings = column.meanings(LISTS[name])
        dead = stays.select(IS_BACK).to_series().filter(meanings == "died")
        is_its_header = name not in HEADERS_OF_LISTS or has_any(column.header, HEADERS_OF_LISTS[name])
        goes_home = meanings.mode().to_list() == ["home"]
        return is_its_header and goes_home and dead.len() >= 3 and dead.sum() <= dead.len() / 50

    proved = [name for name in fitting if column.distinct >= 3 and is_proved(name)]
    return proved[0] if len(proved) == 1 else None


def _ask_about_dispositions(
    draft: Draft, column: Profile, meaning: words.Meaning, fitting: list[str], stays: pl.DataFrame
) -> None:
    """Ask what the unknown values mean. A `fitting` list is offered if it takes those without returns for deaths."""
    without_returns = _values_without_returns(column, stays)
    remarks = dict.fromkeys(without_returns, ", and nobody comes back after it")
    choices = (*get_args(Disposition), "still_in_hospital", "unknown")
    likely = tuple(name for name in fitting if all(LISTS[name](level) == "died" for level in without_returns))
    draft.ask_meanings("dispositions", column, meaning, choices, remarks=remarks, lists=likely)


def _ask_where_the_deaths_are(draft: Draft, chosen: Profile, with_deaths: list[Profile]) -> None:
    if with_deaths:
        choices = [*with_deaths, chosen]
        headers = [column.header for column in choices]
        text = f"'{chosen.header}' shows no deaths, and '{headers[0]}' seems to. Which column is the disposition?"
        draft.ask("columns.disposition", text, headers, examples=tuple(column.example() for column in choices))
