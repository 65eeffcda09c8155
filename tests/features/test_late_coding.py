import tomllib
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import QUICK, score_all, write
from polars.testing import assert_frame_equal
from requests_of import client_of

import readmit
from readmit import api
from readmit.features.late_coding import awaits_coding, coded_late, uncoded, without_partial_coding
from readmit.features.spec import ANY_DIAGNOSIS, Coding
from readmit.scoring.saved import load_model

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


def test_procedures_are_withheld_from_a_system_that_holds_drugs_too(tmp_path):
    stays = hospital()
    events = {"drugs": dated(stays, 1, "local", "D1"), "operations": dated(stays, 1, "local", "X1")}
    tables = [{"file": "drugs.csv"}, {"file": "operations.csv", "kind": "procedures"}]
    X = readmit.prepare(write(tmp_path, admissions=stays, **events), {"events": tables}).X
    assert {("local:D1", 2), ("local:X1", 2)} <= set(history(X.coded, 0))
    assert [name for name, _ in history(uncoded(X).coded, 0)] == ["admission:ANY", "local:D1", "discharge:ANY"]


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
    X = prepare(tmp_path, stays, events=dated(stays[::2], 3, "icd10", "I50.9")).X
    assert X.spec.coding == Coding()
    assert not coded_late(X)
    assert not awaits_coding(X).any()
    assert uncoded(X) is X


def test_nothing_is_withheld_from_a_model_that_is_not_given_the_sign(tmp_path):
    X = prepare(tmp_path, hospital()).X.drop(["diagnosis"])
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


def test_columns_come_with_the_coding_by_header_proof_or_setting(tmp_path):
    number = ROW % 7
    later = {"APR_SOI": number, "hrg4": number, "number_diagnoses": ROW % 9, "points": number}
    sooner = {
        "total_chrg": number,
        "admitting_diagnosis": pl.col("MS_DRG"),
        "prior_procedures": number,
        "pain_severity": number,
    }
    stays = blank(hospital().with_columns(**later, **sooner), ["DX1", "points"], ROW % 20 == 0)
    stays = blank(stays, ["total_chrg"], ROW % 3 == 0)
    coding = prepare(tmp_path, stays, {"coded_later": ["TARIFF", "DX2"]}).X.spec.coding
    assert set(coding.features) == {"diagnosis", "MS_DRG", "DRGWeight", "tariff", *later}


@pytest.mark.parametrize(("name", "problem"), [("tarif", "no feature.*tariff"), ("age", "not one of your own columns")])
def test_the_setting_must_name_a_column_that_can_come_late(tmp_path, name, problem):
    with pytest.raises(readmit.InputError, match=f"features.coded_later names '{name}', which is {problem}"):
        prepare(tmp_path, hospital(), {"coded_later": [name]})


def test_init_proposes_the_columns_beside_the_codes_and_the_drg(tmp_path):
    stays = blank(hospital(), ["DX1", "tariff"], ROW % 20 == 0)
    folder = write(tmp_path, admissions=stays)
    by_default = readmit.prepare(folder).X.spec.coding
    path, to_settle = api.init(folder)
    assert not to_settle
    assert tomllib.loads(path.read_text())["features"] == {"coded_later": ["DRGWeight", "tariff"]}
    assert readmit.prepare(folder).X.spec.coding == by_default


STAYS, LATEST = hospital(400), ROW >= 370
WITHOUT_CODES = STAYS.drop("DX1", "DX2", "PROC1")


def trained(folder, stays):
    """Every fourth patient comes back within the month."""
    returns = stays[:360:4].with_columns(pl.col("admit", "discharge") + timedelta(12))
    records = write(folder / "records", admissions=pl.concat([stays, returns]))
    return readmit.run(records, folder / "run", models="cox", folds=2, workers=1, settings=QUICK).folder


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("coded"), STAYS)


@pytest.fixture(scope="module")
def run_by_drg(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("by-drg"), WITHOUT_CODES)


def listed(run, folder, stays, **options):
    return api.worklist(run, write(folder / "feed", admissions=stays), folder / "list.csv", top=1, **options).table


def test_blanks_that_await_the_coding_are_neither_filled_nor_missed(run, tmp_path):
    stays = blank(blank(STAYS, CODING, LATEST), ["DRGWeight"], ROW == 0)
    scores = score_all(load_model(run), write(tmp_path, admissions=stays))
    assert scores.features.table["DRGWeight"].is_null().to_list() == [False] * 370 + [True] * 30
    assert np.flatnonzero(sum(scores.blank.values())).tolist() == [0]
    assert listed(run, tmp_path, stays).height


def test_the_sign_of_coding_is_never_taken_as_typical(run_by_drg, tmp_path):
    saved, stays = load_model(run_by_drg), blank(WITHOUT_CODES, ["MS_DRG", "DRGWeight"], LATEST)
    assert saved.spec.coding.sign not in saved.assumed
    scores = score_all(saved, write(tmp_path, admissions=stays))
    assert awaits_coding(scores.features).sum() == 30
    assert not scores.missing


@pytest.mark.parametrize(
    ("columns", "rows", "gone"), [(CODING, ROW >= 0, "diagnosis"), (["DRGWeight"], LATEST, "DRGWeight")]
)
def test_coding_that_is_lost_still_stops_the_list(run, tmp_path, columns, rows, gone):
    with pytest.raises(readmit.InputError, match=f"feed.accept=.*admissions.{gone}"):
        listed(run, tmp_path, blank(STAYS, columns, rows))


def test_a_lost_sign_does_not_pass_for_late_coding(run_by_drg, tmp_path):
    stays = blank(WITHOUT_CODES, ["MS_DRG", "DRGWeight"], ROW >= 0)
    with pytest.raises(readmit.InputError, match="has a value of DRGWeight"):
        score_all(load_model(run_by_drg), write(tmp_path, admissions=stays))


def test_another_column_that_is_blank_only_on_uncoded_stays_stops_scoring(run, tmp_path, command):
    stays = blank(STAYS, [*CODING, "tariff"], ROW >= 395)
    ended = command("predict", run, write(tmp_path / "feed", admissions=stays), "--out", tmp_path / "risks.csv")
    assert ended.status == 2
    assert all(words in ended.err for words in ("tariff", "features.coded_later", "train"))
    with pytest.raises(readmit.InputError, match=r"features\.coded_later"):
        listed(run, tmp_path, stays)
    assert listed(run, tmp_path, stays, settings={"feed": {"accept": "tariff"}}).height


def test_earlier_stays_count_as_evidence_when_all_the_latest_are_uncoded(run, tmp_path):
    latest = blank(STAYS[:12], [*CODING, "tariff"], ROW >= 0).with_columns(pl.col("admit", "discharge") + timedelta(60))
    with pytest.raises(readmit.InputError, match=r"features\.coded_later"):
        score_all(load_model(run), write(tmp_path, admissions=pl.concat([STAYS[:12], latest])))


def test_blanks_that_chance_could_explain_do_not_stop_scoring(run, tmp_path):
    scattered = blank(blank(STAYS, CODING, LATEST), ["tariff"], ROW % 10 == 0)
    assert listed(run, tmp_path, scattered).height
    stay = STAYS[:1].drop(CODING).with_columns(pl.col("admit", "discharge").cast(str))
    answer = client_of(load_model(run)).post("/api/score", json={"admissions": stay.to_dicts(), "events": []})
    assert answer.status_code == 200, answer.text
    assert len(score_all(load_model(run), write(tmp_path, admissions=blank(STAYS, [*CODING, "tariff"], ROW == 399))))


def test_a_long_uncoded_tail_does_not_pass_for_stays_with_nothing_to_code(tmp_path):
    records = write(tmp_path, admissions=blank(STAYS, CODING, ROW >= 270))
    assert readmit.prepare(records).X.spec.coding.sign == "diagnosis"
