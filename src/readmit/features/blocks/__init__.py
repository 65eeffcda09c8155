"""Features come in blocks. Each block is a module with two functions, and may build on the blocks before it.

- `features(records, settings, so_far)` lists the features that the training records allow. `so_far` is the spec of the
  blocks before it.
- `compute(discharges, spec, columns)` returns a column for each of the block's features in the spec.
"""

from types import ModuleType

from readmit.features.blocks import earlier, hospital_score, lace, measurements, own, stay, weather

BLOCKS: dict[str, ModuleType] = {
    "stay": stay,
    "lace": lace,
    "earlier": earlier,
    "weather": weather,
    "measurements": measurements,
    "hospital_score": hospital_score,
    "own": own,
}
