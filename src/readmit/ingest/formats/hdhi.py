"""The HDHI admissions of Bollepalli et al. (2022), as they are published."""

from pathlib import Path

import polars as pl

from readmit.core.log import Log
from readmit.core.settings import AdmissionsSettings, FileSettings, Study
from readmit.core.values import normalise_name
from readmit.ingest.parsing.files import FILE, ROW, read_cells, table_files
from readmit.ingest.parsing.table import Table
from readmit.ingest.standard import Tables

DEFAULTS: dict[str, object] = {}
URGENCY = "TYPE OF ADMISSION-EMERGENCY/OPD"
NEEDED = ["MRD No.", "D.O.A", "month year", "DURATION OF STAY", "OUTCOME", URGENCY]
NOT_CONDITIONS = ["AGE", "GENDER", "RURAL", "duration of intensive unit stay"]
NOT_CONDITIONS += ["HB", "TLC", "PLATELETS", "GLUCOSE", "UREA", "CREATININE", "BNP", "EF"]


def recognises(folder: Path) -> bool:
    return _file(folder, "admission") is not None


def read(folder: Path, study: Study) -> Tables:
    log = Log()

    def table(section: str, word: str, needed: list[str], settings: FileSettings) -> Table | None:
        if (path := _file(folder, word)) is None:
            log.note(f"There is no HDHI {word} file")
            return None
        opened = Table(section, path.name, read_cells(path, needed), settings, log)
        opened.rename({name: opened.require(name, "Use the file as it is published.") for name in needed})
        return opened

    stays = table("admissions", "admission", NEEDED, AdmissionsSettings(dispositions={"DISCHARGE": "home"}))
    assert stays is not None
    # Each date column mixes day-first and month-first. The month is given apart, and so is the stay's length.
    month = pl.format("1-{}", "month year").str.to_date("%d-%b-%y", strict=False)
    first, second = (pl.col("D.O.A").str.extract(r"^(\d+)/(\d+)/", i).cast(pl.Int64) for i in (1, 2))
    day = pl.when(first == month.dt.month()).then(second).when(second == month.dt.month()).then(first)
    admit = month + pl.duration(days=day - 1)
    stays.cells = stays.cells.with_columns(
        patient_id=pl.col("MRD No.").replace("NILL", None),
        admit=admit,
        discharge=admit + pl.duration(days=pl.col("DURATION OF STAY").cast(pl.Int64, strict=False) - 1),
        disposition="OUTCOME",
        emergency=pl.col(URGENCY) == "E",
    ).drop("SNO", "D.O.D", *NEEDED, strict=False)

    other = set(map(normalise_name, ["patient_id", "admit", "discharge", "disposition", "emergency", *NOT_CONDITIONS]))
    other |= set(map(normalise_name, study.features.ignore))
    flags = [name for name in stays.columns if normalise_name(name) not in other]
    conditions = stays.cells.unpivot(flags, index=["patient_id", "discharge", FILE, ROW], variable_name="code")
    conditions = conditions.filter(pl.col("value") == "1").drop_nulls().drop("value").rename({"discharge": "date"})
    events = Table("events", stays.name, conditions.with_columns(system=pl.lit("condition")), FileSettings(), log)

    deaths = table("patients", "mortality", ["MRD", "DATE OF BROUGHT DEAD"], FileSettings())
    if deaths:
        died = pl.col("DATE OF BROUGHT DEAD").str.to_date("%m/%d/%Y", strict=False)
        deaths.cells = deaths.cells.select(
            FILE, ROW, patient_id=pl.col("MRD").replace("***", None), death_date=died.min().over("MRD")
        )
    weather = table("weather", "pollution", ["DATE", "MAX TEMP", "MIN TEMP"], FileSettings(date_order="mdy"))
    if weather:
        log.note(f"{weather.name}: of the pollutants, only the air quality index is used")
        weather.cells = weather.cells.select(FILE, ROW, "DATE", "^M.. TEMP$", "^(AQI|HUMIDITY)$")
    return Tables(stays, [deaths] if deaths else [], [events], [weather] if weather else [])


def _file(folder: Path, word: str) -> Path | None:
    return next((path for path in table_files(folder) if path.name.lower().startswith(f"hdhi {word}")), None)
