"""What the default model learns from a patient's codes, each on records in which that one thing is planted."""

import numpy as np
import polars as pl
import pytest
from helpers import QUICK, score_all
from planted import END, NIGHTS, Planted
from pytest import approx

import readmit
from readmit.codes.titles import title
from readmit.features.encoding.history import History
from readmit.features.late_coding import uncoded
from readmit.models import Ensemble


def risks(planted, model=None):
    """Each patient's, at the discharge."""
    data, patient = planted.prepared()
    risk = np.full(planted.patients, np.nan)
    risk[patient] = (model or Ensemble()).fit(data.X, data.y).predict_risk(data.X)
    return risk


def test_a_recent_code_counts_and_an_old_one_does_not():
    planted = Planted(3000)
    has, is_recent = planted.share(0.4), planted.share(0.5)
    for drug, recently in (("H02AB06", is_recent), ("A10BA02", ~is_recent)):  # So that counts of any drug tell nothing.
        planted.add_code(has, "atc", drug, np.where(recently, planted.days(-60, -35), planted.days(-300, -150)))
    planted.returns(np.where(has & is_recent, 0.4, 0.1))
    risk = risks(planted)
    assert [risk[rows].mean() for rows in (has & is_recent, has & ~is_recent)] == approx([0.4, 0.1], abs=0.05)


def test_codes_too_rare_to_learn_count_through_their_parent():
    planted = Planted(3000)
    has = planted.share(0.2)
    letters = [first + second for first in "ABCDEFGHJKLX" for second in "ABCDEFGHX"]
    for who, group in ((has, "L01"), (planted.share(0.2) & ~has, "A11")):
        planted.add_code(who, "atc", planted.random.choice([group + each for each in letters], 3000), -20)
    planted.returns(np.where(has, 0.4, 0.1))
    assert risks(planted)[has].mean() == approx(0.4, abs=0.05)


def test_the_order_of_two_codes_is_learnt():
    planted = Planted(2500)
    first, treated_late = planted.days(-25, -2), planted.share(0.5)
    planted.add_code(planted.everybody, "atc", "J01DD04", first + treated_late)
    planted.add_code(planted.everybody, "icd10", "B96.2", first + ~treated_late)
    planted.returns(np.where(treated_late, 0.35, 0.1))
    risk = risks(planted)
    assert [risk[treated_late].mean(), risk[~treated_late].mean()] == approx([0.35, 0.1], abs=0.05)


def test_a_prescription_that_is_overdue_counts_whichever_drug_it_is():
    planted = Planted(2500)
    gap, has_lapsed = planted.random.choice([10, 60], 2500), planted.share(0.5)
    drug = planted.random.choice([f"{letter}01AA01" for letter in "ABCDGHJLMNPRS"], 2500)
    for refill in range(5):
        planted.add_code(planted.everybody, "atc", drug, -gap * (refill + 1 + has_lapsed) + planted.days(0, 1))
    planted.returns(np.where(has_lapsed, 0.35, 0.1))
    risk = risks(planted, Ensemble(members=["cox"]))
    assert [risk[has_lapsed].mean(), risk[~has_lapsed].mean()] == approx([0.35, 0.1], abs=0.04)


def test_a_code_of_this_stay_is_told_from_the_same_code_just_before_it(monkeypatch):
    monkeypatch.setattr("readmit.features.encoding.history.MOST_PAIRS", 0)  # Their order would tell too.
    planted = Planted(3000)
    in_the_stay = planted.share(0.5)
    planted.add_code(planted.everybody, "atc", "C03CA01", np.where(in_the_stay, -NIGHTS, -NIGHTS - 1))
    planted.add_code(planted.everybody, "atc", "A10BA02", np.where(in_the_stay, -NIGHTS - 1, -NIGHTS))
    planted.returns(np.where(in_the_stay, 0.35, 0.1))
    assert risks(planted, Ensemble(members=["cox"]))[~in_the_stay].mean() == approx(0.1, abs=0.04)


def test_a_strong_effect_among_few_events_is_not_shrunk_away():
    planted = Planted(2500)
    for number in range(10, 90):
        planted.add_code(planted.share(0.05), "icd10", f"M{number}", planted.days(-300, -30))
    planted.add_code(is_ill := planted.share(0.015), "icd10", "K74.6", 0)
    planted.returns(np.where(is_ill, 0.7, 0.05))
    assert risks(planted, Ensemble(members=["cox"]))[is_ill].mean() == approx(
        np.mean(planted.back[is_ill] < 31), abs=0.15
    )


def test_in_a_table_a_code_counts_in_whichever_column_it_stands(tmp_path):
    random, rows = np.random.default_rng(0), 4000
    usual = ["J18.9", "N39.0", "K80.2", "E11.9", "I10", "M54.5", "J44.1", "F32.9", "K21.9", "E78.5"]
    cancers = [f"C{number}.9" for number in (15, 16, 17, 18)]
    codes, has_cancer = random.choice(usual, (rows, 12)), random.random(rows) < 0.08
    codes[has_cancer, random.integers(0, 12, has_cancer.sum())] = random.choice(cancers, has_cancer.sum())
    table = pl.from_numpy(codes, [f"diag_{i}" for i in range(1, 13)], orient="row")
    table = table.with_columns(back=random.random(rows) < np.where(has_cancer, 0.5, 0.1))
    data = readmit.prepare(table, {"table": {"event": "back", "positive": "true"}})
    is_cancer = data.X.table.select(pl.any_horizontal(pl.all().str.contains(":C"))).to_series().to_numpy()
    assert Ensemble().fit(data.X, data.y).predict_risk(data.X)[is_cancer].mean() == approx(0.5, abs=0.12)


def test_no_order_of_codes_is_saved_that_only_a_few_patients_have():
    planted = Planted(2000)
    is_first = planted.share(0.5)
    planted.add_code(planted.everybody, "icd10", "N18.4", -2 - is_first)
    planted.add_code(planted.everybody, "icd10", "I50.9", -3 + is_first)
    data, patient = planted.prepared()
    observed, expected = is_first[patient] * 1.0, np.full(len(patient), 0.5)
    assert len(History.fit(data.X.coded, patient, observed, expected).pairs) == 1
    assert not History.fit(data.X.coded, patient % 10, observed, expected).pairs


def test_nothing_is_kept_of_a_code_that_only_one_patient_had_in_the_stay():
    planted = Planted(1000)
    planted.add_code(planted.share(0.3), "icd10", "B20", -300)
    planted.add_code(np.arange(1000) == 0, "icd10", "B20", -2)
    planted.returns(0.2)
    data = planted.prepared()[0]
    model = Ensemble().fit(data.X, data.y)
    column = model.design_.groups.index("icd10:B20 in the stay")
    assert (model.centre_[column], model.linear_.weights[:, :, column].any(), column in model.columns_) == (
        0,
        False,
        False,
    )


def test_a_stay_that_is_not_coded_yet_is_average_even_before_calibration():
    planted = Planted(3000)
    operated = planted.share(0.6)
    planted.columns |= {"diagnosis": planted.random.choice(["J18.9", "N39.0"], 3000)}
    planted.add_code(operated, "icd10pcs", "0FT44ZZ", -3)
    planted.returns(np.where(operated, 0.3, 0.05))
    data, patient = planted.prepared()
    model = Ensemble().fit(data.X, data.y)
    assert model.predict_risk(uncoded(data.X)).mean() == approx(0.2, abs=0.035)
    assert model.predict_risk(data.X)[~operated[patient]].mean() == approx(0.05, abs=0.03)


@pytest.fixture(scope="module")
def one_cause(tmp_path_factory):
    """Few stays have any diagnosis, and having one takes the risk from 5% to 50%."""
    planted = Planted(4000)
    ill = planted.share(0.15)
    planted.add_code(ill, "icd10", "I50.9", 0)
    planted.returns(np.where(ill, 0.5, 0.05))
    return planted, ill, planted.run(tmp_path_factory.mktemp("planted") / "run", "ensemble")


def test_where_few_stays_have_a_code_lacking_one_means_none(one_cause):
    _, ill, run = one_cause
    risk, has_it = run.predictions["risk_30"].to_numpy(), ill[run.predictions["patient_id"].cast(int)]
    assert risk[has_it].mean() == approx(0.5, abs=0.05)
    assert risk[~has_it].mean() == approx(0.05, abs=0.01)


def test_the_reasons_name_the_planted_cause(one_cause):
    planted, ill, run = one_cause
    scores = score_all(run.model.saved, planted.tables())
    for reasons, has_it in zip(scores.reasons(range(200)), ill[scores.who["patient_id"][:200].cast(int)], strict=True):
        assert any(each.startswith("Heart failure (I50), recorded at discharge (+") for each in reasons) == has_it
    driver = next(each for each in run.model.saved.drivers[:3] if each.words == "Heart failure (I50)")
    assert driver.direction == "raises"
    assert driver.low < driver.weight < driver.high


@pytest.mark.parametrize("in_a_column", [True, False])
def test_a_harmless_diagnosis_gets_no_credit_for_the_rest_of_the_coding(in_a_column, tmp_path):
    planted = Planted(2500)
    is_surgical, is_coded = planted.share(0.5), planted.share(0.92)
    harmless = planted.random.choice([f"L{number}.9" for number in range(20, 31)] + ["H52.4", "H10.9", "J06.9"], 2500)
    planted.columns["DRG"] = np.where(is_surgical, "surgical", "medical")
    if in_a_column:
        planted.columns["diagnosis"] = pl.Series(harmless).scatter(np.flatnonzero(~is_coded), None)
    else:
        planted.add_code(is_coded, "icd10", harmless, 0)
    planted.returns(np.where(is_surgical, 0.5, 0.05))
    planted.add_code(planted.everybody, "atc", "N02BE01", -1)
    scores = score_all(planted.run(tmp_path / "run", "ensemble", folds=2).model.saved, planted.tables())
    large = {reason.words for reasons in scores.explained(range(200)) for reason in reasons if reason.size > 0.15}
    assert all(words.startswith("DRG") for words in large)


@pytest.fixture(scope="module")
def coded_a_week_later():
    """The DRG and a diagnosis tell, and are known six days after the discharge. So does dialysis, which is prompt."""
    planted = Planted(4000)
    is_surgical, has_cirrhosis, is_on_dialysis = (planted.share(share) for share in (0.3, 0.1, 0.2))
    planted.columns["DRG"] = np.where(is_surgical, "surgical", "medical")
    planted.add_code(planted.everybody, "icd10", np.where(has_cirrhosis, "K74.6", "J18.9"), 0)
    planted.add_code(is_on_dialysis, "icd10pcs", "5A1D70Z", -2)
    planted.returns(0.05 + 0.2 * is_surgical + 0.4 * has_cirrhosis + 0.25 * is_on_dialysis, planted.days(8, 30))
    tables = planted.tables()
    late = pl.when(system="icd10").then(pl.col("date") + pl.duration(days=6))
    tables["events"] = tables["events"].with_columns(known=late)
    return tables, is_surgical, has_cirrhosis, is_on_dialysis


def test_coding_that_is_known_only_later_counts_from_then_and_a_prompt_procedure_at_once(coded_a_week_later, tmp_path):
    tables, *kinds = coded_a_week_later
    model = readmit.run(tables, tmp_path / "run", models="ensemble", folds=2, settings=QUICK | END).model.saved.model
    data = readmit.prepare(tables, END)
    is_back = (data.outcome.event == 1) & (data.outcome.time <= 30)
    kinds = [each[data.who["patient_id"].cast(int)] for each in kinds]
    at_discharge, a_week_later = (model.predict_risk(data.X.after(day)) for day in (0, 7))
    assert [a_week_later[rows].mean() for rows in kinds] == approx([is_back[rows].mean() for rows in kinds], rel=0.15)
    expected = [is_back.mean(), is_back.mean(), is_back[kinds[2]].mean()]
    assert [at_discharge[rows].mean() for rows in kinds] == approx(expected, rel=0.15)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("icd9:4280", "Congestive heart failure, unspecified (4280)"),
        ("icd10:Z7901", "Long term (current) drug therapy (Z79)"),
        ("icd10:Z66", "Do not resuscitate (Z66)"),
        ("atc:C03CA01", "Water tablet (C03CA)"),
        ("atc:A10BA02", "Medicine A10BA02"),
    ],
)
def test_titles(name, words):
    assert title(name, {"atc:C03CA": "Water tablet"}) == words
