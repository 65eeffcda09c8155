"""readmit beside each peer on the same made-up data in one run: the ratio of their times, and of their memory."""

import warnings

import numpy as np
import pandas as pd
import torch
import torchtuples
from lifelines import CoxPHFitter
from lifelines.utils import concordance_index
from pycox.models import CoxPH
from SurvivalEVAL import SurvivalEvaluator
from timing import once, with_peak

from readmit import Curves, metrics
from readmit.models import Cox, DeepSurv


def table(rows, columns=30, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    rate = np.exp(X @ np.linspace(-0.2, 0.2, columns)) / 1500
    back, leaves = np.ceil(random.exponential(1 / rate)), random.integers(365, 1096, rows)
    return X, np.minimum(back, leaves), (back <= leaves).astype(int), rate


def compare(work, peer, ours, theirs, seconds=once):
    """The best of three turns each, after one to warm up and one for the memory."""
    ours(), theirs()
    peaks = " | ".join(f"{with_peak(job)[1]:.0f} MB" for job in (ours, theirs))
    mine, other = np.min([(seconds(ours), seconds(theirs)) for _ in range(3)], axis=0)
    print(f"{work} | {peer} | {mine:.3f} s | {other:.2f} s | {other / mine:.1f}x | {peaks}", flush=True)


def main():
    warnings.simplefilter("ignore")
    print("Work | Peer | Ours | Peer's | Ratio | Our peak | Peer's peak")
    X, time, event, _ = table(250_000)
    y, features = np.c_[time, event], pd.DataFrame(X)
    frame = features.assign(t=time, e=event)
    compare(
        "Cox, 250,000 x 30", "lifelines", lambda: Cox().fit(features, y), lambda: CoxPHFitter().fit(frame, "t", "e")
    )

    def our_fit(epochs=1):
        DeepSurv(batch_size=1024).fit(X, y, tuned={"epochs": epochs})

    def their_fit(epochs=1):
        net = torchtuples.practical.MLPVanilla(30, [64, 64], 1, batch_norm=True, dropout=0.3, output_bias=False)
        arrays = X.astype("float32"), (time.astype("float32"), event.astype("float32"))
        CoxPH(net, torch.optim.Adam(net.parameters())).fit(*arrays, 1024, epochs, verbose=False)

    def per_epoch(fit):
        return (once(fit, 6) - once(fit, 1)) / 5

    compare("A DeepSurv epoch, 250,000 x 30", "pycox", our_fit, their_fit, per_epoch)

    train = time, event
    _, time, event, rate = table(84_000, seed=1)
    compare(
        "Concordance, 84,000 rows",
        "lifelines",
        lambda: metrics.concordance(time, event, rate),
        lambda: concordance_index(time, -rate, event),
    )
    days = np.linspace(0, 1095, 21)
    curves = Curves(days, -np.expm1(-rate[:, None] * days)[None])

    def ours():
        metrics.concordance_median(time, event, curves)
        metrics.ibs(time, event, curves, 1000)
        metrics.mae_po(time, event, curves, *train)
        metrics.d_calibration_p(time, event, curves)

    def theirs():
        peer = SurvivalEvaluator(1 - curves.incidence[0], days, time, event, *train)
        peer.concordance()
        peer.integrated_brier_score(target_times=np.linspace(0, 1000, 101))
        peer.mae("Pseudo_obs")
        peer.d_calibration()

    compare("Medians, concordance, IBS, L1-PO and D-calibration, 84,000 curves", "SurvivalEVAL", ours, theirs)


if __name__ == "__main__":
    main()
