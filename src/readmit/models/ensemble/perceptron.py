"""The ensemble's network, as far as scoring needs it. `nets.hazards` trains it, with this same forward pass."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from readmit.core.arrays import Array


def forward(weights: Mapping[str, Any], x: Any) -> Any:
    """Two layers, both of which reach the outputs. It takes NumPy's arrays and torch's tensors alike."""
    first = (x @ weights["first"] + weights["first_bias"]).clip(min=0)
    second = (first @ weights["second"] + weights["second_bias"]).clip(min=0)
    return first @ weights["from_first"] + second @ weights["from_second"] + weights["bias"]


def by_stage(outputs: Any, causes: int, stage_share: float) -> Any:
    """A cause's first output counts in every stage, and each further one in its own. Shaped (rows, causes, stages)."""
    outputs = outputs.reshape(len(outputs), causes, -1)
    return outputs[:, :, :1] + stage_share * outputs[:, :, 1:]


@dataclass(frozen=True, eq=False)
class Perceptron:
    """`scale` multiplies each column. The larger it is, the less the penalty holds that column's weights back."""

    scale: Array
    weights: dict[str, Array]
    causes: int
    stage_share: float

    def log_ratios(self, X: Array) -> Array:
        """Worked out in double precision and rounded, so that equal rows tie wherever they stand in a batch."""
        return by_stage(forward(self.weights, (X * self.scale).astype(float)), self.causes, self.stage_share).astype(
            X.dtype
        )
