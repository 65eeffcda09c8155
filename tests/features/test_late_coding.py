from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import write
from polars.testing import assert_frame_equal

import readmit
from readmit.features.late_coding import awaits_coding, coded_late, uncoded, without_partial_coding
from readmit.features.spec import ANY_DIAGNOSIS, Coding

ROW = pl.int_range(pl.len())
CODING = ["DX1", "DX2", "PROC1", "MS_DRG", "DRGWeight"]


def hospital(patients=200):
    """A stay each, on one day after another in 2020, and all coded."""
    random = np.random.default_rng(0)
    admit = [date(2020, 1, 1) + timedelta(300 * i // patients) for i in range(patients)]
    return pl.DataFrame(
        {
            "patient_id": [f"P{i:04}" for i in range(patients)],
            "admit": admit,
            "discharge": [day + timedelta(3) for day in admit],
            "age": random.integers(30, 90, patients),
            "DX1": random.choice(["I50.9", "J18.9", "C34.9"], patients),
            "DX2": random.choice(["N18.4", "E11.9", None], patients).tolist(),
            "PROC1": random.choice(["0FT44ZZ", None], patients).tolist(),
            "MS_DRG": random.choice(["medical", "surgical"], patients),
            "DRGWeight": random.uniform(0.5, 3, patients).round(2),
            "tariff": random.uniform(1, 9, patients).round(1),
        }
    )


def blank(stays, columns, where):
    return stays.with_columns(pl.when(~where).then(pl.col(columns)))


def prepare(folder, admissions, features=None, **tables):
    settings = {"cohort": {"end": "2020-12-31"}, "features": features or {}}
    return readmit.prepare(write(folder, admissions=admissions, **tables), settings)


def history(timeline, row):
    entries = timeline.entries(row)
    return [(timeline.names[code], int(ago)) for code, ago in zip(entries.code, entries.days_ago, strict=True)]


def dated(stays, days_after_admission, system, code):
    day = pl.col("admit") + timedelta(days_after_admission)
    return stays.select("patient_id", date=day, system=pl.lit(system), code=pl.lit(code))


def test_withholding_gives_what_the_records_gave_before_the_coding(tmp_path):
    stays, pending = hospital(), ROW % 10 == 0
    at_once = [(-40, "icd10", "J44.9"), (-1, "opcs4", "K40.1"), (1, "atc", "C03CA01"), (4, "icd10", "I21.4")]
    later = [(0, "icd10", "G30.9"), (2, "opcs4", "W37.1"), (3, "ms-drg", "291")]
    tests = [("haemoglobin", 11.0, "g/dL"), ("sodium", 140.0, "mmol/L")]
    results = pl.concat(
        stays.select("patient_id", date="admit", test=pl.lit(test), value=value + ROW % 3, unit=pl.lit(unit))
        for test, value, unit in tests
    )

    def inputs(name, admissions, coded):
        events = pl.concat([*(dated(stays, *each) for each in at_once), *(dated(coded, *each) for each in later)])
        return prepare(tmp_path / name, admissions, events=events, measurements=results).rows_with_comparisons.inputs

    whole = inputs("whole", stays, stays)
    early = inputs("early", blank(stays, CODING, pending), stays.filter(~pending))
    rows = stays.select(pending).to_series().to_numpy()
    assert {"charlson", "lace", "hospital_score"} <= set(whole.table.columns)
    assert not awaits_coding(whole).any()
    assert (awaits_coding(early) == rows).all()

    withheld = uncoded(whole, rows)
    assert_frame_equal(withheld.table, early.table)
    for days_home in (0, 5):
        day = whole.coded.windows.discharge + days_home
        for row in range(20):
            assert history(withheld.coded.as_of(day), row) == history(early.coded.as_of(day), row)
    assert ("icd10:I214", -1) in history(withheld.coded.as_of(day), 0)


def test_a_stay_that_awaits_its_coding_loses_the_part_that_has_come(tmp_path):
    X = prepare(tmp_path, blank(hospital(), ["DX1"], ROW == 0)).X
    assert_frame_equal(without_partial_coding(X).table, pl.concat([uncoded(X).table[:1], X.table[1:]]))
    assert [name for name, _ in history(without_partial_coding(X).coded, 0)] == ["admission:ANY", "discharge:ANY"]
    coded = X[1:]
    assert without_partial_coding(coded) is coded


def test_the_sign_is_the_first_that_nearly_all_stays_have(tmp_path):
    stays = hospital()
    without_codes = stays.drop("DX1", "DX2", "PROC1")
    events = dated(stays, 3, "icd10", "I50.9")
    assert prepare(tmp_path / "main", stays).X.spec.coding.sign == "diagnosis"
    assert prepare(tmp_path / "any", without_codes, events=events).X.spec.coding.sign == ANY_DIAGNOSIS
    X = prepare(tmp_path / "column", blank(without_codes, ["DRGWeight"], ROW < 5)).X
    assert X.spec.coding.sign == "MS_DRG"
    assert awaits_coding(uncoded(X)).all()


def test_nothing_is_withheld_where_to_lack_a_code_means_none(tmp_path):
    stays = hospital().drop(CODING)
    X = prepare(tmp_path, stays, events=dated(stays[:150], 3, "icd10", "I50.9")).X
    assert X.spec.coding == Coding()
    assert not coded_late(X)
    assert not awaits_coding(X).any()
    assert uncoded(X) is X


def test_a_stay_awaits_its_coding_until_the_day_on_which_that_is_known(tmp_path):
    stays = hospital().drop(CODING)
    events = dated(stays, 3, "icd10", "I50.9").with_columns(known=pl.col("date") + timedelta(5))
    X = prepare(tmp_path, stays, events=events).X
    discharge = X.coded.windows.discharge
    for days_home, awaits in ((0, True), (4, True), (5, False)):
        later = type(X)(X.table, X.patient, X.spec, X.coded.as_of(discharge + days_home))
        assert set(awaits_coding(later)) == {awaits}


def test_columns_come_with_the_coding_by_header_content_proof_or_setting(tmp_path):
    number, code = ROW % 7 + 0.5, pl.col("DX1").reverse()
    later = {"APR_SOI": number, "hrg4": number, "n_procedures": number, "other_condition": code, "points": number}
    sooner = {"total_chrg": number, "admitting_diagnosis": code, "prior_procedures": number, "pain_severity": number}
    stays = blank(hospital().with_columns(**later, **sooner), ["DX1", "points"], ROW % 20 == 0)
    stays = blank(stays, ["total_chrg"], ROW % 3 == 0)
    coding = prepare(tmp_path, stays, {"coded_later": ["TARIFF", "DX2"]}).X.spec.coding
    assert set(coding.features) == {"diagnosis", "MS_DRG", "DRGWeight", "tariff", *later}


@pytest.mark.parametrize(("name", "problem"), [("tarif", "no feature.*tariff"), ("age", "not one of your own columns")])
def test_the_setting_must_name_a_column_that_can_come_late(tmp_path, name, problem):
    with pytest.raises(readmit.InputError, match=f"features.coded_later names '{name}', which is {problem}"):
        prepare(tmp_path, hospital(), {"coded_later": [name]})
