"""The default model: boosted hazards, a network and ridge Cox, stacked on validation rows."""

from dataclasses import replace

import numpy as np

from readmit import models
from readmit.arrays import READMITTED, Array, Outcome, ratio
from readmit.curves import Curves
from readmit.features.inputs import Inputs
from readmit.features.late import coded_late, partly_uncoded, uncoded
from readmit.metrics import aalen_johansen
from readmit.models.base import CurveModel, Rows, estimator
from readmit.models.bins import Bins
from readmit.models.hazards import incidence
from readmit.models.stacking import exposure_and_events, fit_weights, hazards
from readmit.settings import Device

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
LEVEL_ROWS, LEVEL_EVENTS = 20_000, 30


@estimator
class Ensemble(CurveModel):
    """Members and their sizes follow the amount of data.

    Their log hazards of readmission are weighted, separately up to the horizon and after it; those of other causes
    are averaged. Training withholds a stay's own diagnoses at random, and the level is set with and without them.
    """

    device: Device = "auto"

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
            if hasattr(member, "device"):
                member.device = self.device
            settled = {
                key.partition(".")[2]: value for key, value in self.settled_.items() if key.startswith(f"{name}.")
            }
            self.members_[name] = member.fit(*learn, validation=watch, settled=settled)
            self.settled_ |= {f"{name}.{key}": value for key, value in member.settled_.items()}
        self.bins_ = _fine_bins(train.outcome, self.horizon)
        if stop:
            self._stack([stop.inputs, uncoded(stop.inputs)] if late else [stop.inputs], stop.outcome)
        self._set_levels(train, stop, late)

    def _stack(self, versions: list[Inputs], outcome: Outcome) -> None:
        logs = np.concatenate([self._log_hazards(inputs)[:, 0] for inputs in versions], axis=1)
        exposure, events = exposure_and_events(outcome, self.bins_)
        exposure, events = (np.tile(each, (len(versions), 1)) / len(versions) for each in (exposure, events[0]))
        for stage, bins in zip(STAGES, self._stages(), strict=True):
            weights = fit_weights(logs[:, :, bins], exposure[:, bins], events[:, bins], DOUBT)
            self.settled_ |= {
                f"weight {stage} {name}": float(w) for name, w in zip(self.members_, weights, strict=True)
            }

    def _set_levels(self, train: Rows, stop: Rows | None, late: bool) -> None:
        """Weights move the mean risk, by an amount that differs from fit to fit, so each fit sets it right again.

        Coding cannot change how many come back, so coded and uncoded rows have the same aim. At the horizon that is
        the training rows' own rate. Later, when many are censored, it is the members' mean, which allows for who is.
        """
        sample, (time, event) = train.inputs[:: len(train.inputs) // LEVEL_ROWS + 1], train.outcome
        logs, edges = self._log_hazards(sample), self.bins_.edges[1:]
        self.centre_, self.levels_ = logs[:, 0].mean(axis=(0, 1)), np.zeros((2, len(STAGES)))
        ends = np.searchsorted(edges, [self.horizon, max(self.until_, self.horizon)]).clip(0, len(edges) - 1)

        def mean_risks(hazard: Array) -> Array:
            return incidence(hazard)[0][:, ends].mean(axis=0)

        def against_cox(logs: Array, inputs: Inputs) -> float:
            return float(mean_risks(self._hazards(logs, _is_coded(inputs)))[0] / mean_risks(np.exp(logs[0]))[0])

        # Flexible members give their own training rows a higher mean than new ones. Cox cancels the mix of patients.
        if stop:
            on_new_rows = against_cox(self._log_hazards(stop.inputs), stop.inputs)
            self.settled_["optimism"] = against_cox(logs, sample) / on_new_rows
        aims = np.mean([mean_risks(np.exp(member)) for member in logs], axis=0)
        if ((event == READMITTED) & (time <= self.horizon)).sum() >= LEVEL_EVENTS:
            aims += self.settled_["optimism"] * aalen_johansen(time, event).risk(edges[ends[0]])[0] - aims[0]
        views = [(self._log_hazards(uncoded(sample)), np.zeros(len(sample), bool))] if late else []
        for marker, view in enumerate([*views, (logs, _is_coded(sample))]):
            for _ in range(6):
                short = ratio(_stage_hazards(aims), _stage_hazards(mean_risks(self._hazards(*view))))
                self.levels_[marker] = (self.levels_[marker] + np.log(short.clip(0.5, 2))).clip(-1, 1)

    def _curves(self, inputs: Inputs) -> Curves:
        return self.bins_.curves(incidence(self._hazards(self._log_hazards(inputs), _is_coded(inputs))))

    def _hazards(self, logs: Array, coded: Array) -> Array:
        hazard = np.exp(logs).mean(axis=0)
        for i, bins in enumerate(self._stages()):
            weights = np.array([self.settled_[f"weight {STAGES[i]} {name}"] for name in self.members_])
            apart = np.einsum("m,mnb->nb", weights, logs[:, 0][:, :, bins] - self.centre_[bins])
            hazard[0][:, bins] = np.exp(self.centre_[bins] + apart + self.levels_[coded.astype(int), i, None])
        return hazard

    def _stages(self) -> tuple[Array, Array]:
        early = self.bins_.edges[1:] <= self.horizon
        return early, ~early

    def _log_hazards(self, inputs: Inputs) -> Array:
        """Shaped (members, causes, rows, bins)."""
        return np.log([hazards(member.predict_curves(inputs), self.bins_) for member in self.members_.values()])


def _stage_hazards(risks: Array) -> Array:
    return np.diff(-np.log1p(-np.minimum(risks, 0.999)), prepend=0) + 1e-6


def _is_coded(inputs: Inputs) -> Array:
    return np.zeros(len(inputs), bool) if inputs.histories is None else inputs.histories.stay_is_coded()


def _fine_bins(outcome: Outcome, horizon: float) -> Bins:
    """With an edge just before the first event, as nobody is readmitted on the day after a discharge."""
    bins = Bins.fit(outcome, horizon, int(np.clip(np.count_nonzero(outcome.event) // 10, 2, 30)))
    first = outcome.time[outcome.event == READMITTED].min(initial=bins.edges[1]) - 1
    return replace(bins, edges=np.union1d(bins.edges, [max(first, 0)]))
