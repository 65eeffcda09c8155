"""The HDHI admissions of Bollepalli et al. (2022), as they are published."""

from pathlib import Path

import polars as pl

from readmit.core.log import Log
from readmit.core.settings import AdmissionsSettings, FileSettings, Study
from readmit.core.values import is_among
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.files import read_parts, table_files
from readmit.ingest.parsing.opening import open_table
from readmit.ingest.parsing.parts import FILE, ROW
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
    log = Log()
    other_files = FileSettings(date_order=study.admissions.date_order or "mdy")
    stays = _stays(folder, log)
    conditions = _conditions(stays, study)
    deaths = _deaths(folder, other_files, log)
    weather = _weather(folder, other_files, log)
    return Tables(stays, [deaths] if deaths else [], [conditions], [weather] if weather else [])


def _stays(folder: Path, log: Log) -> Table:
    stays = _open(
        folder, "admission", "admissions", NEEDED, AdmissionsSettings(dispositions={"DISCHARGE": "home"}), log
    )
    assert stays is not None
    admit = _admission_date()
    stays.cells = stays.cells.with_columns(
        patient_id=pl.col("MRD No.").replace("NILL", None),
        admit=admit,
        discharge=admit + pl.duration(days=pl.col("DURATION OF STAY").cast(pl.Int64, strict=False) - 1),
        disposition="OUTCOME",
        emergency=pl.col(URGENCY) == "E",
    ).drop("SNO", "D.O.D", *NEEDED, strict=False)
    return stays


def _conditions(stays: Table, study: Study) -> Table:
    """Return an event at the discharge for each 1 in the columns of conditions."""
    standard = ["patient_id", "admit", "discharge", "disposition", "emergency"]
    flags = [name for name in stays.columns if not is_among(name, [*standard, *NOT_CONDITIONS, *study.features.ignore])]
    rows = stays.cells.unpivot(flags, index=["patient_id", "discharge", FILE, ROW], variable_name="code")
    rows = rows.filter(pl.col("value") == "1").drop_nulls().drop("value").rename({"discharge": "date"})
    return Table("events", stays.name, rows.with_columns(system=pl.lit("condition")), FileSettings(), stays.log)


def _deaths(folder: Path, settings: FileSettings, log: Log) -> Table | None:
    deaths = _open(folder, "mortality", "patients", ["MRD", DIED], settings, log)
    if deaths:
        read_dates(deaths, [DIED])
        died = pl.col(DIED).min().over("MRD")
        deaths.cells = deaths.cells.select(FILE, ROW, patient_id=pl.col("MRD").replace("***", None), death_date=died)
    return deaths


def _weather(folder: Path, settings: FileSettings, log: Log) -> Table | None:
    weather = _open(folder, "pollution", "weather", ["DATE", "MAX TEMP", "MIN TEMP"], settings, log)
    if weather:
        log.note(f"{weather.name}: of the pollutants, only the air quality index is used")
        optional = [name for name in weather.columns if name in ("AQI", "HUMIDITY")]
        weather.cells = weather.cells.select(FILE, ROW, "DATE", "MAX TEMP", "MIN TEMP", *optional)
    return weather


def _open(folder: Path, word: str, section: str, needed: list[str], settings: FileSettings, log: Log) -> Table | None:
    path = _file(folder, word)
    if path is None:
        log.note(f"There is no HDHI {word} file")
        return None
    table = open_table(section, path.name, read_parts([path], needed), settings, log)
    table.rename({name: table.require(name, "Use the file as it is published.") for name in needed})
    return table


def _admission_date() -> pl.Expr:
    """Read `D.O.A`, which mixes day-first and month-first dates.

    `month year` says which number is the month. It gives the month by name, unless a spreadsheet has made a date of it.
    """
    month_year = pl.col("month year").cast(pl.String)
    by_name = pl.format("1 {} 2000", month_year.str.extract(r"([A-Za-z]{3})")).str.to_date("%d %b %Y", strict=False)
    month = pl.coalesce(by_name.dt.month(), month_year.str.extract(r"^\d{4}-(\d\d)").cast(pl.Int8))
    year_last = pl.col("D.O.A").cast(pl.String).str.replace(r"^(\d{4})\D(\d+)\D(\d+)", "${2}/${3}/${1}")
    first, second, year = (year_last.str.extract(r"^(\d+)\D(\d+)\D(\d+)", i).cast(pl.Int64) for i in (1, 2, 3))
    day = pl.when(first == month).then(second).when(second == month).then(first)
    return pl.date(2000 + year % 100, month, 1) + pl.duration(days=day - 1)


def _file(folder: Path, word: str) -> Path | None:
    return next((path for path in table_files(folder) if path.name.lower().startswith(f"hdhi {word}")), None)
