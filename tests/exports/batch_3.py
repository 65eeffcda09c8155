"""Yet more traits, of kinds that are easy to overlook."""

import polars as pl
import polars.selectors as cs

from exports.batch_1 import ADMIT, DISCHARGE, NUMBER, for_each_patient, onto_encounters
from exports.hospital import END, IS_STAY
from exports.traits import Batch, Stage, in_english, in_files, in_text_files

FACTS, ROWS, LAYOUT, DECOYS, SAVING = Stage
trait = Batch()

TITLES = {"I": "Circulatory disease", "J": "Respiratory disease", "K": "Digestive disease", "N": "Renal disease"}
IN_SEVERAL_FILES = "a_file_for_each_year a_folder_of_years a_file_for_each_site years_overlap"


@trait(FACTS, 0.1)
def problem_list(export, dice):
    patients = export["patients"].filter(dice.some(0.6, export["patients"]))
    export["problems"] = patients.select(
        "patient_id",
        diagnosis_code=dice.picks(["I10", "E11.9", "J44.9", "I50.9", "N18.4", "F32.9", "E78.5"], patients),
        noted=pl.date(2019, 1, 1) + dice.days(0, 360, patients),
    )
    export.names["problems"] = export.say("problem_list", de="Dauerdiagnosen", fr="antecedents", es="antecedentes")
    export.headers["noted"] = export.say("NOTED_DATE", de="Erfasst am", fr="date_saisie", es="fecha_registro")


@trait(FACTS, 0.15)
def patients_who_were_never_admitted(export, dice):
    others = export["patients"].with_columns(pl.col("patient_id").str.reverse(), cs.date() - pl.duration(days=40))
    export.append("patients", others.join(export["patients"], on="patient_id", how="anti", maintain_order="left"))


@trait(FACTS, 0.1)
def short_patient_numbers(export, dice):
    """A study's own, from 1 on."""
    ids = export["patients"]["patient_id"]
    export.everywhere("patient_id", pl.col("patient_id").replace(ids, [str(n + 1) for n in range(len(ids))]))


@trait(FACTS, 0.1, needs="encounters.disposition")
def some_dispositions_are_blank(export, dice):
    is_lost = (pl.col("disposition") == "home") & dice.some(0.06, export["encounters"])
    export.put("encounters", disposition=pl.when(~is_lost).then("disposition"))


@trait(ROWS, 0.1, needs="results")
def tests_that_were_not_done(export, dice):
    rows = export["results"]
    undone = rows.filter(dice.some(0.02, rows)).with_columns(cs.temporal() + pl.duration(days=1), value=None)
    key = ["patient_id", "collected", "test"]
    export.append("results", undone.unique(key, maintain_order=True).join(rows, key, "anti", maintain_order="left"))


@trait(LAYOUT, 0.15, needs="diagnoses.rank")
def principal_on_the_row_and_the_rest_apart(export, dice):
    principal = export["diagnoses"].filter(rank=1).select("encounter_id", diagnosis="diagnosis_code")
    onto_encounters(export, principal)
    export["diagnoses"] = export["diagnoses"].filter(pl.col("rank") > 1).drop("rank")


@trait(LAYOUT, 0.1, needs="diagnoses.rank")
def ranks_from_zero(export, dice):
    export.put("diagnoses", rank=pl.col("rank") - 1)


@trait(LAYOUT, 0.15, needs="diagnoses.diagnosis_code")
def dates_of_the_stay_beside_each_diagnosis(export, dice):
    dates = export.facts["encounters"].select("encounter_id", stay_began="admit", stay_ended="discharge")
    export["diagnoses"] = export["diagnoses"].join(dates, on="encounter_id", maintain_order="left")
    export.headers |= {"stay_began": export.header("admit"), "stay_ended": export.header("discharge")}


@trait(DECOYS, 0.3, needs="diagnoses.diagnosis_code")
def a_title_beside_each_diagnosis(export, dice):
    chapter = pl.col("diagnosis_code").str.head(1).replace_strict(TITLES, default="Other condition")
    export.put("diagnoses", diagnosis_title=chapter + ", unspecified")
    export.headers["diagnosis_title"] = export.say("DX_NAME", de="Text", fr="libelle", es="descripcion")


@trait(DECOYS, 0.15, needs="results.value", unless="results.low")
def the_result_as_text_and_as_number(export, dice):
    export.put("results", value_number=NUMBER)
    export.headers["value_number"] = export.header("value") + "_numeric"


@trait(DECOYS, 0.12, needs="results.patient_id", when=lambda export: "birth_date" in export.facts["patients"])
def demographics_beside_each_result(export, dice):
    patients = export.facts["patients"].select("patient_id", born="birth_date")
    export["results"] = export["results"].join(patients, on="patient_id", maintain_order="left")
    export.put("results", years_old=(pl.col("collected").dt.date() - pl.col("born")).dt.total_days() // 365)
    export.headers |= {"born": export.header("birth_date"), "years_old": export.header("age")}


@trait(DECOYS, 0.1)
def days_in_intensive_care(export, dice):
    was_there = ((DISCHARGE - ADMIT).dt.total_days() > 3) & dice.some(0.3, export["encounters"])
    entered = pl.when(was_there).then(pl.col("admit") + pl.duration(days=1))
    export.put("encounters", icu_in=entered, icu_out=entered + pl.duration(days=2))
    export.headers["icu_in"] = export.say("ICU Admit Date", de="ITS Aufnahme", fr="entree_rea", es="ingreso_uci")
    export.headers["icu_out"] = export.say("ICU Discharge Date", de="ITS Entlassung", fr="sortie_rea", es="alta_uci")


@trait(DECOYS, 0.08)
def date_of_the_referral(export, dice):
    export.put("encounters", referred=ADMIT - dice.days(0, 20, export["encounters"]))
    export.headers["referred"] = export.say("Decision to Admit Date", de="Einweisungsdatum", es="fecha_solicitud")


@trait(DECOYS, 0.08)
def date_of_registration(export, dice):
    for_each_patient(export, "registered", lambda rows: pl.select(pl.date(1995, 1, 1) + dice.days(0, 8000, rows))[:, 0])
    export.headers["registered"] = export.say(
        "First Registered", de="Erstkontakt", fr="date_creation", es="alta_sistema"
    )


@trait(DECOYS, 0.4, needs="deaths")
def cause_of_death(export, dice):
    causes = ["I21.9", "C34.9", "J18.1", "I64", "G30.9"]
    export.free_codes |= set(causes)
    deaths = export["deaths"]
    export.put("deaths", cause=dice.picks(causes, deaths), certified=pl.col("death_date") + dice.days(1, 9, deaths))
    export.headers["cause"] = export.say("Underlying Cause", de="Todesursache", fr="cause", es="causa")
    export.headers["certified"] = export.say("Registration Date", de="Meldedatum", fr="date_acte", es="fecha_registro")


@trait(DECOYS, 0.08)
def remarks_over_several_lines(export, dice):
    rows = export["encounters"]
    remark = 'Daughter says "call first";\nring 202-555-01' + dice.integers(10, 99, rows).cast(str)
    export.put("encounters", comment=pl.when(dice.some(0.1, rows)).then(remark))
    export.headers["comment"] = export.say("Comments", de="Bemerkung", fr="commentaire", es="observaciones")
    export.identifiers.add("comment")


@trait(DECOYS, 0.1)
def columns_that_are_empty(export, dice):
    export.put("encounters", unused=pl.lit(None, pl.String), delivered=pl.lit(None, pl.Date))
    export.headers |= {"unused": "Filler", "delivered": export.say("Delivery Date", de="Entbindungsdatum")}


@trait(DECOYS, 0.08)
def table_of_appointments(export, dice):
    stays = export.facts["encounters"].filter(IS_STAY, DISCHARGE < END)
    export["appointments"] = stays.select(
        "patient_id",
        appointment=DISCHARGE + dice.days(7, 60, stays),
        attended=dice.picks(["Completed", "Completed", "No show", "Cancelled"], stays),
    )
    export.names["appointments"] = export.say("appointments", de="Termine", fr="rendez_vous", es="citas")
    export.headers["attended"] = "Appt Status"


@trait(DECOYS, 0.06)
def table_of_monthly_totals(export, dice):
    stays = export.facts["encounters"].filter(IS_STAY)
    export["totals"] = stays.group_by(month=ADMIT.dt.month_start()).agg(count=pl.len()).sort("month")
    export.names["totals"] = "summary"
    export.headers |= {"month": "Month", "count": "Admissions"}


@trait(DECOYS, 0.12, needs="diagnoses.rank", unless="encounters_sent_again")
def a_row_for_each_diagnosis(export, dice):
    """The stays were joined to their diagnoses, in order."""
    onto_encounters(export, export.tables.pop("diagnoses").select("encounter_id", "rank", "diagnosis_code"))
    export["encounters"] = export["encounters"].sort("admit", "encounter_id", "rank")


@trait(SAVING, 0.1, when=in_files)
def a_note_from_the_analyst(export, dice):
    export.other_files["README.txt"] = (
        "Hello,\n\nHere is the extract, as agreed.\nAsk if anything is unclear, and thanks.\n"
    )


@trait(SAVING, 0.12, needs="encounters.site", unless=IN_SEVERAL_FILES + " encounters_sent_again", when=in_files)
def a_file_for_each_site(export, dice):
    export.parts["encounters"] = lambda rows: {f"{{}} {site}": its for (site,), its in rows.group_by("site")}


@trait(SAVING, 0.05, unless=IN_SEVERAL_FILES + " encounters_sent_again numbered_rows", when=in_files)
def years_overlap(export, dice):
    """A second extract began a month before the first ended."""
    export.parts["encounters"] = lambda rows: {
        "{} 2019-2022": rows.filter(ADMIT.dt.year() <= 2022),
        "{} 2023-2024": rows.filter(pl.date(2022, 12, 1) <= ADMIT),
    }


@trait(SAVING, 0.2, unless=IN_SEVERAL_FILES, when=lambda export: export.style.container == "workbook")
def a_sheet_for_each_year(export, dice):
    export.parts["encounters"] = lambda rows: {
        str(year): its for (year,), its in rows.group_by(ADMIT.dt.year(), maintain_order=True)
    }


@trait(SAVING, 0.15, when=in_files)
def dated_file_names(export, dice):
    export.names = {table: f"REQ4471_{export.name(table)}_20250106" for table in export.tables}


@trait(SAVING, 0.06, unless="meaningless_headers numbered_rows", when=in_english)
def headers_with_a_prefix(export, dice):
    """As Hive writes them."""
    export.headers = {column: f"t.{export.header(column).lower()}" for column in export.columns()}


@trait(SAVING, 0.3, needs="results.encounter_id", when=in_text_files)
def ids_with_blanks_became_decimals(export, dice):
    """As pandas writes them."""
    export.put("results", encounter_id=pl.col("encounter_id").str.replace(r"^(\d+)$", "${1}.0"))
    export.own_styles.setdefault("results", {})["decimal"] = "."


@trait(SAVING, 0.08, needs="encounters.diagnosis", unless="padded_codes")
def code_and_title_in_one_cell(export, dice):
    chapter = pl.col("diagnosis").str.head(1).replace_strict(TITLES, default="Other condition")
    export.put("encounters", diagnosis=pl.col("diagnosis") + " - " + chapter)


@trait(SAVING, 0.06, needs="results.unit", unless="flags_in_the_result")
def units_in_the_result(export, dice):
    has_number = pl.col("value").str.contains(r"\d")
    export.put("results", value=pl.when(has_number).then(pl.format("{} {}", "value", "unit")).otherwise("value"))
    export.drop("results", "unit")


@trait(SAVING, 0.15, when=lambda export: in_text_files(export) and export.style.dates == "%Y-%m-%d")
def times_with_an_offset(export, dice):
    export.style.times = dice.pick(["T%H:%M:%SZ", " %H:%M:%S+00:00", "T%H:%M:%S+01:00"])


@trait(SAVING, 0.15, unless="day_numbers", when=in_text_files)
def dates_at_midnight(export, dice):
    for table, rows in export.tables.items():
        days = cs.date() - cs.by_name("collected", "admit", "discharge", require_all=False)
        export[table] = rows.with_columns(days.cast(pl.Datetime))


@trait(SAVING, 0.06, unless="title_above_the_header", when=in_text_files)
def separator_named_on_the_first_line(export, dice):
    export.style.above = (f"sep={export.style.separator}",)


@trait(SAVING, 0.06, unless="numbered_rows everything_quoted a_word_for_blanks", when=in_text_files)
def a_separator_ends_each_line(export, dice):
    export.style.line_end = export.style.separator + export.style.line_end


@trait(SAVING, 0.08, needs="encounters.disposition")
def words_changed_case_one_year(export, dice):
    def retouch(table, rows):
        is_late = pl.int_range(pl.len()) > pl.len() // 2
        words = pl.when(is_late).then(pl.col("disposition").str.to_uppercase()).otherwise("disposition")
        return rows.with_columns(disposition=words) if table == "encounters" else rows

    export.retouches.append(retouch)
