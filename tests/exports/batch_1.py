"""The commonest traits."""

import polars as pl
import polars.selectors as cs

from exports.dialects import TESTS
from exports.hospital import END, IS_STAY, converted
from exports.traits import Batch, Stage, in_another_language, in_english, in_files, in_text_files
from readmit.simulation.extract import SYLLABLES

FACTS, ROWS, LAYOUT, DECOYS, SAVING = Stage
trait = Batch()

TEST, NUMBER = pl.col("test"), pl.col("value").cast(float, strict=False)
ADMIT, DISCHARGE = pl.col("admit").dt.date(), pl.col("discharge").dt.date()
IS_ED = pl.col("class") == "emergency"
SAMPLE = ["patient_id", "collected"]
WARDS = ["4 West", "5 East", "CCU", "AMU", "Ortho", "7 North"]


@trait(FACTS, 1)
def patient_ids(export, dice):
    patients = export["patients"]
    numbers = dice.ids(7, patients)
    hashes = [dice.random.bytes(8).hex() for _ in numbers]
    ids = dice.pick([numbers, numbers, numbers.str.zfill(10), "M" + numbers, dice.ids(10, patients), hashes])
    export.everywhere("patient_id", pl.col("patient_id").replace_strict(patients["patient_id"], ids))


@trait(FACTS, 1)
def encounter_ids(export, dice):
    encounters = export["encounters"]
    rising = (dice.integers(1, 900, encounters).cum_sum() + dice.pick([200_000, 40_000_000, 6_100_000_000])).cast(str)
    ids = dice.pick([rising, rising, "V" + rising, dice.ids(9, encounters)])
    export.everywhere("encounter_id", pl.col("encounter_id").replace(encounters["encounter_id"], ids))


@trait(FACTS, 0.6)
def no_clinic_visits(export, dice):
    export["encounters"] = export["encounters"].filter(pl.col("class") != "outpatient")
    stays = export["encounters"].filter(IS_STAY)
    export["diagnoses"] = export["diagnoses"].join(stays, on="encounter_id", how="semi", maintain_order="left")


@trait(FACTS, 0.4, needs="no_clinic_visits")
def no_ed_visits(export, dice):
    export["encounters"] = export["encounters"].filter(IS_STAY)


@trait(FACTS, 0.5)
def no_open_stays(export, dice):
    export["encounters"] = export["encounters"].drop_nulls("discharge")
    for table in ("diagnoses", "procedures"):
        export[table] = export[table].join(export["encounters"], on="encounter_id", how="semi", maintain_order="left")


@trait(FACTS, 0.4)
def stays_without_times(export, dice):
    export.put("encounters", admit=ADMIT, discharge=DISCHARGE)


@trait(FACTS, 0.2)
def no_results(export, dice):
    del export.tables["results"]


@trait(FACTS, 0.7)
def no_medications(export, dice):
    del export.tables["medications"]


@trait(FACTS, 0.5)
def no_procedures(export, dice):
    del export.tables["procedures"]


@trait(FACTS, 0.5, needs="procedures")
def undated_procedures(export, dice):
    export.drop("procedures", "procedure_date")


@trait(FACTS, 0.1)
def principal_diagnosis_only(export, dice):
    export["diagnoses"] = export["diagnoses"].filter(rank=1)


@trait(FACTS, 0.08)
def no_disposition(export, dice):
    export.drop("encounters", "disposition")


@trait(FACTS, 0.15)
def no_admission_type(export, dice):
    export.drop("encounters", "emergency")


@trait(FACTS, 0.55)
def no_site(export, dice):
    export.drop("encounters", "site")


@trait(FACTS, 0.25)
def no_death_dates(export, dice):
    export.drop("patients", "death_date")


@trait(FACTS, 0.3)
def age_on_the_rows(export, dice):
    rows = export["encounters"].join(export["patients"], on="patient_id", maintain_order="left")
    export.put("encounters", age=rows.select((ADMIT - pl.col("birth_date")).dt.total_days() * 4 // 1461).to_series())
    if dice.chance(0.7):
        export.drop("patients", "birth_date")


@trait(FACTS, 0.25, needs="encounters.disposition")
def disposition_in_codes(export, dice):
    in_codes(export, "disposition")


@trait(FACTS, 0.2, needs="encounters.emergency")
def admission_type_in_codes(export, dice):
    in_codes(export, "emergency")


@trait(FACTS, 0.12, unless="no_ed_visits")
def class_in_codes(export, dice):
    in_codes(export, "class")


def in_codes(export, column):
    export.words[column] = export.dialect.words(column, "codes")
    export.headers[column] = export.header(column) + export.dialect.cells.get("code ending", "")


@trait(FACTS, 0.15)
def sex_in_codes(export, dice):
    export.words["sex"] = {"M": "1", "F": "2"}


@trait(FACTS, 1, needs="results", when=lambda export: export.dialect["units"] == "si")
def si_units(export, dice):
    results = converted(export["results"], TEST == "CREATININE", dice.pick(["umol/L", "µmol/L"]), 88.4, places=0)
    results = converted(results, TEST.is_in(["HGB", "ALBUMIN"]), "g/L", 10, places=0)
    export["results"] = converted(results, TEST == "GLUCOSE", "mmol/L", 1 / 18, places=1)


@trait(FACTS, 0.15, needs="results", unless="si_units", when=in_english)
def two_units(export, dice):
    """The laboratory changed them."""
    is_late = pl.col("collected").dt.year() >= 2024
    results = converted(export["results"], is_late & (TEST == "CREATININE"), "umol/L", 88.4, places=0)
    export["results"] = converted(results, is_late & (TEST == "HGB"), "g/L", 10, places=0)


@trait(FACTS, 0.15, needs="results", unless="two_units")
def urine_under_the_same_names(export, dice):
    results = export["results"].with_columns(specimen=pl.lit("blood"))
    urine = results.filter(TEST == "NA", dice.some(0.15, results))
    level = dice.integers(12, 110, urine).cast(str)
    export["results"] = results
    export.append("results", urine.with_columns(test=pl.lit("OTHER"), specimen=pl.lit("urine"), value=level))
    export["results"] = export["results"].sort(SAMPLE, maintain_order=True)
    export.words["test"]["OTHER"] = export.words["test"]["NA"]


@trait(FACTS, 0.25, needs="results")
def time_of_the_report(export, dice):
    results = export["results"]
    minutes = dice.integers(25, 200, results) + 1440 * dice.some(0.04, results).cast(int)
    export.put("results", reported=pl.col("collected") + pl.duration(minutes=minutes))


@trait(FACTS, 0.25, needs="results")
def results_without_times(export, dice):
    export["results"] = export["results"].with_columns(cs.datetime().dt.date())


@trait(FACTS, 0.65, needs="results")
def results_by_patient_alone(export, dice):
    export.drop("results", "encounter_id")


@trait(ROWS, 0.1)
def cancelled_encounters(export, dice):
    """Admissions that were booked and never happened."""
    export.put("encounters", encounter_status=pl.lit("final"))
    stays = export["encounters"].filter(IS_STAY).drop_nulls("discharge")
    cancelled = stays.filter(dice.some(0.05, stays))
    day = pl.col("admit") - dice.days(3, 25, cancelled)
    cancelled = cancelled.with_columns(
        encounter_id=pl.col("encounter_id") + "1", admit=day, discharge=day, encounter_status=pl.lit("cancelled")
    )
    export.append("encounters", cancelled.drop("disposition", strict=False))
    export["encounters"] = export["encounters"].sort("admit", maintain_order=True)


@trait(ROWS, 0.1)
def encounters_sent_again(export, dice):
    """The first version had the wrong day of discharge. The correction is the later row, and may be dated."""
    rows = export["encounters"]
    rows = rows.with_columns(version=pl.coalesce(DISCHARGE, ADMIT).cast(pl.Datetime) + pl.duration(days=5, hours=2))
    first = rows.filter(IS_STAY, (DISCHARGE - ADMIT).dt.total_days() > 2, dice.some(0.08, rows))
    first = first.with_columns(pl.col("discharge") - dice.days(1, 2, first), pl.col("version") - pl.duration(days=4))
    export["encounters"] = pl.concat([first, rows]).sort("version", maintain_order=True)
    if dice.chance(0.3):
        export.drop("encounters", "version")


@trait(ROWS, 0.18, needs="results")
def corrected_and_cancelled_results(export, dice):
    rows = export["results"].with_row_index()
    is_corrected = dice.some(0.02, rows) & rows["value"].cast(float, strict=False).is_not_null()
    mistaken = (NUMBER * 1.2 + 0.01).round(2).cast(str)
    first = rows.filter(is_corrected).with_columns(value=mistaken, result_status=pl.lit("final"))
    cancelled = rows.filter(~is_corrected, NUMBER.is_not_null(), dice.some(0.015, rows))
    cancelled = cancelled.with_columns(value=mistaken, result_status=pl.lit("cancelled"))
    rows = rows.with_columns(result_status=pl.when(is_corrected).then(pl.lit("corrected")).otherwise(pl.lit("final")))
    export["results"] = pl.concat([first, cancelled, rows]).sort("index", maintain_order=True).drop("index")


@trait(LAYOUT, 0.65, needs="no_clinic_visits", unless="no_ed_visits")
def ed_visits_apart(export, dice):
    visits = export["encounters"].filter(IS_ED)
    export["encounters"] = export["encounters"].filter(~IS_ED)
    export["ed"] = visits.select(
        "patient_id", "encounter_id", arrival="admit", departure="discharge", triage=dice.integers(1, 5, visits)
    )


@trait(LAYOUT, 0.8, when=lambda export: export["encounters"]["class"].n_unique() == 1)
def no_class(export, dice):
    export.drop("encounters", "class")


@trait(LAYOUT, 0.2, needs="patients.death_date")
def deaths_apart(export, dice):
    export["deaths"] = export["patients"].select("patient_id", "death_date").drop_nulls()
    export.drop("patients", "death_date")


@trait(LAYOUT, 0.45)
def demographics_on_the_rows(export, dice):
    onto_encounters(export, export.tables.pop("patients"), "patient_id")


def onto_encounters(export, rows, key="encounter_id"):
    export["encounters"] = export["encounters"].join(rows, on=key, how="left", maintain_order="left")


def across(rows, column, stem):
    """One row for each encounter, with its codes in numbered columns."""
    lists = rows.group_by("encounter_id", maintain_order=True).agg(column)
    numbers = range(lists[column].list.len().max())
    return lists.select(
        "encounter_id", **{f"{stem}_{n + 1}": pl.col(column).list.get(n, null_on_oob=True) for n in numbers}
    )


def principal_onto_encounters(export):
    """Returns the other diagnoses."""
    diagnoses = export.tables.pop("diagnoses")
    onto_encounters(export, diagnoses.filter(rank=1).select("encounter_id", diagnosis="diagnosis_code"))
    return diagnoses.filter(pl.col("rank") > 1)


@trait(ROWS, 0.4)
def codes_without_dots(export, dice):
    export.everywhere("diagnosis_code", pl.col("diagnosis_code").str.replace(".", "", literal=True))


@trait(LAYOUT, 1, needs="principal_diagnosis_only")
def one_diagnosis_on_the_row(export, dice):
    principal_onto_encounters(export)


@trait(LAYOUT, 0.2, needs="diagnoses")
def diagnoses_across_the_row(export, dice):
    onto_encounters(export, across(export.tables.pop("diagnoses"), "diagnosis_code", "diagnosis"))


@trait(LAYOUT, 0.18, needs="diagnoses")
def principal_and_secondary_columns(export, dice):
    onto_encounters(export, across(principal_onto_encounters(export), "diagnosis_code", "secondary"))


@trait(LAYOUT, 0.18, needs="diagnoses")
def diagnoses_in_one_cell(export, dice):
    column = dice.pick(["diagnosis_list", "secondary_list"])
    rows = export.tables.pop("diagnoses") if column == "diagnosis_list" else principal_onto_encounters(export)
    listed = pl.col("diagnosis_code").str.join(dice.pick([";", ", ", "|", " ", ","])).alias(column)
    onto_encounters(export, rows.group_by("encounter_id").agg(listed))


@trait(LAYOUT, 0.1, needs="diagnoses")
def diagnoses_across_their_own_table(export, dice):
    export["diagnoses"] = across(export["diagnoses"], "diagnosis_code", "diagnosis")


@trait(LAYOUT, 0.35, needs="diagnoses.rank")
def principal_flag(export, dice):
    rows = export["diagnoses"].select("encounter_id", "diagnosis_code", principal=pl.col("rank") == 1)
    export["diagnoses"] = rows.sort("encounter_id", "diagnosis_code")


@trait(LAYOUT, 0.7, needs="undated_procedures", unless="diagnoses")
def procedures_across_the_row(export, dice):
    onto_encounters(export, across(export.tables.pop("procedures"), "procedure_code", "procedure"))


@trait(LAYOUT, 0.4)
def patient_id_beside_the_encounter_id(export, dice):
    patients = export.facts["encounters"].select("patient_id", "encounter_id")
    for table in filter(export.has, ("diagnoses", "procedures")):
        export[table] = patients.join(export[table], on="encounter_id", maintain_order="right")


@trait(LAYOUT, 0.4, unless="diagnoses procedures results.encounter_id encounters_sent_again ed")
def no_encounter_id(export, dice):
    export.drop("encounters", "encounter_id")


@trait(LAYOUT, 0.25, needs="results", unless="two_units results.specimen results.result_status results.reported")
def a_column_for_each_test(export, dice):
    spread(export, "results", with_units=dice.chance(0.5))


def spread(export, table, with_units):
    rows = export[table]
    for test, unit in rows.select("test", "unit").unique().rows():
        export.headers[f"test_{test}"] = export.words["test"][test] + (f" ({unit})" if with_units else "")
    rows = rows.drop("unit").with_columns(test="test_" + TEST)
    export[table] = rows.pivot("test", values="value", maintain_order=True)


@trait(LAYOUT, 0.3, needs="results.test", unless="urine_under_the_same_names")
def a_code_beside_the_name_of_the_test(export, dice):
    loinc = ["2160-0", "2951-2", "2823-3", "718-7", "6690-2", "1751-7", "2345-7", "10839-9"]
    export.words["test_code"] = dict(zip(TESTS, dice.pick([loinc, dice.ids(7, TESTS)]), strict=True))
    export.put("results", test_code=TEST)


@trait(LAYOUT, 0.2, needs="results", unless="results_without_times")
def date_and_time_of_results_apart(export, dice):
    export.put("results", collected=pl.col("collected").dt.date(), collected_time=pl.col("collected").dt.time())
    export.headers["collected"] = export.say("Collection Date", de="Datum", fr="date", es="fecha", nl="datum")


@trait(DECOYS, 0.25)
def weight(export, dice):
    export.put("encounters", weight=dice.numbers(78, 14, export["encounters"]))


@trait(DECOYS, 0.35)
def ward_and_bed(export, dice):
    rows = export["encounters"]
    beds = [f"{letter}{number}" for letter in "ABCD" for number in range(10, 36)]
    export.put("encounters", ward=dice.picks(WARDS, rows), bed=dice.picks(beds, rows))


def for_each_patient(export, column, draw):
    """Adds a column to the table with the demographics."""
    patients, table = export.facts["patients"], export.holder_of("sex")
    export.put(table, **{column: pl.col("patient_id").replace_strict(patients["patient_id"], draw(patients))})


@trait(DECOYS, 0.15)
def practice_code(export, dice):
    for_each_patient(export, "practice", lambda rows: dice.picks([f"C810{n}" for n in range(10, 48, 3)], rows))


@trait(DECOYS, 0.12)
def next_appointment(export, dice):
    def draw(patients):
        day = pl.when(dice.some(0.3, patients)).then(pl.lit(END) + dice.days(3, 200, patients))
        return pl.select(day).to_series()

    for_each_patient(export, "appointment", draw)


@trait(DECOYS, 0.2)
def insurance_number(export, dice):
    ending = dice.pick(["", "A"])
    for_each_patient(export, "insurance", lambda rows: dice.ids(9, rows) + ending)
    export.identifiers.add("insurance")


@trait(DECOYS, 0.3)
def postcode(export, dice):
    for_each_patient(export, "postcode", lambda rows: dice.ids(5, rows))
    export.identifiers.add("postcode")


def invented_names(dice, rows):
    family, given = (dice.picks(SYLLABLES, rows) + dice.picks(SYLLABLES, rows) for _ in range(2))
    return (family + ", " + given).str.to_titlecase()


@trait(DECOYS, 0.2)
def name_and_phone(export, dice):
    for_each_patient(export, "name", lambda rows: invented_names(dice, rows))
    for_each_patient(
        export, "phone", lambda rows: dice.ids(3, rows) + "-555-01" + dice.integers(10, 99, rows).cast(str)
    )
    export.identifiers |= {"name", "phone"}


@trait(DECOYS, 0.12)
def billing_date(export, dice):
    export.put("encounters", billed=DISCHARGE + dice.days(3, 30, export["encounters"]))


@trait(DECOYS, 0.12)
def expected_discharge(export, dice):
    export.put("encounters", expected=pl.max_horizontal(ADMIT, DISCHARGE + dice.days(-2, 2, export["encounters"])))


@trait(DECOYS, 0.2)
def account_number(export, dice):
    export.put("encounters", account=dice.ids(10, export["encounters"]))
    export.identifiers.add("account")


@trait(DECOYS, 0.3)
def length_of_stay(export, dice):
    export.put("encounters", nights=(DISCHARGE - ADMIT).dt.total_days())


@trait(DECOYS, 0.25)
def drg_and_charges(export, dice):
    rows = export["encounters"]
    groups = ["291", "292", "190", "193", "470", "871", "683", "378", "065"]
    export.put("encounters", drg=dice.picks(groups, rows), cost=dice.integers(40_000, 4_000_000, rows) / 100)


@trait(DECOYS, 0.4, needs="results.test")
def reference_range_and_flag(export, dice):
    low, high = (NUMBER.quantile(share).over("test") for share in (0.1, 0.9))
    flag = pl.when(low > NUMBER).then(pl.lit("L")).when(high < NUMBER).then(pl.lit("H"))
    export.put("results", range=pl.format("{}-{}", low, high), abnormal=flag)


@trait(DECOYS, 0.3, needs="results")
def order_number(export, dice):
    export.put("results", order=pl.struct(cs.by_name(SAMPLE, require_all=False)).rank("dense") * 7 + 55_000_000)


@trait(DECOYS, 0.2, needs="results.test")
def panel(export, dice):
    panels = {"HGB": "CBC", "WBC": "CBC", "ALBUMIN": "Liver panel", "TROPONIN": "Cardiac markers"}
    export.put("results", panel=TEST.replace_strict(panels, default="Basic metabolic panel"))


@trait(DECOYS, 0.1)
def table_of_staff(export, dice):
    staff = range(40)
    export["staff"] = pl.select(
        doctor=dice.ids(6, staff), name=invented_names(dice, staff), ward=dice.picks(WARDS, staff)
    )
    export.put("encounters", doctor=dice.picks(export["staff"]["doctor"], export["encounters"]))


@trait(DECOYS, 0.1, needs="encounters.encounter_id")
def table_of_bills(export, dice):
    stays = export.facts["encounters"].filter(IS_STAY).drop_nulls("discharge")
    export["billing"] = stays.select(
        "encounter_id",
        "patient_id",
        account=dice.ids(10, stays),
        billed=DISCHARGE + dice.days(3, 30, stays),
        cost=dice.integers(40_000, 4_000_000, stays) / 100,
    )
    export.identifiers.add("account")


@trait(DECOYS, 0.12, needs="encounters.encounter_id")
def table_of_ward_moves(export, dice):
    stays = export.facts["encounters"].filter(IS_STAY).drop_nulls("discharge")
    is_long = (DISCHARGE - ADMIT).dt.total_days() > 2
    moved = pl.when(is_long).then(pl.col("admit") + pl.duration(days=1)).otherwise("discharge")
    first = stays.select("patient_id", "encounter_id", moved_in="admit", moved_out=moved)
    second = stays.filter(is_long).select("patient_id", "encounter_id", moved_in=moved, moved_out="discharge")
    moves = pl.concat([first, second]).sort("encounter_id", "moved_in")
    export["moves"] = moves.with_columns(ward=dice.picks(WARDS, moves))


@trait(SAVING, 0.3)
def other_container(export, dice):
    export.style.container = dice.pick(["workbook", "xlsx", "parquet", "sqlite"])


@trait(SAVING, 0.75, when=lambda export: in_text_files(export) and in_another_language(export))
def semicolons_and_decimal_commas(export, dice):
    export.style.separator, export.style.decimal = ";", ","


@trait(SAVING, 0.2, unless="semicolons_and_decimal_commas", when=in_text_files)
def tabs_or_bars(export, dice):
    export.style.container, export.style.separator = dice.pick(
        [("tsv", "\t"), ("txt", "\t"), ("txt", "|"), ("csv", "|")]
    )


@trait(SAVING, 0.5, when=in_text_files)
def saved_on_windows(export, dice):
    export.style.line_end = "\r\n"
    export.style.encoding = dice.pick(["utf-8-sig", "utf-8-sig", "cp1252", "cp1252", "utf-16"])


@trait(SAVING, 0.6, when=in_text_files)
def other_times(export, dice):
    spellings = {"%Y-%m-%d": [" %H:%M:%S.000", "T%H:%M:%S", " %H:%M"], "%Y%m%d": ["%H%M"]}
    spellings["%m/%d/%Y"] = spellings["%-m/%-d/%Y"] = [" %H:%M", " %-I:%M:%S %p"]
    export.style.times = dice.pick(spellings.get(export.style.dates, [" %H:%M"]))


@trait(SAVING, 0.2, when=in_text_files)
def a_word_for_blanks(export, dice):
    export.style.blank = dice.pick(["NULL", "NULL", "NA"])


@trait(SAVING, 0.15, unless="a_word_for_blanks", when=in_text_files)
def everything_quoted(export, dice):
    export.style.quotes = "always"


@trait(SAVING, 0.1, when=lambda export: export.style.container not in ("parquet", "sqlite"))
def title_above_the_header(export, dice):
    title = export.say("Readmissions extract", de="Datenauszug Wiederaufnahmen", fr="Extraction", es="Extracción")
    export.style.above = (title, "2019-01-01 - 2024-12-31", "")[: dice.pick([1, 3])]


def by_year(rows, name):
    years = rows.select(cs.by_name("admit", "collected", require_all=False)).to_series().dt.year()
    return {name.replace("YEAR", str(year)): rows.filter(years == year) for year in years.unique().sort()}


@trait(SAVING, 0.12, when=in_files)
def a_file_for_each_year(export, dice):
    for table in ["encounters", "results"][: dice.pick([1, 2])]:
        export.parts[table] = lambda rows: by_year(rows, "{}_YEAR")


@trait(SAVING, 0.25)
def columns_in_another_order(export, dice):
    for table, rows in export.tables.items():
        numbered = rows.select(cs.matches(r"_\d+$")).columns
        export[table] = rows.select(*dice.shuffled(pl.Series(rows.drop(numbered).columns)), *numbered)


def needs_no_headers(export):
    """Whether its values say what they are."""
    words = [word for column in ("emergency", "disposition") for word in export.words[column].values()]
    names_tests_in_headers = any(column.startswith("test_") and column != "test_code" for column in export.columns())
    return all(len(word) > 2 and not word.isdigit() for word in words) and not names_tests_in_headers


@trait(SAVING, 0.06, unless="class_in_codes", when=needs_no_headers)
def meaningless_headers(export, dice):
    stem = dice.pick(["V", "FIELD", "col_"])
    export.headers = {column: f"{stem}{number}" for number, column in enumerate(export.columns(), 1)}


@trait(SAVING, 0.08)
def meaningless_table_names(export, dice):
    stem = dice.pick(["export", "Query", "table_"])
    export.names = {table: f"{stem}{letter}" for table, letter in zip(export.tables, "123456789ABCDEFG", strict=False)}
