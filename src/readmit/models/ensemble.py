"""The default model: boosted hazards, a network and ridge Cox, stacked and calibrated on validation rows."""

from dataclasses import replace

import numpy as np

from readmit import models
from readmit.arrays import Array, Outcome
from readmit.curves import Curves
from readmit.features.inputs import Inputs
from readmit.features.late import coded_late, partly_uncoded, uncoded
from readmit.models.base import CurveModel, Rows, estimator
from readmit.models.bins import Bins
from readmit.models.hazards import incidence
from readmit.models.stacking import exposure_and_events, fit_weights, hazards

MEMBERS: dict[str, tuple[str, dict[str, object]]] = {
    "cox": ("Cox", {"tame": True}),
    "trees": ("BoostedHazards", {}),
    "sequence": ("TimeAware", {}),
    "bins": ("SMTLR", {"inputs": "clinical"}),
    "network": ("ResDeepS", {}),
}
SMALL_DATA_ROWS, SEQUENCE_ROWS, BINS_ROWS = 20_000, 3_000, 1_000
DOUBT = (0.15, 0.15)
STAGES = ("early", "late")
# The members were fitted to three times the validation rows, so their overall level deserves most of the trust.
TRUST_IN_VALIDATION = 0.25


@estimator
class Ensemble(CurveModel):
    """Members and their sizes follow the amount of data.

    Their log hazards of readmission are weighted, separately up to the horizon and after it; those of other causes
    are averaged. Training withholds a stay's own diagnoses at random, and the level is set with and without them.
    """

    stops_early = True

    @property
    def reads_codes(self) -> bool:
        return True

    def refits(self, rows: int) -> bool:
        return rows < SMALL_DATA_ROWS

    def _names(self, train: Rows) -> list[str]:
        if self.settled_:
            return [name for name in MEMBERS if f"weight early {name}" in self.settled_]
        rows, histories = len(train.inputs), train.inputs.histories
        sequence = histories is not None and histories.from_events and rows >= SEQUENCE_ROWS
        # Hazards that cross take a model with time bins, and those take more rows than a proportional one.
        binned = ["sequence"] if sequence else ["bins"] if rows >= BINS_ROWS else []
        return ["cox", "trees", *binned, *([] if sequence and rows >= SMALL_DATA_ROWS else ["network"])]

    def _fit(self, train: Rows, stop: Rows | None) -> None:
        late = coded_late(train.inputs)

        def mixed(rows: Rows) -> Rows:
            return Rows(partly_uncoded(rows.inputs, self.seed), rows.outcome) if late else rows

        learn, watch = mixed(train), stop and mixed(stop)
        self.members_: dict[str, CurveModel] = {}
        for name in self._names(train):
            kind, settings = MEMBERS[name]
            member = getattr(models, kind)(horizon=self.horizon, seed=self.seed, **settings)
            settled = {
                key.partition(".")[2]: value for key, value in self.settled_.items() if key.startswith(f"{name}.")
            }
            self.members_[name] = member.fit(*learn, validation=watch, settled=settled)
            self.settled_ |= {f"{name}.{key}": value for key, value in member.settled_.items()}
        self.bins_ = _fine_bins(train.outcome, self.horizon)
        self.centre_ = self._log_hazards(learn.inputs[:: len(learn.inputs) // 5000 + 1])[:, 0].mean(axis=(0, 1))
        if stop and watch:
            self._stack([stop.inputs, uncoded(stop.inputs)] if late else [stop.inputs], watch)

    def _stack(self, versions: list[Inputs], mixed: Rows) -> None:
        """Coding cannot change how many come back, so all versions aim at the level of rows mixed as in training."""
        members = np.tile(np.exp(self._log_hazards(mixed.inputs)[:, 0]).mean(axis=0), (len(versions), 1))
        logs = np.concatenate([self._log_hazards(inputs)[:, 0] for inputs in versions], axis=1)
        coded = np.concatenate([_is_coded(inputs) for inputs in versions])
        exposure, events = exposure_and_events(mixed.outcome, self.bins_)
        exposure, events = (np.tile(each, (len(versions), 1)) / len(versions) for each in (exposure, events[0]))
        for stage, bins in self._stages().items():
            stage_logs, at_risk, seen = logs[:, :, bins], exposure[:, bins], events[:, bins]
            weights = fit_weights(stage_logs, at_risk, seen, DOUBT)
            self.settled_ |= {
                f"weight {stage} {name}": float(w) for name, w in zip(self.members_, weights, strict=True)
            }
            stacked = at_risk * np.exp(self._weighted(stage_logs, weights, bins))
            aim = TRUST_IN_VALIDATION * seen + (1 - TRUST_IN_VALIDATION) * at_risk * members[:, bins]
            for marker in (False, True):
                rows = coded == marker if (coded == marker).mean() > 0.1 else slice(None)
                self.settled_[f"level {stage} {marker}"] = float(
                    np.log((aim[rows].sum() + 1) / (stacked[rows].sum() + 1))
                )

    def _curves(self, inputs: Inputs) -> Curves:
        logs = self._log_hazards(inputs)
        hazard, coded = np.exp(logs).mean(axis=0), _is_coded(inputs)
        for stage, bins in self._stages().items():
            weights = np.array([self.settled_[f"weight {stage} {name}"] for name in self.members_])
            level = np.where(coded, self.settled_[f"level {stage} True"], self.settled_[f"level {stage} False"])
            hazard[0][:, bins] = np.exp(self._weighted(logs[:, 0][:, :, bins], weights, bins) + level[:, None])
        return self.bins_.curves(incidence(hazard))

    def _weighted(self, logs: Array, weights: Array, bins: Array) -> Array:
        return self.centre_[bins] + np.einsum("m,mnb->nb", weights, logs - self.centre_[bins])

    def _stages(self) -> dict[str, Array]:
        early = self.bins_.edges[1:] <= self.horizon
        return dict(zip(STAGES, (early, ~early), strict=True))

    def _log_hazards(self, inputs: Inputs) -> Array:
        """Shaped (members, causes, rows, bins)."""
        return np.log([hazards(member.predict_curves(inputs), self.bins_) for member in self.members_.values()])


def _is_coded(inputs: Inputs) -> Array:
    return np.zeros(len(inputs), bool) if inputs.histories is None else inputs.histories.stay_is_coded()


def _fine_bins(outcome: Outcome, horizon: float) -> Bins:
    """With an edge just before the first event, as nobody is readmitted on the day after a discharge."""
    bins = Bins.fit(outcome, horizon, int(np.clip(np.count_nonzero(outcome.event) // 10, 2, 30)))
    first = outcome.time[outcome.event == 1].min(initial=bins.edges[1]) - 1
    return replace(bins, edges=np.union1d(bins.edges, [max(first, 0)]))
