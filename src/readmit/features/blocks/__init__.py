"""Features come in blocks. Each is a module with two functions, and may build on the blocks before it.

- `features(records, settings, earlier)` lists the features that training's records allow. `earlier` is the spec so far.
- `compute(discharges, spec, columns)` returns a column for each of its features in the spec.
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
