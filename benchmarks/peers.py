"""Other libraries' models behind readmit's contract, on the same features, with settings chosen on validation rows."""

import numpy as np
import pandas as pd
import xgboost
from scipy import sparse

from readmit import metrics
from readmit.core.curves import Curves
from readmit.features import kernels
from readmit.features.encoding import Encoding
from readmit.features.encoding.documents import SPECIAL, Vocabulary
from readmit.features.inputs import Rows
from readmit.features.lab_tests.results import summarise
from readmit.metrics.population import status
from readmit.models.base import CurveModel, Model, estimator
from readmit.models.hazards import Breslow

WINDOWS = (0, 6, 29, 364)  # The last days of each window but the last, which has no end.
TREES = {"eta": 0.05, "subsample": 0.8, "colsample_bytree": 0.5, "min_child_weight": 5, "lambda": 10, "max_bin": 64}


def boosted(model, settings, train, stop, depths):
    """XGBoost at the depth and number of rounds that do best on `stop`, or at those already tuned."""
    if stop is None:
        depth, rounds = (round(model.tuned_[name]) for name in ("depth", "rounds"))
        return xgboost.train(TREES | settings | {"max_depth": depth}, train, rounds)
    tried = {
        depth: xgboost.train(
            TREES | settings | {"max_depth": depth},
            train,
            2000,
            evals=[(stop, "stop")],
            early_stopping_rounds=40,
            verbose_eval=False,
        )
        for depth in depths
    }
    depth = min(tried, key=lambda each: tried[each].best_score)
    model.tuned_ |= {"depth": depth, "rounds": tried[depth].best_iteration + 1}
    return tried[depth][: model.tuned_["rounds"]]


def as_curves(times, survival, last):
    times, survival = (
        np.r_[0, times, max(last, times[-1]) + 1e-9],
        np.c_[np.ones(len(survival)), survival, survival[:, -1]],
    )
    return Curves(times, 1 - survival[None], steps=True)


@estimator
class WindowedCounts(Model):
    """The recipe of MEDS-Tab: XGBoost on each code's count in five windows, here with all other features too."""

    def fit(self, X, y, validation=None, tuned=None):
        """On every column: readmit's own choice among the measurements is no part of the peer."""
        self.tuned_ = dict(tuned or {})
        self._fit(Rows(X, y), None if tuned else Rows(*validation))
        return self

    def _fit(self, train, stop):
        self.encoding_, self.vocabulary_ = Encoding.fit(train.inputs), Vocabulary.fit(train.inputs.coded)
        data = [
            rows
            and xgboost.DMatrix(
                self._matrix(rows.inputs), (s := status(rows.outcome, self.horizon)).case, weight=s.weight
            )
            for rows in (train, stop)
        ]
        self.booster_ = boosted(self, {"objective": "binary:logistic"}, *data, depths=(3, 6))

    def _risk(self, inputs):
        return self.booster_.predict(xgboost.DMatrix(self._matrix(inputs))).astype(float)

    def _matrix(self, inputs):
        # Shifted, as a sparse matrix would pass a zero off as missing.
        features = sparse.csr_array(self.encoding_.for_trees(inputs.table) + 1e-3)
        return sparse.hstack([features, *self._counts(inputs.coded, WINDOWS)], "csr")

    def _counts(self, timeline, windows):
        tokens = self.vocabulary_.numbers(timeline) - np.int32(len(SPECIAL))
        parts = []
        for start in range(0, len(timeline), 10_000):
            rows = timeline[np.arange(start, min(start + 10_000, len(timeline)))].windows
            counts = kernels.counts_by_age(rows, tokens, len(self.vocabulary_.code_tokens), np.array(windows, int))
            parts.append(sparse.csr_array(counts.cumsum(axis=2).reshape(len(counts), -1), dtype=np.float32))
        return [sparse.vstack(parts)]


@estimator
class DailyWindowedCounts(WindowedCounts):
    """The same on days at home, which are the column `days_home`. Its windows count back from that day.

    It also has each code's count since the discharge, and each test's latest value, age and change since then.
    """

    def _matrix(self, inputs):
        day, definitions = (
            inputs.coded.windows.discharge + inputs.table["days_home"].to_numpy(),
            inputs.spec.definitions,
        )
        features = [self.encoding_.for_trees(inputs.table)]
        if inputs.results is not None:
            then, now = (summarise(each, definitions) for each in (inputs.results, inputs.results.until(day)))
            features += [now.latest, now.days_ago, now.latest / then.latest]
        counts = self._counts(inputs.coded.until(day), (3, 7, 30, 90, 365))
        counts += self._counts(inputs.coded.after_discharge().until(day), ())
        return sparse.hstack([sparse.csr_array(np.hstack(features) + 1e-3), *counts], "csr")


@estimator
class TablePeer(CurveModel):
    def _fit(self, train, stop):
        self.encoding_, self.last_ = Encoding.fit(train.inputs), train.outcome.time.max()
        self._learn(
            self.encoding_.dense(train.inputs.table),
            train.outcome,
            stop and (self.encoding_.dense(stop.inputs.table), stop.outcome),
        )

    def _curves(self, inputs):
        return self._predict(self.encoding_.dense(inputs.table))

    def _best(self, name, choices, fit, stop):
        """Fit with the choice whose curves have the lowest validation IBS, or with the one already tuned."""
        scores = {}
        for choice in choices if stop else [self.tuned_[name]]:
            fit(choice)
            scores[choice] = stop and metrics.ibs(
                *stop[1], self._predict(stop[0]), min(self.until_, stop[1].time.max())
            )
        self.tuned_[name] = min(scores, key=scores.get)
        if self.tuned_[name] != choice:
            fit(self.tuned_[name])


@estimator
class LifelinesCox(TablePeer):
    def _learn(self, X, y, stop):
        from lifelines import CoxPHFitter

        def fit(penalty):
            self.peer_ = CoxPHFitter(penalizer=penalty).fit(pd.DataFrame(X).assign(t=y.time, e=y.event), "t", "e")

        self._best("penalty", (0.01, 0.1), fit, stop)

    def _predict(self, X):
        survival = self.peer_.predict_survival_function(pd.DataFrame(X))
        return as_curves(survival.index.to_numpy(), survival.to_numpy().T, self.last_)


@estimator
class ForestPeer(TablePeer):
    def _learn(self, X, y, stop):
        from sksurv.ensemble import RandomSurvivalForest
        from sksurv.util import Surv

        # On at most 100 distinct times: with every day of a large table, a forest takes minutes and gigabytes.
        grid = np.unique(np.quantile(y.time, np.linspace(0.01, 1, 100), method="higher"))
        outcome = Surv.from_arrays(y.event == 1, grid[np.searchsorted(grid, y.time)])

        def fit(leaf):
            self.peer_ = RandomSurvivalForest(100, min_samples_leaf=leaf, random_state=0).fit(X, outcome)

        self._best("leaf", (5, 20) if len(X) < 3000 else (20,), fit, stop)

    def _predict(self, X):
        return as_curves(
            self.peer_.unique_times_, self.peer_.predict_survival_function(X, return_array=True), self.last_
        )


@estimator
class XGBoostCox(TablePeer):
    def _learn(self, X, y, stop):
        data = [
            each and xgboost.DMatrix(each[0], np.where(each[1].event == 1, 1, -1) * (each[1].time + 1e-3))
            for each in ((X, y), stop)
        ]
        self.booster_ = boosted(self, {"objective": "survival:cox", "colsample_bytree": 0.8}, *data, depths=(2, 4))
        self.baseline_ = Breslow.fit(self._scores(X), y, self.horizon)

    def _predict(self, X):
        return self.baseline_.curves(self._scores(X))

    def _scores(self, X):
        return self.booster_.predict(xgboost.DMatrix(X), output_margin=True)[:, None]


@estimator
class DeepSurvPeer(TablePeer):
    def _learn(self, X, y, stop):
        import torch
        import torchtuples
        from pycox.models import CoxPH

        def target(outcome):
            return outcome.time.astype("float32"), outcome.event.astype("float32")

        class KeepBest(torchtuples.callbacks.Callback):
            best, epochs, seen = np.inf, 1, 0

            def on_epoch_end(self):
                self.seen += 1
                if (loss := self.model.val_metrics.scores["loss"]["score"][-1]) < self.best:
                    self.best, self.epochs = loss, self.seen
                    self.state = {name: value.clone() for name, value in net.state_dict().items()}
                return self.seen - self.epochs >= 10

        torch.manual_seed(0)
        np.random.seed(0)
        net = torchtuples.practical.MLPVanilla(X.shape[1], [32, 32], 1, batch_norm=True, dropout=0.2, output_bias=False)
        self.peer_, keep = CoxPH(net, torchtuples.optim.Adam(0.005)), KeepBest()
        batch = next(size for size in range(min(256, len(X) // 3), 999) if len(X) % size > 5 or len(X) % size == 0)
        if stop:
            self.peer_.fit(
                X,
                target(y),
                batch,
                300,
                [keep],
                False,
                val_data=(stop[0], target(stop[1])),
                val_batch_size=len(stop[0]),
            )
            net.load_state_dict(keep.state)
            self.tuned_["epochs"] = keep.epochs
        else:
            self.peer_.fit(X, target(y), batch, round(self.tuned_["epochs"]), verbose=False)
        self.baseline_ = Breslow.fit(self.peer_.predict(X), y, self.horizon)

    def _predict(self, X):
        return self.baseline_.curves(self.peer_.predict(X))
