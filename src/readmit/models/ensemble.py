"""The default model: boosted hazards, a network and ridge Cox, stacked on validation rows."""

from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np

from readmit import models
from readmit.core.arrays import READMITTED, Array, Outcome, evenly_spaced, ratio
from readmit.core.curves import Curves
from readmit.core.settings import Device
from readmit.features.inputs import Inputs
from readmit.features.late_coding import as_coded_and_not, coded_late, partly_uncoded, uncoded
from readmit.features.rows import Rows
from readmit.metrics import aalen_johansen
from readmit.models.base import CurveModel, estimator
from readmit.models.bins import Bins
from readmit.models.hazards import incidence
from readmit.models.stacking import exposure_and_events, fit_weights, hazards

Member = Literal["cox", "trees", "sequence", "bins", "network"]
MEMBERS: dict[Member, tuple[str, dict[str, object]]] = {
    "cox": ("Cox", {"tame": True}),
    "trees": ("BoostedHazards", {}),
    "sequence": ("TimeAware", {}),
    "bins": ("SMTLR", {"inputs": "clinical", "measurements": True}),
    "network": ("ResDeepS", {}),
}
SMALL_DATA_ROWS, SEQUENCE_ROWS, BINS_ROWS = 20_000, 3_000, 1_000
WEIGHT_PRIOR_SD = (0.15, 0.15)  # Of the weights' sum, and of each one's share.
STAGES = ("early", "late")
COX = 0
UNCODED, CODED = 0, 1
CALIBRATION_ROWS, CALIBRATION_EVENTS, CALIBRATION_ROUNDS = 20_000, 30, 6
CLOSE_ENOUGH = 0.002
LARGEST_STEP, LARGEST_OFFSET = np.log(2), 1.0
"""On the log scale. A stage with hardly any events could otherwise ask for any offset at all."""


class _Forecasts(NamedTuple):
    """The members' log hazards, shaped (members, causes, rows, bins), and whether each row's stay is coded."""

    log_hazards: Array
    coded: Array


@estimator
class Ensemble(CurveModel):
    """Several models' hazards, combined. Left blank, `members` follows the amount of data. Cox is always one.

    Time has two stages: up to the horizon, and after it. In each, the log hazard of readmission is

        centre + sum over members of weight × (member's log hazard − centre) + offset

    The centre is the members' mean in each time bin. The weights, fitted on validation rows, say how far to trust each
    member's view of who is at more risk than whom, so their sum sets the calibration slope. The offset sets the mean
    risk, and has one value for stays that are coded and one for those that are not yet. Other causes' hazards are
    simply averaged.

    Fitting goes in three steps:

    1. Each member is trained, and stops early on the validation rows.
    2. The weights are fitted to the validation rows.
    3. The offsets bring the training rows' mean risk to a target. The aim is the observed rate on new patients. But
       flexible members give their own training rows a higher mean risk than new rows like them, so the target is the
       observed rate times that ratio, here called the optimism.

    What the validation rows decide (epochs, weights, optimism) is kept in `settled_`. The final model has no such rows,
    and takes the mean of its folds' values.
    """

    members: list[Member] | None = None
    device: Device = "auto"

    saves = ("members_", "bins_", "centre_", "weights_", "offsets_")
    stops_early = True
    can_update = True

    @property
    def reads_codes(self) -> bool:
        return True

    def refits(self, rows: int) -> bool:
        return rows < SMALL_DATA_ROWS

    def planned_for(self, train: Inputs) -> Self:
        return replace(self, members=self.members or _members_for(train))

    def _fit(self, train: Rows, stop: Rows | None) -> None:
        """Without validation rows, the weights and the optimism are those in `settled_`."""
        late = coded_late(train.inputs)
        self._fit_members(train, stop, late)
        self.bins_ = _fine_bins(train.outcome, self.horizon)
        versions = as_coded_and_not(stop.inputs, late) if stop else []
        validation = [_Forecasts(self._log_hazards(inputs), _is_coded(inputs)) for inputs in versions]
        if stop:
            self._fit_weights(validation, stop.outcome)
        self.weights_ = np.array([[self.settled_[_weight(stage, name)] for name in self.members_] for stage in STAGES])
        self._calibrate(train, next(iter(validation), None), late)

    def _fit_members(self, train: Rows, stop: Rows | None, late: bool) -> None:
        """Where stays are coded late, the members learn from rows with their own diagnoses withheld at random."""
        settled_members = [name for name in MEMBERS if _weight("early", name) in self.settled_]
        names = settled_members or self.members or _members_for(train.inputs)
        names = ["cox", *(name for name in names if name != "cox")]
        if late:
            train = Rows(partly_uncoded(train.inputs, self.seed), train.outcome)
            stop = stop and Rows(partly_uncoded(stop.inputs, self.seed), stop.outcome)
        self.members_: dict[str, CurveModel] = {}
        for name in names:
            class_name, settings = MEMBERS[name]
            member = getattr(models, class_name)(horizon=self.horizon, seed=self.seed, **settings)
            if hasattr(member, "device"):
                member.device = self.device
            prefix = f"{name}."
            settled = {
                key.removeprefix(prefix): value for key, value in self.settled_.items() if key.startswith(prefix)
            }
            self.members_[name] = member.fit(*train, validation=stop, settled=settled)
            self.settled_ |= {prefix + key: value for key, value in member.settled_.items()}

    def _fit_weights(self, versions: list[_Forecasts], outcome: Outcome) -> None:
        """Where stays are coded late, each row counts half with its diagnoses and half without."""
        log_hazard = np.concatenate([_of_readmission(each.log_hazards) for each in versions], axis=1)
        exposure, events = exposure_and_events(outcome, self.bins_)
        exposure, readmissions = (np.tile(each, (len(versions), 1)) / len(versions) for each in (exposure, events[0]))
        for stage, bins in zip(STAGES, self._stage_bins(), strict=True):
            weights = fit_weights(log_hazard[:, :, bins], exposure[:, bins], readmissions[:, bins], WEIGHT_PRIOR_SD)
            self.settled_ |= {_weight(stage, name): float(w) for name, w in zip(self.members_, weights, strict=True)}

    def _calibrate(self, train: Rows, validation: _Forecasts | None, late: bool) -> None:
        """Set the offsets. The weights move the mean risk, by an amount that differs from fit to fit.

        Coding cannot change how many patients come back, so coded and uncoded rows are brought to the same target.
        """
        sample = train.inputs[evenly_spaced(len(train.inputs), CALIBRATION_ROWS)]
        log_hazards = self._log_hazards(sample)
        self.centre_ = _of_readmission(log_hazards).mean(axis=(0, 1))
        self.offsets_ = np.zeros((2, len(STAGES)))
        if validation:
            self.settled_["optimism"] = self._optimism(_Forecasts(log_hazards, _is_coded(sample)), validation)
        target = self._target_risks(log_hazards, train.outcome)
        if late:
            self._fit_offsets(UNCODED, self._log_hazards(uncoded(sample)), np.zeros(len(sample), bool), target)
        self._fit_offsets(CODED if late else UNCODED, log_hazards, _is_coded(sample), target)

    def _optimism(self, trained_on: _Forecasts, new: _Forecasts) -> float:
        """How much higher the mean risk at the horizon is on training rows than it would be on new rows like them.

        Flexible members fit their own training rows too well, and that raises the mean. Cox hardly does, so dividing
        by Cox's mean removes the difference in case mix between the two samples.
        """

        def relative_to_cox(forecasts: _Forecasts) -> float:
            ours, cox = self._hazards(*forecasts), np.exp(forecasts.log_hazards[COX])
            return float(self._mean_risks(ours)[0] / self._mean_risks(cox)[0])

        return relative_to_cox(trained_on) / relative_to_cox(new)

    def _target_risks(self, log_hazards: Array, outcome: Outcome) -> Array:
        """The mean risk that training rows should have at the end of each stage.

        At the horizon it is their observed rate, times the optimism. After it, when many are censored, the risk rises
        as the members' mean does, since they allow for who is censored. With few events, the members' mean serves for
        both.
        """
        members_mean = np.mean([self._mean_risks(np.exp(member)) for member in log_hazards], axis=0)
        if ((outcome.event == READMITTED) & (outcome.time <= self.horizon)).sum() < CALIBRATION_EVENTS:
            return members_mean
        early_end = self.bins_.edges[1:][self._stage_ends()[0]]
        at_horizon = self.settled_["optimism"] * aalen_johansen(*outcome).risk(early_end)[0]
        return members_mean + (at_horizon - members_mean[0])

    def _fit_offsets(self, coding: int, log_hazards: Array, coded: Array, target_risks: Array) -> None:
        """Scale each stage's hazard by what it falls short of the target's. A few rounds bring the two together."""
        for _ in range(CALIBRATION_ROUNDS):
            risks = self._mean_risks(self._hazards(log_hazards, coded))
            shortfall = np.log(ratio(_stage_hazards(target_risks), _stage_hazards(risks)))
            if np.abs(shortfall).max() < CLOSE_ENOUGH:
                break
            offsets = self.offsets_[coding] + shortfall.clip(-LARGEST_STEP, LARGEST_STEP)
            self.offsets_[coding] = offsets.clip(-LARGEST_OFFSET, LARGEST_OFFSET)

    def _curves(self, inputs: Inputs) -> Curves:
        return self.bins_.curves(incidence(self._hazards(self._log_hazards(inputs), _is_coded(inputs))))

    def _log_hazards(self, inputs: Inputs) -> Array:
        """Shaped (members, causes, rows, bins)."""
        return np.log([hazards(member.predict_curves(inputs), self.bins_) for member in self.members_.values()])

    def _hazards(self, log_hazards: Array, coded: Array) -> Array:
        """The formula in the class's description. Shaped (causes, rows, bins)."""
        hazard = np.empty(log_hazards.shape[1:])
        hazard[1:] = np.exp(log_hazards[:, 1:]).mean(axis=0)
        readmission, from_centre = hazard[0], _of_readmission(log_hazards) - self.centre_
        for stage, bins in enumerate(self._stage_bins()):
            weighted = np.einsum("m,mnb->nb", self.weights_[stage], from_centre[:, :, bins])
            offset = self.offsets_[coded.astype(int), stage, None]
            readmission[:, bins] = np.exp(self.centre_[bins] + weighted + offset)
        return hazard

    def _mean_risks(self, hazard: Array) -> Array:
        """The rows' mean risk of readmission at the end of each stage."""
        return incidence(hazard)[0][:, self._stage_ends()].mean(axis=0)

    def _stage_bins(self) -> tuple[Array, Array]:
        early = self.bins_.edges[1:] <= self.horizon
        return early, ~early

    def _stage_ends(self) -> Array:
        """The bin at which each stage is judged: the horizon's, and one that a tenth of the rows outlast."""
        bin_ends = self.bins_.edges[1:]
        return np.searchsorted(bin_ends, [self.horizon, max(self.until_, self.horizon)]).clip(0, len(bin_ends) - 1)


def _members_for(train: Inputs) -> list[Member]:
    """Cox comes first. Hazards that cross need a member with time bins, and those need more rows than Cox does."""
    members: list[Member] = ["cox", "trees"]
    if train.has_events and len(train) >= SEQUENCE_ROWS:
        members.append("sequence")
    elif len(train) >= BINS_ROWS:
        members.append("bins")
    if "sequence" not in members or len(train) < SMALL_DATA_ROWS:
        members.append("network")
    return members


def _weight(stage: str, member: str) -> str:
    """A weight's name in `settled_`."""
    return f"weight {stage} {member}"


def _of_readmission(log_hazards: Array) -> Array:
    """From (members, causes, rows, bins) to (members, rows, bins)."""
    return log_hazards[:, 0]


def _stage_hazards(risks: Array) -> Array:
    """From the risks at the stages' ends to the hazard within each."""
    return np.diff(-np.log1p(-np.minimum(risks, 0.999)), prepend=0) + 1e-6


def _is_coded(inputs: Inputs) -> Array:
    return np.zeros(len(inputs), bool) if inputs.timeline is None else inputs.timeline.stay_is_coded()


def _fine_bins(outcome: Outcome, horizon: float) -> Bins:
    """With an edge just before the first readmission, so that days on which the rules allow none get no risk."""
    bins = Bins.fit(outcome, horizon, int(np.clip(np.count_nonzero(outcome.event) // 10, 2, 30)))
    first = outcome.time[outcome.event == READMITTED].min(initial=bins.edges[1]) - 1
    return replace(bins, edges=np.union1d(bins.edges, [max(first, 0)]))
