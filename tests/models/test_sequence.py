import shutil
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import torch
from helpers import subjects, write
from pytest import approx

import readmit
from readmit import InputError
from readmit.core.arrays import Outcome
from readmit.models import DNN, SMTLR, Lace, XGBoost
from readmit.models.nets.encoders import CodeConvolution
from readmit.models.nets.heads import MTLRHead


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_the_look_up_form_equals_the_plain_layers(device):
    torch.manual_seed(0)
    layer = CodeConvolution(tokens=40, size=12, filters=19).double()
    documents = torch.randint(1, 40, (9, 25), dtype=torch.int32)
    for row, padding in enumerate([0, 1, 10, 23, 24, 25]):  # Down to one token, and none.
        documents[row, :padding] = 0
    mix = torch.randn(9, 19, dtype=torch.float64)
    results = []
    for form, where in ((layer.looked_up, "cpu"), (layer.plain, device)):
        layer.to(where)
        output = form(documents.to(where)).cpu()
        results.append([output, *torch.autograd.grad((output * mix).sum(), list(layer.parameters()))])
    assert (results[0][0][5] == 0).all()
    for fast, plain in zip(*results, strict=True):
        assert torch.allclose(fast, plain.cpu(), atol=1e-10)


def test_the_mtlr_likelihood_by_hand():
    outcome = Outcome.of([10, 30, 18.5, 90], [1, 1, 0, 0])
    head = MTLRHead.of(outcome, horizon=30, count=1)
    assert head.bins.edges.tolist() == [0, 7, 30, 90]
    outputs = torch.tensor([[1 / 2, 2 / 3, 3.0]] * 4).log()  # Cells of 1, 2 and 3, and 1 for the rest.
    expected = -np.log([2 / 7, 2 / 7, (2 / 2 + 3 + 1) / 7, 1 / 7]).mean()
    assert head.loss(outputs, *head.targets(outcome)).item() == approx(expected)


@pytest.mark.parametrize("model", [Lace(), XGBoost(), DNN(inputs="clinical")])
def test_rows_censored_early_are_weighted_out_not_counted_as_no(model):
    random = np.random.default_rng(0)
    back, leaves = np.where(random.random(4000) < 0.4, 20, 99), np.where(random.random(4000) < 0.5, 10, 60)
    X = pl.DataFrame({"lace": random.integers(0, 19, 4000)})
    assert model.fit(X, np.c_[np.minimum(back, leaves), back < leaves]).predict_risk(X).mean() == approx(0.4, abs=0.03)


def test_the_order_of_two_codes_is_learnt(tmp_path):
    rows, random = 1200, np.random.default_rng(0)
    wrong_way = random.random(rows) < 0.5
    ids = np.arange(rows)
    days = [[date(2020, 1, 2 + int(later)) for later in order] for order in (wrong_way, ~wrong_way)]
    events = pl.DataFrame(
        {"patient_id": np.r_[ids, ids], "date": days[0] + days[1], "system": "x", "code": ["a"] * rows + ["b"] * rows}
    )
    write(
        tmp_path,
        admissions=pl.DataFrame({"patient_id": ids, "admit": "2020-01-01", "discharge": "2020-01-05"}),
        events=events,
    )
    data = readmit.prepare(tmp_path, {"cohort": {"end": "2020-12-31"}})
    truth = wrong_way[data.who["patient_id"].cast(int).to_numpy()]
    y = np.c_[np.where(truth, 10, 100), truth]
    assert SMTLR(inputs="sequence", embeddings="random", epochs=10).fit(data.X, y).score(data.X, y) > 0.99
    assert SMTLR(inputs="clinical", epochs=3).fit(data.X, y).score(data.X, y) == approx(0.5, abs=0.05)


@pytest.fixture(scope="module")
def saved(hospital, tmp_path_factory):
    return readmit.run(
        hospital, tmp_path_factory.mktemp("smtlr") / "run", models="smtlr:epochs=3:embedding_size=16", folds=2
    )


def test_new_codes_no_history_and_a_huge_history_all_score(saved, hospital, tmp_path):
    today = shutil.copytree(hospital, tmp_path / "today")
    with (today / "admissions.csv").open("a") as file:
        file.writelines(
            f"{who},2024-12-20,2024-12-25,home,1,0,,General,12,1\n" for who in ("empty", "huge", "new", "newer")
        )
    with (today / "events.csv").open("a") as file:
        file.write("new,2024-12-01,icd10,U99.9\nnewer,2024-12-01,other,thing\n")
        file.writelines(f"huge,{date(2024, 12, 1) - timedelta(i // 20)},lab,{i % 20}\n" for i in range(100_000))
    curves = saved.model.predict(today)
    risk = dict(zip(curves.rows["patient_id"], curves.risk(30), strict=True))
    assert all(0.01 < risk[who] < 0.5 for who in ("empty", "huge", "new"))
    assert risk["new"] == approx(risk["newer"], abs=1e-6)


def test_a_sequence_model_without_events_says_so(saved, hospital, tmp_path):
    with pytest.raises(InputError, match="needs coded events"):
        SMTLR().fit(*subjects(50))
    today = shutil.copytree(hospital, tmp_path / "today", ignore=shutil.ignore_patterns("events.csv"))
    with pytest.raises(InputError, match="trained with events"):
        saved.model.predict(today)
