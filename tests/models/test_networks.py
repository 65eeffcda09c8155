from dataclasses import replace

import numpy as np
import polars as pl
import torch
from helpers import subjects
from pytest import approx

from readmit.core.arrays import Outcome
from readmit.models import Cox, EMaxSurv, MaxSurv
from readmit.models.nets.encoders import Maxout
from readmit.models.nets.heads import DeepHitHead, cox_loss


def test_a_maxout_unit_is_the_largest_of_its_pieces():
    unit = Maxout(1, 1, pieces=2)
    unit.load_state_dict({"linear.weight": torch.tensor([[1.0], [-1.0]]), "linear.bias": torch.zeros(2)})
    assert unit(torch.tensor([[-3.0], [2.0]])).tolist() == [[3], [2]]


def test_the_loss_and_its_gradient_are_equation_five():
    _, y = subjects(50, deaths=True)
    time, event = (torch.tensor(column.to_numpy()) for column in y)
    scores = torch.randn(50, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    terms = [
        scores[i, event[i] - 1] - scores[time >= time[i], event[i] - 1].logsumexp(0) for i in range(50) if event[i]
    ]
    plain, ours = -torch.stack(terms).mean(), cox_loss(scores, Outcome.of(*y), (1, 2))
    assert ours.item() == approx(plain.item())
    assert torch.allclose(*(torch.autograd.grad(loss, scores)[0] for loss in (ours, plain)))


def test_batches_without_events_or_with_a_row_left_over_do_no_harm():
    X, y = subjects(33)
    y = y.with_columns(event=(pl.int_range(33) < 2).cast(int))
    model = MaxSurv(batch_size=4).fit(X, y, tuned={"epochs": 3})
    assert all(np.isfinite(weights).all() for weights in model.weights_.values())


def test_it_finds_a_bend_that_cox_cannot():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 3))
    y = np.c_[random.exponential(50 * np.exp(-1.5 * np.abs(X[:, 0]))), np.ones(3000)]
    assert Cox().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) < 0.55
    assert MaxSurv().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.67


def test_only_emaxsurv_takes_weather_and_age_groups():
    X, y = subjects(200)
    X = X.with_columns(
        age=60 + 10 * pl.col("b"), max_temp=20 + pl.col("a"), min_temp=pl.col("b"), season=pl.lit("Dec-Feb")
    )
    plain, aware = (set(model(epochs=1).fit(X, y).encoding_.names) for model in (MaxSurv, EMaxSurv))
    assert {"max_temp", "min_temp", "temp_range", "season=Dec-Feb", "age_decade=60"} <= aware - plain


def test_deephits_ranking_loss_is_its_mean_over_pairs():
    outcome = Outcome.of(*subjects(40, deaths=True)[1])
    head = DeepHitHead.of(outcome, 30, None)
    outputs = torch.randn(40, head.start.size, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    curves, (time, event) = head.curves(outputs.numpy()), outcome
    pairs = []
    for i in np.flatnonzero(event):
        risk = curves.risk(head.bins.edges[np.searchsorted(head.bins.edges, time[i])], event[i])
        pairs += list(np.exp((risk[time > time[i]] - risk[i]) / 0.5))
    losses = [replace(head, ranking=weight).loss(outputs, *head.targets(outcome)).item() for weight in (0, 1)]
    assert losses[1] - losses[0] == approx(np.mean(pairs))
