"""The HDHI admissions of Bollepalli et al. (2022), as they are published."""

from pathlib import Path

import polars as pl

from readmit.core.log import Log
from readmit.core.settings import AdmissionsSettings, FileSettings, Study
from readmit.core.values import normalise_name
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.files import FILE, ROW, read_parts, table_files
from readmit.ingest.parsing.opening import open_table
from readmit.ingest.parsing.table import Table
from readmit.ingest.standard import Tables

DEFAULTS: dict[str, object] = {}
URGENCY = "TYPE OF ADMISSION-EMERGENCY/OPD"
NEEDED = ["MRD No.", "D.O.A", "month year", "DURATION OF STAY", "OUTCOME", URGENCY]
DIED = "DATE OF BROUGHT DEAD"
NOT_CONDITIONS = ["AGE", "GENDER", "RURAL", "duration of intensive unit stay"]
NOT_CONDITIONS += ["HB", "TLC", "PLATELETS", "GLUCOSE", "UREA", "CREATININE", "BNP", "EF"]


def recognises(folder: Path) -> bool:
    return _file(folder, "admission") is not None


def read(folder: Path, study: Study) -> Tables:
    log, order = Log(), study.admissions.date_order

    def table(section: str, word: str, needed: list[str], settings: FileSettings) -> Table | None:
        if (path := _file(folder, word)) is None:
            log.note(f"There is no HDHI {word} file")
            return None
        opened = open_table(section, path.name, read_parts([path], needed), settings, log)
        opened.rename({name: opened.require(name, "Use the file as it is published.") for name in needed})
        return opened

    stays = table("admissions", "admission", NEEDED, AdmissionsSettings(dispositions={"DISCHARGE": "home"}))
    assert stays is not None
    admit = _admissions()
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

    deaths = table("patients", "mortality", ["MRD", DIED], FileSettings(date_order=order or "mdy"))
    if deaths:
        read_dates(deaths, [DIED])
        died = pl.col(DIED).min().over("MRD")
        deaths.cells = deaths.cells.select(FILE, ROW, patient_id=pl.col("MRD").replace("***", None), death_date=died)
    weather = table("weather", "pollution", ["DATE", "MAX TEMP", "MIN TEMP"], FileSettings(date_order=order or "mdy"))
    if weather:
        log.note(f"{weather.name}: of the pollutants, only the air quality index is used")
        weather.cells = weather.cells.select(FILE, ROW, "DATE", "^M.. TEMP$", "^(AQI|HUMIDITY)$")
    return Tables(stays, [deaths] if deaths else [], [events], [weather] if weather else [])


def _admissions() -> pl.Expr:
    """The column mixes day-first and month-first dates. The month is given apart, by name unless a spreadsheet has
    made a date of it."""
    apart = pl.col("month year").cast(pl.String)
    by_name = pl.format("1 {} 2000", apart.str.extract(r"([A-Za-z]{3})")).str.to_date("%d %b %Y", strict=False)
    month = pl.coalesce(by_name.dt.month(), apart.str.extract(r"^\d{4}-(\d\d)").cast(pl.Int8))
    year_last = pl.col("D.O.A").cast(pl.String).str.replace(r"^(\d{4})\D(\d+)\D(\d+)", "${2}/${3}/${1}")
    first, second, year = (year_last.str.extract(r"^(\d+)\D(\d+)\D(\d+)", i).cast(pl.Int64) for i in (1, 2, 3))
    day = pl.when(first == month).then(second).when(second == month).then(first)
    return pl.date(2000 + year % 100, month, 1) + pl.duration(days=day - 1)


def _file(folder: Path, word: str) -> Path | None:
    return next((path for path in table_files(folder) if path.name.lower().startswith(f"hdhi {word}")), None)
