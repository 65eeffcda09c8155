"""What an analyst does from Python: frames for files, and estimators of their own."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import page_text, subjects
from lifelines import CoxPHFitter
from polars.testing import assert_frame_equal
from pytest import approx

import readmit
from readmit import InputError
from readmit.models import Cox

READERS = {
    "pandas": lambda path: pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False),
    "polars": lambda path: pl.read_csv(path, try_parse_dates=True, infer_schema_length=None),
}


@pytest.mark.parametrize("library", READERS)
def test_frames_give_what_their_files_give(hospital, finished_run, library):
    frames = {path.stem: READERS[library](path) for path in hospital.glob("*.csv")}
    if library == "pandas":
        frames["patients"] = frames["patients"].set_index("patient_id").astype({"sex": "category"})
        frames["admissions"]["admit"] = pd.to_datetime(frames["admissions"]["admit"]).dt.date
    assert_frame_equal(readmit.prepare(frames).table(), finished_run.cohort)
    assert_frame_equal(readmit.predict(finished_run.folder, frames), readmit.predict(finished_run.folder, hospital))


@pytest.mark.parametrize(
    ("data", "message"),
    [({"admisions": None}, "Did you mean 'admissions'"), ({}, "need one"), ({"admissions": [1]}, "is a list")],
)
def test_what_is_no_frame_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        readmit.prepare(data)


def test_a_category_whose_labels_are_numbers_stays_a_category():
    X, y = (each.to_pandas() for each in subjects(300))
    X["group"] = X["group"].map({"low": 7, "high": 1}).astype("category")
    assert Cox().fit(X, y).summary()["reference"].count() == 1
    assert set(readmit.prepare(X.join(y)).X.table["group"]) == {"1", "7"}


class Lifelines:
    def fit(self, X, y):
        assert not X.isna().any(axis=None)
        self.peer = CoxPHFitter(penalizer=0.001).fit(X.assign(t=y["time"], e=y["event"]), "t", "e")

    def predict_survival_function(self, X):
        return self.peer.predict_survival_function(X)


class StepFunctions(Lifelines):
    def predict_survival_function(self, X):
        return [SimpleNamespace(x=each.index, y=each) for _, each in self.peer.predict_survival_function(X).items()]


def test_own_estimators_are_compared_on_one_frame_and_never_saved(tmp_path):
    table = pl.concat(subjects(400), how="horizontal").with_columns(pl.when(pl.col("b") < 1).then("b")).to_pandas()
    own = [Lifelines(), StepFunctions(), Cox(), Cox(penalty=9)]
    run = readmit.run(table, tmp_path / "run", models=["km", *own], folds=2)
    concordance = dict(run.summary()["model", "concordance"].rows())
    assert list(concordance) == ["km", "Lifelines", "StepFunctions", "Cox", "Cox 2"]
    assert concordance["Lifelines"] == concordance["StepFunctions"] == approx(concordance["Cox"], abs=0.01)
    assert (concordance["Cox"] > 0.65, run.model.name, hasattr(own[0], "peer")) == (True, "km", False)
    assert "Your own estimator" in page_text(run.report)
    assert "StepFunctions" in run._repr_html_()
    assert "risk_30" in run.model.predict(table)._repr_html_()
    with pytest.raises(InputError, match="ndarray cannot be among the models"):
        readmit.run(table, tmp_path / "other", models=[np.zeros(1)])
