"""What users saved with a release opens in every later one. These are frozen, and from simulated records."""

from pathlib import Path

import polars as pl
import pytest
from pytest import approx

import readmit

FORMATS = Path(__file__).parent / "formats"


@pytest.mark.parametrize(
    "folder",
    sorted(path.parent for path in FORMATS.glob("*/*/model.json")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_a_released_model_gives_the_risks_that_it_gave_then(folder):
    expected = pl.read_csv(folder.parent / "risks.csv")[folder.name].to_numpy()
    assert readmit.load(folder).predict(folder.parent / "records").risk(30) == approx(expected, abs=1e-6)
