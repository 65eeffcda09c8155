"""What users saved with a release opens in every later one. These are frozen, and from simulated records."""

from pathlib import Path

import polars as pl
import pytest
from pytest import approx

import readmit

FORMATS = Path(__file__).parents[1] / "formats"
MODELS = sorted(path.parent for path in FORMATS.rglob("model.json"))


@pytest.mark.parametrize("folder", MODELS, ids=lambda path: path.relative_to(FORMATS).as_posix())
def test_a_released_model_gives_the_risks_that_it_gave_then(folder):
    """In risks.csv, a model's own column is for day 30, and one such as "cox 365" is for that day."""
    curves = readmit.load(folder).predict(next(folder.parent.glob("records*")))
    frozen = pl.read_csv(folder.parent / "risks.csv")
    assert curves.risk(30) == approx(frozen[folder.name].to_numpy(), abs=1e-6)
    if f"{folder.name} 365" in frozen:
        assert curves.risk(365) == approx(frozen[f"{folder.name} 365"].to_numpy(), abs=1e-6)
