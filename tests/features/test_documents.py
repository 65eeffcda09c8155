from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import every_token, stays, write

import readmit
from readmit.codes.systems import token_of
from readmit.features.encoding.documents import SPECIAL, Vocabulary, word2vec
from readmit.features.encoding.history import CodeCounts, History


def timeline(folder, *events, admissions=("A,12-01,12-05,1,home",)):
    rows = "\n".join(["patient_id,date,system,code", *events])
    write(folder, admissions=stays(*admissions, columns="emergency,disposition"), events=rows)
    return readmit.prepare(folder, {"cohort": {"end": "2020-12-31"}}).X.timeline


def words(history, min_count=1, length=200):
    vocabulary = every_token(history, min_count)
    return [vocabulary.tokens[number] for number in vocabulary.documents(history, length)[0] if number]


@pytest.mark.parametrize(
    ("name", "token"),
    [
        ("icd10:I509", "icd10:I50"),
        ("icd9:V420", "icd9:V42"),
        ("atc:C03CA01", "atc:C03CA"),
        ("cci:1IJ50GQ", "cci:1IJ50"),
        ("ccpx:03.04A", "ccpx:03.0"),
        ("lab:NA.LOW", "lab:NA.LOW"),
    ],
)
def test_codes_are_rounded(name, token):
    assert token_of(name) == token


def test_a_document_by_hand(tmp_path):
    history = timeline(
        tmp_path,
        "A,2020-12-05,icd10,V42.0",
        "A,2020-12-05,icd9,V42.0",
        "A,2020-12-01,visit,ED",
        "A,2020-11-23,atc,C03CA01",
        "A,2020-11-16,atc,C03CA02",
        "A,2020-08-01,atc,C03CA01",
        "A,2018-01-01,icd10,I50.9",
        "A,2020-12-06,icd10,C78.7",
    )
    stay = ["visit:ED", "admission:EMERGENCY", "icd9:V42", "icd10:V42", "discharge:HOME"]
    assert words(history) == ["icd10:I50", "12+m", "atc:C03CA", "3-6m", "atc:C03CA", "0-1m", *stay]
    assert words(history, length=6) == ["0-1m", *stay]
    assert words(history, min_count=3) == ["RAREWORD", "12+m", "atc:C03CA", "3-6m", "atc:C03CA", "0-1m", "RAREWORD"]


@pytest.mark.parametrize(
    ("days", "gap"),
    [(7, []), (8, ["0-1m"]), (30, ["0-1m"]), (31, ["2-3m"]), (91, ["3-6m"]), (365, ["6-12m"]), (366, ["12+m"])],
)
def test_gaps(tmp_path, days, gap):
    assert words(timeline(tmp_path, f"A,{date(2020, 12, 1) - timedelta(days)},x,1"))[1:-2] == gap


def test_nothing_after_a_discharge_changes_its_document(hospital, tmp_path):
    day, settings = date(2022, 6, 30), {"cohort": {"index_to": "2022-06-30", "end": "2024-12-30"}}
    admissions, events = (
        pl.read_csv(hospital / f"{name}.csv", try_parse_dates=True) for name in ("admissions", "events")
    )
    write(
        tmp_path,
        admissions=admissions.filter(pl.col("admit") <= day + timedelta(1)),
        events=events.filter(pl.col("date") <= day),
    )
    whole, cut = (readmit.prepare(folder, settings).X.timeline for folder in (hospital, tmp_path))
    vocabulary = Vocabulary.fit(whole)
    assert vocabulary.tokens == Vocabulary.fit(cut).tokens
    assert (vocabulary.documents(whole) == vocabulary.documents(cut)).all()


def test_the_vocabulary_counts_each_training_event_once_and_no_other(tmp_path):
    admissions = ["A,02-01,02-05,1,home", "A,06-01,06-05,1,home", "B,02-01,02-05,1,home"]
    history = timeline(tmp_path, "A,2020-01-01,x,mine", "B,2020-01-01,x,theirs", admissions=admissions)[
        np.array([0, 1])
    ]
    assert "x:MINE" in every_token(history, 1).tokens
    assert "x:THEIRS" not in every_token(history, 1).tokens
    assert "x:MINE" not in every_token(history, 2).tokens


def test_word2vec_puts_a_drug_near_its_disease(hospital):
    history = readmit.prepare(hospital).X.timeline
    vocabulary = Vocabulary.fit(history)
    vectors = dict(zip(vocabulary.tokens, word2vec(vocabulary, history, 32, seed=0), strict=True))
    drugs = {"icd10:I50": "atc:C03CA", "icd10:J44": "atc:R03BB", "icd10:E03": "atc:H03AA"}
    for disease, drug in drugs.items():
        assert max(drugs.values(), key=lambda each: np.corrcoef(vectors[each], vectors[disease])[0, 1]) == drug


def test_counts_by_hand(tmp_path):
    days = ["01-01", "02-01", "03-01", "04-01", "11-28", "12-03"]
    events = "patient_id,date,system,code\n" + "\n".join(
        f"A,2020-{day},x,{code}" for day, code in zip(days, "aaaabb", strict=True)
    )
    settings = {"cohort": {"end": "2020-12-31"}}
    timeline = readmit.prepare(write(tmp_path, admissions=stays("A,12-01,12-05"), events=events), settings).X.timeline
    counts = CodeCounts(Vocabulary([*SPECIAL, "x:A", "x:B", "x:C"]), ["x"])
    by_token, by_system = counts.tally(timeline)
    np.testing.assert_equal(by_token[0], [[248, 0, 4], [2, 2, 2], [np.nan] * 3])  # Days since, lately, ever.
    assert by_system[0, 0].tolist() == [1, 1, 1, 5, 1, 1]  # Four windows before the stay, in it, and one code overdue.
    of_b = History(counts, [], fading_days=(10,)).matrix(timeline)[0, 1]
    assert of_b == pytest.approx(np.tanh(np.exp(-0.7) + np.exp(-0.2)))
