"""Daily weather, by site where there are several."""

import polars as pl

from readmit.errors import InputError
from readmit.settings import Study
from readmit.sources import values
from readmit.sources.names import COLUMNS, standardise
from readmit.sources.table import Table

WEATHER = pl.Schema({"date": pl.Date(), "site": pl.String(), "max_temp": pl.Float64(), "min_temp": pl.Float64()})


def read_weather(tables: list[Table], study: Study) -> pl.DataFrame:
    weather = pl.concat([_read(table, study) for table in tables], how="diagonal").unique().sort("site", "date")
    if (twice := weather.filter(pl.struct("site", "date").is_duplicated())).height:
        raise InputError(
            f"The weather has two different rows for {twice['date'][0]}. Keep one station for each site, "
            "and name the sites in a `site` column."
        )
    return weather


def _read(table: Table, study: Study) -> pl.DataFrame:
    standardise(table, getattr(table.settings, "columns", {}))
    table.read_dates(["date"], needed=["date"])
    if table.cells.is_empty():
        raise InputError(f"{table.name} has no rows under its header. Download it again, or remove it.")
    if "site" in table:
        table.put(site=values.text(table.cells["site"]).str.to_lowercase())
    table.put(**{name: table.numbers(name) for name in ("max_temp", "min_temp") if name in table})
    table.read_own_columns(COLUMNS["weather"], study.features)
    weather = table.typed(WEATHER)
    if unused := [name for name, dtype in weather.schema.items() if name not in WEATHER and dtype != pl.Float64]:
        table.log.note(f"{table.name}, columns not used: {', '.join(unused)}")
    return weather.drop(unused)
