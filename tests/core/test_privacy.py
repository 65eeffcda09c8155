"""Nothing that may be passed on describes under 11 patients."""

import numpy as np
import polars as pl
import pytest
from helpers import QUICK, cohort, page_text, stays, subjects, tables_of, write
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import readmit
from readmit.core import privacy
from readmit.core.privacy import Count, Published
from readmit.evaluation.describe import describe
from readmit.features.inputs import Inputs

NUMBER = 987654.25


def shareable(folder):
    paths = [folder / "report.html", *folder.glob("tables/*"), *folder.glob("figures/*.svg"), *folder.glob("model/*")]
    return b" ".join(path.read_bytes() for path in paths).lower()


def test_what_is_planted_in_a_few_patients_is_found_in_no_shareable_output(hospital, tmp_path):
    tables = tables_of(hospital)
    months = pl.date_range(pl.date(2020, 2, 1), pl.date(2024, 10, 1), "1mo", eager=True)
    visits = pl.DataFrame({"patient_id": ["zqxa", "zqxb", "zqxc"]}).join(months.to_frame("day"), how="cross")
    planted = {
        "admissions": visits.select(
            "patient_id",
            admit="day",
            discharge=pl.col("day").dt.offset_by("2d"),
            disposition=pl.lit("home"),
            diagnosis=pl.lit("zqxdiagnosis"),
            site=pl.lit("zqxsite"),
            ward=pl.lit("zqxward"),
            assay=NUMBER,
            doses=NUMBER,
        ),
        "patients": visits.unique("patient_id").select("patient_id", sex=pl.lit("zqxsex"), club=pl.lit("zqxclub")),
        "events": pl.concat(
            visits.select("patient_id", date="day", system=pl.lit(system), code=pl.lit(code))
            for system, code in (("zqxsystem", "zqxcode"), ("icd10", "I50.ZQX"), ("atc", "C03CAZQX"), ("atc", "ZQX99"))
        ),
        "titles": pl.DataFrame({"system": "atc", "code": ["ZQX99", "C03CAZQX"], "title": "zqxtitle"}),
    }
    tables["admissions"] = tables["admissions"].with_columns(ward=pl.format("w{}", pl.int_range(pl.len()) % 3), doses=0)
    tables["patients"] = tables["patients"].with_columns(club=pl.lit("none"))
    for name, rows in planted.items():
        ordinary = tables[name].sample(rows.height, with_replacement=True, seed=0)
        rows = ordinary.with_columns(*rows).drop("death_date", "known", strict=False)
        tables[name] = pl.concat([tables[name].cast(pl.String), rows.cast(pl.String)], how="diagonal")
    settings = {"report": {"subgroups": "ward,club,assay,doses"}, "features": {"keep": "ward,club,assay,doses,site"}}
    records = write(tmp_path / "records", **tables)
    for models in ("ensemble", "smtlr:epochs=2:min_count=1"):
        run = readmit.run(records, tmp_path / "run", models=models, folds=2, settings=settings)
        readmit.validate(run.folder, records, tmp_path / "check", recalibrate=True)
        assert "zqxward" in run.cohort["ward"]
        for text in map(shareable, (run.folder, tmp_path / "check")):
            assert (b"zqx" in text, b"987654.2" in text, b"9.88e+05" in text, np.float64(NUMBER).tobytes() in text) == (
                False,
            ) * 4
    assert not {"assay", "doses"} & set(run.model.saved.profile.numbers)
    assert "under 11 patients" in page_text(run.report)


def test_the_title_of_one_patients_code_does_not_label_its_common_category(hospital, tmp_path):
    tables = tables_of(hospital)
    stay = tables["admissions"].head(1).select("patient_id", date="admit", system=pl.lit("icd10"), code=pl.lit("I50"))
    titles = "system,code,title\nicd10,I50,zqxtitle\nicd10,J44,Our words for COPD"
    records = write(
        tmp_path, admissions=tables["admissions"], events=pl.concat([tables["events"], stay]), titles=titles
    )
    run = readmit.run(records, tmp_path / "run", models="gboost", folds=2, settings=QUICK)
    assert b"zqx" not in shareable(run.folder)
    assert run.model.saved.titles == {"icd10:J44": "Our words for COPD"}


def test_a_small_table_keeps_to_the_rule_too(tmp_path):
    X, y = subjects(70)
    X = X.with_columns(group=pl.when(pl.int_range(70) < 3).then(pl.lit("zqxrare")).otherwise("group"))
    run = readmit.run(write(tmp_path, trial=X.hstack(y)) / "trial.csv", tmp_path / "run", models="cox", folds=2)
    assert b"zqx" not in shareable(run.folder)
    assert run.model.saved.profile.levels == {"group": ["high", "low"]}


ROWS = range(60)
NINE_DIGITS = list(map(str, np.random.default_rng(0).integers(10**8, 10**9, 60)))
SURNAMES = [
    "Smith",
    "Jones",
    "Müller",
    "García",
    "Rossi",
    "Kowalski",
    "Nguyen",
    "Johansson",
    "Silva",
    "Murphy",
    "Tanaka",
    "Dubois",
]
IDENTIFYING = {
    "Alta por": ["Zubizarreta Olano, I.", "Vexley, A. B."] * 30,
    "Persona de contacto": ["Remedios Quiroga", "Maria Vexley"] * 30,
    "C.P.": ["28001", "28028"] * 30,
    "last_name": ["Quill", "Vexley"] * 30,
    "Nachname": ["Quill", "Vexley"] * 30,
    "PAT_NAME": ["A,B", "C,D"] * 30,
    "Código Postal": [28001 + i % 3 for i in ROWS],
    "Comments": ["seen by nurse", "call back"] * 30,
    "x1": [SURNAMES[i % 12] for i in ROWS],
    "x2": [f"{SURNAMES[i % 4].upper()}, Mary" for i in ROWS],
    "x3": [f"(312) 555-01{i % 9}0" for i in ROWS],
    "x4": [f"+44 20 7946 0{i % 9}12" for i in ROWS],
    "x5": [f"someone{i % 9}@example.org" for i in ROWS],
    "x6": [f"123-45-678{i % 9}" for i in ROWS],
    "x7": [f"{i % 9 + 1} Mill Lane" for i in ROWS],
    "x8": [f"Hauptstraße {i % 9 + 1}" for i in ROWS],
    "x9": [f"her daughter will collect her on day {i % 30} if well" for i in ROWS],
    "x10": ["Dr Quill", "Dr Vexley"] * 30,
    "x11": [f"Zq{'abcdefgh'[i % 8]}{'aeiou'[i % 5]}lek" for i in ROWS],
    "x12": [f"{number}A" for number in NINE_DIGITS],
    "x13": [*NINE_DIGITS[1:], "none"],
    "x14": [number if i % 3 == 0 else "unknown" for i, number in enumerate(NINE_DIGITS)],
    "x15": [number if i % 2 else "0" for i, number in enumerate(NINE_DIGITS)],
    "x16": [number if i % 6 == 0 else "999999999" for i, number in enumerate(NINE_DIGITS)],
    "x17": [number[: 7 + i % 3] for i, number in enumerate(NINE_DIGITS)],
    "x18": [NINE_DIGITS[i // 3] for i in ROWS],
    "x19": [f"{number} ext" if i % 2 else number for i, number in enumerate(NINE_DIGITS)],
    "x20": [f"XQ-{number[:4]}" if i % 2 else "self pay" for i, number in enumerate(NINE_DIGITS)],
    "x21": [number[:6] for number in NINE_DIGITS],
    "x22": [f"{int(number):.4E}" for number in NINE_DIGITS],
    "x23": [f"{number[:2]} {number[2:6]} {number[6:]}" for number in NINE_DIGITS],
    "x24": [f"{number}.0" for number in NINE_DIGITS],
}
HARMLESS = {
    "ward_name": ["St Mary's", "4 West", "Nightingale"] * 20,
    "race": ["White", "Black", "Asian", "Other", "Unknown"] * 12,
    "language": ["English", "French", "Spanish", "German", "Mandarin"] * 12,
    "has_phone": ["Y", "N"] * 30,
    "phone_calls": [i % 4 for i in ROWS],
    "age_band": ["18-49", "50-64", "65-79"] * 20,
    "drg": ["heart failure and shock with major complication", "simple pneumonia and pleurisy with complication"] * 30,
    "charges": [f"{1000 + 37.5 * i:.2f}" for i in ROWS],
    "haemoglobin": [f"{9 + i / 10:.1f} g/dL" for i in ROWS],
    "platelets": [150_000 + 3000 * i for i in ROWS],
    "cost in rupiah": np.exp(stats.norm.ppf((np.arange(60) + 0.5) / 60, 16)).astype(int),
    "condition": ["233604007", "42343007", "13645005"] * 20,
    "physician_specialty": ["Internal Medicine", "General Surgery"] * 30,
}


@pytest.mark.parametrize("table", ["admissions", "patients"])
def test_names_addresses_contacts_and_free_text_are_never_features(tmp_path, table):
    ids = pl.DataFrame({"patient_id": [f"P{i}" for i in ROWS]})
    tables = {
        "admissions": ids.with_columns(admit=pl.lit("2020-01-01"), discharge=pl.lit("2020-01-05")),
        "patients": ids,
    }
    tables[table] = tables[table].hstack(pl.DataFrame(IDENTIFYING | HARMLESS))
    assert set(cohort(tmp_path, **tables).columns) & {*IDENTIFYING, *HARMLESS} == set(HARMLESS)
    assert "x1" in cohort(tmp_path, settings={"features": {"keep": "x1"}}, **tables).columns


def test_a_table_of_a_few_rows_keeps_its_honest_columns(tmp_path):
    rows = ("A,01-01,01-05,4 West,141,1250.5,123456789A", "B,01-01,01-05,ICU,133,98000,987654321B")
    columns = cohort(tmp_path, stays(*rows, columns="ward,sodium,charges,policy")).columns
    assert {"ward", "sodium", "charges", "policy"} & set(columns) == {"ward", "sodium", "charges"}


def test_names_in_a_large_table_are_no_category_though_the_commonest_are_shared(tmp_path):
    X, y = subjects(5000)
    rank = np.random.default_rng(0).zipf(1.15, 5000)
    names = [str(each).translate(str.maketrans("0123456789", "abdeiklmor")).title() for each in rank]
    table = write(tmp_path, trial=X.hstack(y).with_columns(x=pl.Series(names))) / "trial.csv"
    assert readmit.prepare(table).X.table.columns == ["a", "b", "group"]


def test_a_header_makes_labels_of_numbers_only_if_they_could_be_labels(tmp_path):
    y, whole = subjects(300)[1], pl.int_range(300, eager=True) % 7 + 200
    numbers = {"cd4": whole, "CD8": whole, "abs_CD19": whole, "drg_weight": whole, "blood_cd": whole / 150}
    labels = {"WARD_CD": whole, "DRG": whole, "proc_cd_2": whole, "dx_code": whole + 0.25}
    table = readmit.prepare(write(tmp_path, trial=pl.DataFrame(numbers | labels).hstack(y)) / "trial.csv").X.table
    assert {name for name in table.columns if table[name].dtype == pl.String} == set(labels)
    assert set(numbers) < set(table.columns)


def test_a_patient_may_have_had_two_phone_numbers(tmp_path):
    patients = "patient_id,sex,phone\nA,F,555-0100\nA,F,555-0199"
    assert cohort(tmp_path, stays("A,01-01,01-05"), patients=patients)["sex"].to_list() == ["F"]


def test_a_count_is_of_patients_and_its_neighbours_are_rounded():
    assert privacy.publish([Count(36, 1), Count(104, 90), Count(0, 0)]) == [
        Published(None),
        Published(100, True),
        Published(0),
    ]
    assert privacy.publish([Count(36, 11), Count(104, 90)]) == [Published(36), Published(104)]
    assert privacy.publish_running([Count(4, 4), Count(40, 40), Count(3, 3)]) == [
        Published(None),
        Published(40, True),
        Published(50, True),
    ]


def test_table_1_gives_no_small_count_by_subtraction():
    """Of ward a's 60, 30 are cases and 27 are not. The other 3 were censored, and are in neither column."""
    inputs = Inputs.of(pl.DataFrame({"ward": ["a"] * 60 + ["b"] * 80}))
    row = np.r_[np.arange(60), np.arange(80)]
    lines = describe(inputs, {"Case": row < 30, "Other": (row >= 30) & (row < 57)}).lines
    assert dict(lines)["ward: a"] == [Published(60), Published(30, True), Published(30, True)]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 40), st.booleans()), min_size=1, max_size=200))
def test_every_step_of_a_curve_and_every_merged_group_has_11_patients(rows):
    value, patient, member = map(np.array, zip(*rows, strict=True))
    ends = privacy.group_ends(value, patient)
    for before, end in zip([-1, *ends], ends, strict=False):
        assert len(set(patient[(value > before) & (value <= end)])) >= 11
    merged = privacy.merged_groups(value, member, patient)
    assert sum(map(len, merged)) in (0, len(rows))
    for group in merged:
        assert len(set(patient[group][member[group]])) >= 11
        assert len(set(patient[group][~member[group]])) not in range(1, 11)


@pytest.mark.parametrize(("patients", "may_be_shown"), [(1, False), (10, False), (11, True)])
def test_a_group_begins_at_11_patients_however_many_stays_they_have(patients, may_be_shown):
    patient = np.repeat(np.arange(patients), 200)
    count, shown = Count.of(patient), 200 * patients if may_be_shown else None
    assert privacy.publish([count]) == privacy.publish_running([count]) == [Published(shown)]
    assert privacy.is_group(patient) == may_be_shown
    assert privacy.are_groups(np.array([0, patients])).tolist() == [False, may_be_shown]
    assert privacy.are_small(np.array([0, patients])).tolist() == [False, not may_be_shown]
    assert privacy.common_levels(pl.Series(["ICU"] * len(patient)), patient) == ["ICU"] * may_be_shown


@pytest.mark.parametrize(("rows", "shown"), [(11, 15), (14, 15), (19, 15), (20, 20), (24, 20), (26, 30)])
def test_a_rounded_count_in_the_teens_is_15_and_any_other_is_the_nearest_ten(rows, shown):
    assert privacy.publish([Count(rows, rows)], rounded=True) == [Published(shown, True)]


@pytest.mark.parametrize(("rows", "step"), [(19, 1), (20, 0.5), (99, 0.2), (100, 0.1), (999, 0.02), (1000, 0.01)])
def test_a_share_is_rounded_to_steps_of_ten_rows_or_more(rows, step):
    assert privacy.rounding_of_a_share(rows) == step


@pytest.mark.parametrize(("unusual", "may_be_given"), [(0, True), (1, False), (10, False), (11, True)])
def test_a_mean_is_not_given_if_a_few_patients_differ_from_all_the_rest(unusual, may_be_given):
    patient = np.repeat(np.arange(40), 3)
    assert privacy.can_summarise(np.where(patient < unusual, 987.0, 0), patient) == may_be_given


def test_a_range_runs_between_the_11th_patients_from_each_end():
    """Patient 1 has the values 1 and 101, patient 2 has 2 and 102, and so on."""

    def span(patients):
        patient = np.tile(np.arange(1, patients + 1), 2)
        return privacy.span(pl.Series(patient + np.repeat([0, 100], patients)), patient)

    assert (span(30), span(22), span(21)) == ((11, 120), (11, 112), None)


@pytest.mark.parametrize(("members", "may_be_given"), [(0, True), (10, False), (11, True), (29, True), (30, False)])
def test_a_share_is_not_given_if_either_side_is_a_few_patients(members, may_be_given):
    patient = np.repeat(np.arange(40), 3)
    assert privacy.splits_safely(patient < members, patient) == may_be_given


def test_a_curve_has_a_point_at_every_11th_patient_and_never_within_a_tie():
    patient = np.arange(1, 36)
    assert privacy.group_ends(patient, patient).tolist() == [11, 22, 33]
    assert privacy.group_ends(np.where(patient == 12, 11, patient), patient).tolist() == [11, 23, 34]
