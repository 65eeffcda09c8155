"""What may be given as a reason, and in which words."""

import math
from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from helpers import QUICK, write
from pytest import approx

import readmit
from readmit.codes.lab.ranges import limits_of
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs
from readmit.features.spec import FeatureSpec
from readmit.scoring.new_data import source_for
from readmit.scoring.reasons import Explainer
from readmit.scoring.reasons.codes import title_as_a_reason
from readmit.scoring.reasons.findings import Spread
from readmit.scoring.reasons.results import Result, yardstick_of
from readmit.scoring.score import score

DAY = date(2024, 6, 30)
STAY = {"admit": "2024-06-17", "discharge": "2024-06-20", "disposition": "home", "diagnosis": "I50.23"}
STAY |= {"emergency": 0, "planned": 1, "site": "General", "haemoglobin": 14.0, "creatinine": 0.9}
MAIN = "Main diagnosis: Heart failure (I50)"


def alarmist(news):
    """A model in which anything at all raises the risk, so that only the rules keep a reason out."""
    return SimpleNamespace(left_out_=(), reads_codes=True, news=news)


@pytest.fixture(autouse=True)
def _everything_adds_five_points(monkeypatch):
    def falls(model, inputs, removals, typical):
        return np.full(len(removals), 0.05)

    monkeypatch.setattr("readmit.scoring.reasons.falls_in_risk", falls)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reasons")
    readmit.simulate(folder / "records", 800, seed=2, format="parquet")
    return readmit.run(folder / "records", folder / "run", models="cox", folds=2, settings=QUICK, workers=1)


@pytest.fixture
def reasons(run, tmp_path):
    """Of one woman of 50, ten days after a short planned stay for heart failure, but for that diagnosis."""

    def explain(results=(), events=(), earlier=(), **columns):
        stays = [STAY | {"admit": admit, "discharge": discharge} for admit, discharge in earlier] + [STAY | columns]
        folder = write(
            tmp_path,
            admissions=pl.DataFrame(stays).with_columns(patient_id=pl.lit("A")),
            patients="patient_id,sex,birth_date,death_date,lives_alone\nA,F,1974-01-01,,0",
            weather=pl.read_parquet(run.folder.parent / "records" / "weather.parquet"),
            events="\n".join(
                ["patient_id,date,system,code", "A,2019-01-01,icd10,L60", *(f"A,2024-{e}" for e in events)]
            ),
            measurements="\n".join(
                ["patient_id,date,code,value,unit", "A,2019-01-01,K,4,mmol/L", *(f"A,2024-{each}" for each in results)]
            ),
        )
        saved = run.model.saved
        scores = score(saved, source_for(saved, folder).records(), DAY, other_population=True)
        inputs = scores.features.for_models()[[len(scores) - 1]]
        every = Explainer(alarmist(news=True), inputs, saved.profile, scores.titles, for_today=True).reasons()[0]
        return {each.words: each for each in every if each.words != MAIN}

    return explain


def test_nothing_is_said_of_what_is_normal_blank_planned_or_the_weather(reasons):
    assert not reasons(["06-20,K,4.2,mmol/L", "06-29,K,4.4,mmol/L"], haemoglobin=None, disposition="home_care")


@pytest.mark.parametrize(
    ("results", "words"),
    [
        (["06-20,NA,132,mmol/L", "06-29,NA,136,mmol/L"], None),
        (["06-17,NA,125,mmol/L", "06-20,NA,138,mmol/L"], None),
        (["06-20,CREATININE,0.4,mg/dL"], None),
        (["03-01,K,6.1,mmol/L"], None),
        (["06-20,TROPONIN,<0.5,ng/mL"], None),
        (["06-20,NA,138,mmol/L", "06-29,NA,129,mmol/L"], "Sodium low: 129 mmol/L yesterday, down from 138"),
        (["06-20,K,5.9,mmol/L"], "Potassium high: 5.9 mmol/L 10 days ago"),
        (["06-29,HGB,85,g/L"], "Haemoglobin low: 8.5 g/dL yesterday"),
        (
            ["06-20,CREATININE,0.8,mg/dL", "06-30,CREATININE,1.1,mg/dL"],
            "Creatinine rising: 1.1 mg/dL today, up from 0.8",
        ),
    ],
)
def test_a_result_is_a_reason_only_if_it_is_abnormal_or_worsening(reasons, results, words):
    assert list(reasons(results)) == ([words] if words else [])


def test_a_result_that_is_getting_better_is_no_news(reasons):
    found = reasons(["06-20,NA,125,mmol/L", "06-29,NA,131,mmol/L"])
    assert {words: each.days_ago for words, each in found.items()} == {
        "Sodium still low: 131 mmol/L yesterday, up from 125": None
    }


@pytest.mark.parametrize(
    ("name", "unit", "median", "low", "high"),
    [
        ("Creatinine", "µmol/L", None, -math.inf, 1.3 * 88.4),
        ("Creatinine", None, 90, -math.inf, 1.3 * 88.4),
        ("Haemoglobin", None, 125, 120, math.inf),
        ("Glucose", "mmol/L", None, 70 / 18.016, 180 / 18.016),
        ("Temperature", "°F", None, 95.18, 100.4),
    ],
)
def test_a_reference_range_is_in_the_unit_of_the_test(name, unit, median, low, high):
    assert limits_of(name, "", unit, median)[:2] == approx((low, high), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "unit", "value", "words"),
    [
        ("Ferritin", "ug/L", 139, None),
        ("Ferritin", "ug/L", 141, "Ferritin unusually high: 141 ug/L, typically 100"),
        ("Sodium, urine", "mmol/L", 90, None),
        ("Creatinine", "bananas", 141, "Creatinine unusually high: 141 bananas, typically 100"),
        ("Creatinine", "bananas", 10, None),
    ],
)
def test_without_a_range_a_result_must_be_two_deviations_out(name, unit, value, words):
    assert Result(name, value, unit=unit).words(yardstick_of(name, "", unit, Spread(100, 20))) == words


def test_a_column_that_is_a_result_is_judged_as_one_and_gives_way_to_the_test(reasons):
    assert list(reasons(creatinine=2.5, haemoglobin=17.0)) == ["Creatinine high: 2.5"]
    assert list(reasons(["06-20,CREATININE,2.4,mg/dL"], creatinine=2.5)) == ["Creatinine high: 2.4 mg/dL 10 days ago"]
    assert not reasons(["06-29,CREATININE,1.0,mg/dL"], creatinine=2.5)


def test_arranged_care_is_no_reason_but_what_it_finds_is(reasons):
    visit = ["06-28,visit,OUTPATIENT", "06-28,icd10,Z09", "06-28,atc,C03CA01", "06-28,icd10,I50.9"]
    assert not reasons(events=[*visit, "06-01,visit,OUTPATIENT", "06-25,icd10,Z48.0", "06-26,cpt,99495"])
    assert list(reasons(events=[*visit, "06-28,icd10,J18.9"])) == ["Pneumonia (J18), recorded 2 days ago"]
    assert list(reasons(events=["06-28,visit,ED"])) == ["ED visit 2 days ago"]


def test_one_disease_is_one_reason(reasons):
    found = reasons(events=["06-20,icd10,I50.9", "06-20,icd10,I11.0", "06-20,icd10,K70.3", "06-01,icd10,K74.6"])
    assert len(found) == 1
    assert "liver" in next(iter(found))


def test_earlier_stays_are_one_reason_and_so_are_earlier_ed_visits(reasons):
    earlier = [("2024-02-01", "2024-02-21"), ("2024-04-01", "2024-04-21"), ("2024-05-20", "2024-06-10")]
    assert set(reasons(events=["03-01,visit,ED", "05-01,visit,ED"], earlier=earlier)) == {
        "3 admissions in the year before this stay",
        "2 other ED visits in the 6 months before this stay",
    }


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("icd10:N390", "Urinary tract infection (N39.0)"),
        ("icd10:B962", "Bacterial infection (B96.2)"),
        ("icd10:Z590", "Homelessness (Z59.0)"),
        ("icd9:4280", "Congestive heart failure (428.0)"),
        ("drug:WARFARIN", "Warfarin"),
        ("drug:SODIUM CHLORIDE 0.9% FLUSH", None),
        ("drug:HYDROMORPHONE", "Hydromorphone"),
        ("drug:ENOXAPARIN SYRINGE", "Enoxaparin syringe"),
        ("icd10:Z824", None),
        ("icd9:V5861", None),
        ("atc:C03CA01", None),
        ("snomed:88805009", None),
        ("local:X1", None),
        ("local:X2", "Fall at home (X2)"),
    ],
)
def test_a_code_is_a_reason_only_in_plain_words(code, words):
    assert title_as_a_reason(code, {"local:X1": "Follow-up phone call", "local:X2": "Fall at home"}) == words


@pytest.mark.parametrize(
    ("header", "others", "value", "words"),
    [
        ("LIVES_ALONE_YN", [0, 0, 1], 1, "Lives alone"),
        ("LivesAlone", [0, 0, 1], 0, None),
        ("HasCarer", [1, 1, 0], 0, "Has carer: no"),
        ("nursing_home_resident", [0, 0, 1], 1, "Nursing home resident"),
        ("attending_ward", ["east", "east", "west"], "west", None),
        ("missed_appointments", [0, 0, 1], 1, "Missed appointments"),
        ("no_of_followup_visits", [0, 1, 1], 4, None),
        ("unvaccinated", [0, 0, 1], 1, "Unvaccinated"),
        ("creatinine", [80, 110, 140], 114, None),
        ("Medicaid", [0, 0, 1], 1, None),
        ("bmi", [26, 32, 38], 25, None),
        ("followup_booked", [0, 0, 1], 1, None),
        ("lace_index", [4, 6, 8], 15, None),
        ("mobility_score", [6, 8, 10], 2, "Mobility score low: 2, typically 8"),
        ("mobility_score", [6, 8, 10], 7, None),
        ("num_medications", [6, 8, 10], 2, None),
        ("num_medications", [6, 8, 10], 19, "Number of medications high: 19, typically 8"),
        ("discharge_sodium", [136, 138, 140], 144, None),
        ("discharge_sodium", [136, 138, 140], 128, "Discharge sodium low: 128"),
        ("wound", ["clean", "clean", "none"], "none", None),
        ("wound", ["clean", "clean", "infected"], "infected", "Wound: infected"),
    ],
)
def test_a_users_own_column(header, others, value, words):
    profile = Encoding.fit(Inputs.of(pl.DataFrame({header: others * 40})))
    inputs = Inputs.of(pl.DataFrame({header: [value]}))
    reasons = Explainer(alarmist(news=False), inputs, profile, {}, for_today=False).reasons()[0]
    assert [each.words for each in reasons] == ([words] if words else [])


def test_labels_that_collide_say_what_each_is(run):
    spec = run.model.saved.spec
    labels = {"lab_creatinine": "Creatinine (test results)", "creatinine": "creatinine (column of admissions)"}
    assert {name: spec.label(name) for name in labels} == labels
    assert spec.label("lab_sodium") == "Sodium"

    as_saved_earlier = tuple(replace(spec[name], label=label.split()[0]) for name, label in labels.items())
    assert [feature.label for feature in FeatureSpec(as_saved_earlier)] == list(labels.values())
