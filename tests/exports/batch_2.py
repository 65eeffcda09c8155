"""Further traits."""

import polars as pl
import polars.selectors as cs

from exports.batch_1 import ADMIT, DISCHARGE, NUMBER, TEST, by_year, for_each_patient, spread
from exports.hospital import IS_STAY
from exports.traits import Batch, Stage, in_english, in_files, in_text_files

FACTS, ROWS, LAYOUT, DECOYS, SAVING = Stage
trait = Batch()


@trait(FACTS, 0.2, unless="no_clinic_visits")
def observation_stays(export, dice):
    is_short = IS_STAY & ((DISCHARGE - ADMIT).dt.total_days() <= 2) & dice.some(0.6, export["encounters"])
    export.put("encounters", **{"class": pl.when(is_short).then(pl.lit("observation")).otherwise("class")})


@trait(FACTS, 0.3, needs="encounters.disposition", unless="no_clinic_visits")
def visits_end_at_home(export, dice):
    export.put("encounters", disposition=pl.when(IS_STAY).then("disposition").otherwise(pl.lit("home")))


@trait(FACTS, 0.3, unless="no_clinic_visits")
def clinic_visits_have_no_end(export, dice):
    export.put("encounters", discharge=pl.when(pl.col("class") != "outpatient").then("discharge"))


@trait(FACTS, 0.15)
def some_stays_are_not_coded(export, dice):
    encounters = export["encounters"]
    uncoded = encounters.filter(dice.some(0.05, encounters))
    export["diagnoses"] = export["diagnoses"].join(uncoded, on="encounter_id", how="anti", maintain_order="left")


NATIONAL_PROCEDURES = {
    "opcs4": ["W401", "J183", "K751", "M653", "G459", "H012", "X403", "U201", "E852", "L912", "W191"],
    "ops": ["5-822.g1", "5-511.11", "8-837.m0", "5-601.00", "1-632.0", "5-470.11", "8-854.2", "3-052", "8-706"],
    "ccam": ["NFKA008", "HMFC004", "DDAF006", "JGFA015", "HEQE002", "HHFA016", "JVJF004", "DZQM006", "GLLD003"],
}
SYSTEM_OF = {"nhs": "opcs4", "german": "ops", "section21": "ops", "french": "ccam"}


@trait(FACTS, 0.9, needs="procedures", when=lambda export: export.dialect.name in SYSTEM_OF)
def national_procedure_codes(export, dice):
    export.procedure_system = SYSTEM_OF[export.dialect.name]
    codes = dice.picks(NATIONAL_PROCEDURES[export.procedure_system], export["procedures"])
    export.put("procedures", procedure_code=codes)


@trait(FACTS, 0.25, needs="results", unless="results_without_times")
def a_second_sample_in_a_day(export, dice):
    results = export["results"]
    again = results.filter(TEST.is_in(["K", "GLUCOSE"]), NUMBER.is_not_null(), dice.some(0.2, results))
    again = again.with_columns(cs.datetime() + pl.duration(hours=5), value=(NUMBER * 0.9).round(1).cast(str))
    export["results"] = pl.concat([again, results]).sort("patient_id", maintain_order=True)


@trait(FACTS, 0.12)
def vital_signs(export, dice):
    stays = export["encounters"].filter(IS_STAY)
    taken = pl.concat([stays.select("patient_id", collected=day) for day in ("admit", "discharge")])
    taken = taken.drop_nulls().unique(maintain_order=True)
    signs = {"PULSE": (84, 13, "/min"), "TEMP": (37, 0.5, "°C"), "SBP": (132, 17, "mmHg")}
    export["vitals"] = pl.concat(
        taken.with_columns(test=pl.lit(sign), value=dice.numbers(usual, sd, taken).cast(str), unit=pl.lit(unit))
        for sign, (usual, sd, unit) in signs.items()
    )
    names = export.say("Pulse,Temperature,Systolic BP", de="Puls,Temperatur,RR systolisch", fr="Pouls,Température,PAS")
    export.words["test"] |= dict(zip(signs, names.split(","), strict=True))
    export.names["vitals"] = export.say("vitals", de="Vitalwerte", fr="constantes", es="constantes", nl="metingen")


@trait(FACTS, 0.35, needs="results.encounter_id")
def results_of_stays_only(export, dice):
    export["results"] = export["results"].join(
        export["encounters"], on="encounter_id", how="semi", maintain_order="left"
    )


@trait(ROWS, 0.4, needs="results.result_status")
def preliminary_results(export, dice):
    rows = export["results"]
    early = rows.filter(pl.col("result_status") == "final", NUMBER.is_not_null(), dice.some(0.02, rows))
    early = early.with_columns(value=(NUMBER * 1.1).round(1).cast(str), result_status=pl.lit("preliminary"))
    export["results"] = pl.concat([early, rows]).sort("patient_id", "collected", maintain_order=True)


@trait(ROWS, 0.4, needs="encounters.version")
def versions_are_numbered(export, dice):
    export.put("encounters", version=pl.col("version").rank("dense").over("encounter_id"))
    export["encounters"] = dice.shuffled(export["encounters"])
    export.headers["version"] = export.say("record_version", de="Version", fr="version", es="version")


@trait(ROWS, 0.2, unless="encounters_sent_again")
def rows_in_no_order(export, dice):
    export["encounters"] = dice.shuffled(export["encounters"])


@trait(LAYOUT, 0.7, needs="results_of_stays_only")
def results_by_encounter_alone(export, dice):
    export.drop("results", "patient_id")


@trait(LAYOUT, 0.6, needs="vitals")
def a_column_for_each_vital_sign(export, dice):
    spread(export, "vitals", with_units=False)


@trait(LAYOUT, 0.12, needs="results.unit")
def spellings_of_units(export, dice):
    others = {"mmol/L": "mmol/l", "mg/dL": "MG/DL", "g/dL": "g/dl", "10^9/L": dice.pick(["x10^9/L", "K/uL", "10*3/uL"])}
    is_other = dice.some(0.35, export["results"])
    export.put("results", unit=pl.when(is_other).then(pl.col("unit").replace(others)).otherwise("unit"))


@trait(LAYOUT, 0.1, needs="results.unit", unless="two_units")
def no_units(export, dice):
    export.drop("results", "unit")


@trait(LAYOUT, 0.15, unless="stays_without_times")
def date_and_time_of_stays_apart(export, dice):
    for column, day in {"admit": ADMIT, "discharge": DISCHARGE}.items():
        export.put("encounters", **{column: day, f"{column}_clock": pl.col(column).dt.time()})
    words = export.say("Admit Date,Admit Time,Disch Date,Disch Time", de="Aufn.Datum,Aufn.Zeit,Entl.Datum,Entl.Zeit")
    export.headers |= dict(zip(["admit", "admit_clock", "discharge", "discharge_clock"], words.split(","), strict=True))


@trait(LAYOUT, 0.15, needs="encounters.disposition", unless="disposition_in_codes")
def a_code_beside_the_disposition(export, dice):
    export.words["disposition_code"] = {name: str(200 + n) for n, name in enumerate(export.words["disposition"])}
    export.headers["disposition_code"] = export.header("disposition") + "_ID"
    export.put("encounters", disposition_code="disposition")


@trait(LAYOUT, 0.1, needs="encounters.emergency", unless="admission_type_in_codes")
def emergency_as_yes_or_no(export, dice):
    yes, no = dice.pick(
        [("1", "0"), export.say(("Y", "N"), de=("J", "N"), fr=("O", "N"), es=("S", "N"), nl=("J", "N"))]
    )
    export.words["emergency"] = {"emergency": yes, "elective": no}
    export.headers["emergency"] = export.say(
        "Emergency Admission", de="Notfall", fr="urgence", es="urgente", nl="spoed"
    )


@trait(DECOYS, 0.12)
def diagnosis_on_admission(export, dice):
    symptoms = ["R55", "R50.9", "R42", "R11.2", "R06.00", "R07.89"]
    export.free_codes |= set(symptoms)
    export.put("encounters", admitted_for=dice.picks(symptoms, export["encounters"]))
    export.headers["admitted_for"] = export.say("Admitting Dx", de="Aufnahmediagnose", fr="motif", es="motivo_ingreso")


@trait(DECOYS, 0.25, needs="diagnoses.diagnosis_code")
def present_on_admission(export, dice):
    export.put("diagnoses", on_admission=dice.picks(["Y", "Y", "Y", "N"], export["diagnoses"]))
    export.headers["on_admission"] = "POA"


@trait(DECOYS, 0.2, needs="diagnoses.diagnosis_code")
def code_system_on_each_row(export, dice):
    export.put("diagnoses", code_system=pl.lit(dice.pick(["ICD-10-CM", "ICD10", "10"])))
    export.headers["code_system"] = export.say(dice.pick(["DX_TYPE", "code_type", "icd_version"]), de="Katalog")


@trait(DECOYS, 0.15)
def source_of_admission(export, dice):
    sources = ["Home", "Home", "Emergency Room", "Clinic", "Skilled Nursing Facility", "Transfer from another hospital"]
    words = export.say(sources, de=["Zuhause", "Notaufnahme", "Pflegeheim"], fr=["Domicile", "Urgences", "Transfert"])
    export.put("encounters", came_from=dice.picks(words, export["encounters"]))
    export.headers["came_from"] = export.say("Admit Source", de="Herkunft", fr="mode_entree", es="procedencia")


@trait(DECOYS, 0.25, when=in_english)
def payer_and_marital_status(export, dice):
    for_each_patient(export, "payer", lambda rows: dice.picks(["Medicare", "Medicaid", "Commercial", "Self-pay"], rows))
    for_each_patient(export, "marital", lambda rows: dice.picks(["M", "S", "W", "D"], rows))
    export.headers |= {"payer": "Financial Class", "marital": "Marital Status"}


@trait(DECOYS, 0.1)
def date_of_the_extract(export, dice):
    export.put("encounters", extracted=pl.datetime(2025, 1, 6, 3, 15))
    export.headers["extracted"] = export.say("extract_date", de="Stand", fr="date_extraction", es="fecha_extraccion")


@trait(DECOYS, 0.15, needs="results.value", unless="reference_range_and_flag")
def limits_in_two_columns(export, dice):
    low, high = (NUMBER.quantile(share).over("test") for share in (0.1, 0.9))
    export.put("results", low=low, high=high)
    export.headers |= {"low": export.say("ref_low", de="Norm von"), "high": export.say("ref_high", de="Norm bis")}


@trait(DECOYS, 0.15, needs="results", unless="results_without_times date_and_time_of_results_apart")
def time_of_the_order(export, dice):
    export.put("results", ordered=pl.col("collected") - pl.duration(minutes=dice.integers(10, 900, export["results"])))
    export.headers["ordered"] = export.say("order_time", de="Anforderung", fr="date_demande", es="fecha_peticion")


@trait(DECOYS, 0.1)
def data_dictionary(export, dice):
    headers = [export.header(column) for column in export["encounters"].columns]
    export["dictionary"] = pl.DataFrame({"field": headers, "remark": "As recorded in the source system"})
    export.names["dictionary"] = "data_dictionary"
    export.headers |= {"field": "Field", "remark": "Description"}


@trait(SAVING, 0.08)
def rows_repeated_by_a_join(export, dice):
    rows = export["encounters"].with_row_index()
    export["encounters"] = pl.concat([rows, rows.filter(dice.some(0.04, rows))]).sort("index").drop("index")


@trait(SAVING, 0.1, when=in_text_files)
def numbered_rows(export, dice):
    """As pandas and R write them."""
    first = dice.pick([0, 1])
    export.tables = {table: rows.with_row_index("row", first) for table, rows in export.tables.items()}
    export.headers["row"] = dice.pick(["", "Unnamed: 0"])
    export.identifiers.add("row")


@trait(SAVING, 0.1, when=in_text_files)
def placeholder_dates(export, dice):
    never = dice.pick([pl.date(9999, 12, 31), pl.date(1900, 1, 1), pl.date(2100, 12, 31)])
    export.everywhere("death_date", pl.col("death_date").fill_null(never))


@trait(SAVING, 0.06, unless="placeholder_dates", when=lambda export: in_text_files(export) and in_english(export))
def oracle_dates(export, dice):
    export.style.dates, export.style.times = "%d-%b-%y", " %I.%M.%S.000000 %p"


@trait(SAVING, 0.15, needs="stays_without_times", unless="placeholder_dates", when=in_text_files)
def day_numbers(export, dice):
    export.style.day_numbers = dice.pick(["excel", "sas"])


@trait(SAVING, 0.15, needs="results", when=in_files)
def results_from_another_system(export, dice):
    dates = dice.pick(["%Y-%m-%d", "%d/%m/%Y", "%d-%b-%Y"])
    export.own_styles["results"] = {"container": "csv", "dates": dates, "times": " %H:%M", "day_numbers": None}


@trait(SAVING, 0.06, when=in_text_files)
def footer_of_a_sql_client(export, dice):
    export.style.below = ("", "Completion time: 2025-01-06T03:15:42.1234567-05:00")


@trait(SAVING, 0.06, when=in_text_files)
def padded_codes(export, dice):
    """From columns of a fixed width."""
    codes = cs.matches(r"^(diagnosis|(diagnosis|secondary)_(\d+|code)|class|disposition|test)$")
    export.retouches.append(lambda table, rows: rows.with_columns(codes.str.pad_end(12)))


@trait(SAVING, 0.6, when=lambda export: export.dialect.name == "nhs" and export.has("codes_without_dots"))
def fillers_and_dashes(export, dice):
    codes = cs.matches(r"^(diagnosis|secondary)_\d+$")
    export.retouches.append(lambda table, rows: rows.with_columns(codes.str.pad_end(4, "X").fill_null("-")))


@trait(SAVING, 0.06, needs="results.value")
def flags_in_the_result(export, dice):
    is_high = NUMBER.quantile(0.95).over("test") < NUMBER
    export.put(
        "results", value=pl.when(is_high).then(pl.col("value") + dice.pick([" H", " (H)", "*"])).otherwise("value")
    )


@trait(SAVING, 0.06, unless="a_file_for_each_year", when=in_files)
def a_folder_of_years(export, dice):
    export.parts["encounters"] = lambda rows: by_year(rows, "{}/YEAR")


@trait(SAVING, 0.05, when=lambda export: export.style.container == "csv")
def compressed(export, dice):
    export.style.container = "csv.gz"
