import numpy as np
import polars as pl
import pytest
from helpers import write

import readmit
from readmit.models import make_model


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Risk rises on both sides of a normal sodium. Nine other tests are noise."""
    random, count = np.random.default_rng(0), 1500
    ids, sodium = np.arange(count), random.normal(size=count)
    day = np.datetime64("2020-01-01") + np.ceil(random.exponential(150 * np.exp(-0.8 * sodium**2))).astype(int)
    first = pl.DataFrame({"patient_id": ids, "admit": "2019-12-28", "discharge": "2019-12-31"})
    again = pl.DataFrame({"patient_id": ids, "admit": day.astype(str), "discharge": None}, first.schema)
    values = {"NA": 139 + 4 * sodium, **{f"NOISE{i}": random.lognormal(size=count) for i in range(9)}}
    results = pl.concat(
        pl.DataFrame({"patient_id": ids, "date": "2019-12-30", "code": code, "value": each.round(2)})
        for code, each in values.items()
    )
    events = first.select("patient_id", date="admit", system=pl.lit("icd10"), code=pl.lit("I10"))
    folder = write(
        tmp_path_factory.mktemp("sodium"), admissions=pl.concat([first, again]), measurements=results, events=events
    )
    return readmit.prepare(folder, {"cohort": {"end": "2020-06-30"}})


@pytest.mark.parametrize("name", ["cox", "gboost", "ensemble", "smtlr:measurements=true:embeddings=random"])
def test_risk_rises_on_both_sides_of_normal_and_noise_is_left_out(data, name):
    model = make_model(name).fit(data.X, data.y)
    risk, sodium = model.predict_risk(data.X), data.X.table["lab_sodium"].to_numpy()
    low, normal, high = (risk[rows].mean() for rows in (sodium < 133, abs(sodium - 139) < 2, sodium > 145))
    assert min(low, high) > 2 * normal
    assert {name.split("_")[1] for name in data.X.measurement_columns if name not in model.left_out_} == {"sodium"}


@pytest.mark.parametrize("name", ["smtlr:embeddings=random:epochs=1", "emaxsurv:epochs=1"])
def test_the_papers_models_do_without(data, name):
    model = make_model(name).fit(data.X, data.y)
    assert np.ptp(model.predict_risk(data.X)) < 1e-6
    assert model.for_days_at_home().news is None
