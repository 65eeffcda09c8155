"""`simulate`: writing a simulated hospital's records."""

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
import tomli_w

from readmit.core.errors import InputError
from readmit.core.settings import SIMULATED_STUDY_TOML
from readmit.runtime.outputs import TABLES, new_file, new_folder, write_table
from readmit.simulation import simulate_hospital
from readmit.simulation.extract import as_extract
from readmit.simulation.hospital import Mechanism

if TYPE_CHECKING:
    from readmit.scoring.saved import SavedModel


def simulate(
    folder: str | Path,
    patients: int,
    seed: int = 0,
    *,
    mechanism: Mechanism = "additive",
    format: str = "csv",
    layout: str = "tables",
    truth: str | Path | None = None,
) -> None:
    """Write a simulated hospital's records and, to the file `truth`, each discharge's true 30-day risks.

    The `layout` "encounters" is that of a warehouse's extract, which `init` can read.
    """
    if patients < 1 or seed < 0:
        raise InputError("Simulate one patient or more, with a seed of zero or more.")
    if truth and Path(truth).resolve().is_relative_to(Path(folder).resolve()):
        raise InputError("The true risks must stay out of the records. Name a file outside that folder.")
    with new_folder(Path(folder), "simulate") as staged:
        simulation = simulate_hospital(patients, seed, mechanism)
        tables = as_extract(simulation.tables, seed) if layout == "encounters" else simulation.tables
        write_records(tables, staged, format)
        if truth:
            with new_file(Path(truth), TABLES) as path:
                write_table(simulation.truth, path)


def add_a_programme(saved: "SavedModel", records: Path, run: Path) -> None:
    """Gives the demo's records the settings of a programme, and a store of their own with some work in it."""
    from readmit.care.simulated_work import SETTINGS, demo_store, simulate_work
    from readmit.scoring.new_data import source_for

    with demo_store(run) as store:
        settings = tomli_w.dumps({"worklist": SETTINGS | {"store": store.name}})
        (records / "study.toml").write_bytes(SIMULATED_STUDY_TOML + b"\n" + settings.encode())
        if store.is_new:
            source = source_for(saved, records)
            simulate_work(saved, source, source.records(), store)


def write_records(tables: dict[str, pl.DataFrame], folder: Path, format: str) -> None:
    for name, table in tables.items():
        write_table(table, folder / f"{name}.{format}")
    (folder / "study.toml").write_bytes(SIMULATED_STUDY_TOML)
