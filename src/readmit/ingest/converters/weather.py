"""Daily weather in °C, by site where there are several, from a plain table or a provider's download.

All the rules for reading weather are here. Other modules treat it as one more table.
"""

import re
from pathlib import Path

import polars as pl

from readmit.core import values
from readmit.core.errors import InputError, listed
from readmit.core.log import Log
from readmit.core.schema import Schema
from readmit.core.settings import Study, WeatherSettings
from readmit.core.values import is_among, normalise_name
from readmit.ingest.converters.own_columns import read_own_columns
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.file_types import open_bytes
from readmit.ingest.parsing.files import name_of_files
from readmit.ingest.parsing.number_columns import read_numbers
from readmit.ingest.parsing.opening import open_table
from readmit.ingest.parsing.parts import FILE, ROW
from readmit.ingest.parsing.table import Table
from readmit.ingest.schema import describe_columns, with_standard_columns

WEATHER = pl.Schema({"date": pl.Date(), "site": pl.String(), "max_temp": pl.Float64(), "min_temp": pl.Float64()})
TEMPERATURES = ("max_temp", "min_temp")
MISSING = [-9999.0, -999.9, -999.0, -99.9, -99.0, 999.9, 9999.0, 9999.9]
RAW_GHCN = rb"[A-Z0-9]{11}(,\d{8},[A-Z0-9]{4},|\d{6}[A-Z0-9]{4}[ -])"
TO_CELSIUS = {"C": (0, 1), "F": (32, 5 / 9), "tenths": (0, 0.1)}
UNIT_QUESTION = "are the temperatures in °C, in °F, or in tenths of °C?"

# The providers' headers, as `normalise_name` spells them. Open-Meteo's hourly file has one column for both.
TEMPERATURE_HEADERS = {
    "max_temp": r"(max(imum)?temp(erature)?|temp(erature)?(2m)?max|tmax|max|temperature2m)(°?[cf])?",
    "min_temp": r"(min(imum)?temp(erature)?|temp(erature)?(2m)?min|tmin|min|temperature2m)(°?[cf])?",
}


def read_weather(tables: list[Table], study: Study, saved: Schema | None) -> pl.DataFrame:
    """Return one row for each site and day, from all the tables of weather."""
    weather = (
        pl.concat([_read_table(table, study, saved) for table in tables], how="diagonal").unique().sort("site", "date")
    )
    if (twice := weather.filter(pl.struct("site", "date").is_duplicated())).height:
        raise InputError(
            f"The weather has two different rows for {twice['date'][0]}. Keep one station for each site, "
            "and name the sites in a `site` column or with weather.site."
        )
    return weather


def open_raw_ghcn(paths: list[Path], settings: WeatherSettings, log: Log) -> Table | None:
    """Open raw files of NOAA's GHCN-Daily, which have no header. If the files are of another kind, return None."""
    raw = [path for path in paths if _is_raw_ghcn(path)]
    if not raw:
        return None
    if raw != paths:
        raise InputError(f"{raw[0].name} is a raw file of GHCN-Daily. Give the other files a [[weather]] of their own.")
    row = pl.int_range(1, pl.len() + 1).alias(ROW)
    parts = [_raw_ghcn(path).with_columns(pl.lit(path.name).alias(FILE), row) for path in paths]
    return open_table("weather", name_of_files(paths), parts, settings.model_copy(update={"unit": "tenths"}), log)


def _is_raw_ghcn(path: Path) -> bool:
    if not path.is_file():
        return False
    with open_bytes(path) as stream:
        return bool(re.match(RAW_GHCN, stream.read(32)))


def temperature_columns(table: Table) -> dict[str, str]:
    """Return the file's own headers for `max_temp` and `min_temp`, as far as it has them."""
    chosen, headers = getattr(table.settings, "columns", {}), {}
    for name, pattern in TEMPERATURE_HEADERS.items():
        if name in chosen:
            headers[name] = table.require(chosen[name], f"Correct weather.columns.{name}.")
        elif matches := [column for column in table.columns if re.fullmatch(pattern, normalise_name(column))]:
            headers[name] = matches[0]
    return headers


def lacks_a_unit(table: Table) -> bool:
    """Return whether the user must say which unit the temperatures are in."""
    return any(_unit_of(table, header) is None for header in temperature_columns(table).values())


def _unit_of(table: Table, column: str) -> str | None:
    """Return the unit that the settings, the column's header or the provider's layout give."""
    in_settings = getattr(table.settings, "unit", None)
    in_header = re.search(r"[°_ (]([CF])\)?$", column.upper())
    if in_settings and in_header and in_settings != in_header[1]:
        raise InputError(
            f'{table.where(column)} is in °{in_header[1]}, but weather.unit says "{in_settings}". Remove the setting.'
        )
    if in_settings or in_header:
        return in_header[1] if in_header else in_settings
    if table.find("FRSHTT"):  # Only NOAA's GSOD has this column.
        return "F"
    is_from_meteostat = table.find("wspd")
    return "C" if is_among(column, TEMPERATURES) or is_from_meteostat else None


def _read_table(table: Table, study: Study, saved: Schema | None) -> pl.DataFrame:
    """Type one table. Of a provider's download, only the temperatures are used."""
    settings = table.settings if isinstance(table.settings, WeatherSettings) else WeatherSettings()
    headers = temperature_columns(table)
    celsius = {name: _celsius(table, column) for name, column in headers.items()}
    is_a_download = any(
        normalise_name(column) != normalise_name(name) and name not in settings.columns
        for name, column in headers.items()
    )
    table.cells = table.cells.drop(set(headers.values())).with_columns(**celsius)
    other_columns = {name: column for name, column in settings.columns.items() if name not in TEMPERATURES}
    table.settings = settings.model_copy(update={"columns": other_columns})
    with_standard_columns(table, study, saved)
    read_dates(table, ["date"], needed=["date"])
    if table.cells.is_empty():
        raise InputError(f"{table.name} has no rows under its header. Download it again, or remove it.")
    _name_sites(table, settings)
    if is_a_download:
        table.log.note(f"{table.name}: only the temperatures are used")
        table.cells = table.cells.select(FILE, ROW, *(name for name in WEATHER if name in table))
    table.record_columns(describe_columns(table, study, list(WEATHER)))
    read_own_columns(table, list(WEATHER), study)
    weather = _with_only_numbers(table)
    is_hourly = len(headers) == 2 and headers["max_temp"] == headers["min_temp"]
    if is_hourly:
        weather = weather.group_by("date", "site").agg(pl.col("max_temp").max(), pl.col("min_temp").min())
    return weather


def _with_only_numbers(table: Table) -> pl.DataFrame:
    """Return the typed rows. Of the user's own columns only numbers are kept, without their missing-value markers."""
    weather = table.typed(WEATHER)
    if unused := [name for name, dtype in weather.schema.items() if name not in WEATHER and dtype != pl.Float64]:
        table.log.note(f"{table.name}, columns not used: {', '.join(unused)}")
    weather = weather.drop(unused)
    own = weather.columns[len(WEATHER) :]
    markers = sum(int(weather[name].is_in(MISSING).sum()) for name in own)
    table.log.note(f"{table.name}, missing-value markers read as blank", markers)
    return weather.with_columns(pl.col(own).replace(MISSING, None))


def _celsius(table: Table, column: str) -> pl.Series:
    """Return a column of temperatures in °C, with blanks for markers and impossible values."""
    if (unit := _unit_of(table, column)) is None:
        raise InputError(
            f"{table.where(column)} does not say its unit.",
            'Set weather.unit to "C", "F" or "tenths" (of °C). '
            "NOAA's web exports are in °F unless you chose metric; its raw files are in tenths.",
        )
    zero, step = TO_CELSIUS[unit]
    numbers = read_numbers(table, column)
    celsius = ((numbers.replace(MISSING, None) - zero) * step).round(2)
    impossible = ~celsius.is_between(-90, 60).fill_null(True)
    if impossible.sum() > 0.02 * celsius.count():
        raise InputError(
            f"{table.where(column)} holds values such as {numbers.filter(impossible)[0]:g}, which no weather has in "
            f'the unit "{unit}". Set weather.unit to "C", "F" or "tenths".'
        )
    celsius = celsius.set(impossible, None)
    table.log.note(
        f"{table.where(column)}, markers and impossible values read as blank", numbers.count() - celsius.count()
    )
    return celsius


def _name_sites(table: Table, settings: WeatherSettings) -> None:
    """Give each row its `site`: from that column, from its station, or from the settings."""
    station = table.find("station") or table.find("climate id")
    if "site" not in table and station and table.cells[station].n_unique() > 1:
        ids = values.text(table.cells[station])
        if unnamed := sorted(set(ids.drop_nulls()) - settings.sites.keys()):
            raise InputError(
                f"{table.name} holds several stations: {listed(unnamed)}. Give each one's site, as in "
                f'weather.sites = {{ "{unnamed[0]}" = "North" }}, or download one station.'
            )
        table.put(site=ids.replace(settings.sites))
    elif settings.site:
        table.put(site=pl.repeat(settings.site, table.cells.height, eager=True))
    if "site" in table:
        table.put(site=values.per_value(table.cells["site"], values.lower).str.replace(r"^(\d+)[.,]0$", "$1"))


def _raw_ghcn(path: Path) -> pl.DataFrame:
    """Read GHCN-Daily, which has a line for each day and element, or in a .dly file for each month and element."""
    lines, line = pl.read_csv(path, has_header=False, separator="\x1f", new_columns=["line"]), pl.col("line")
    lines = lines.filter(line.str.contains("TMAX|TMIN"))
    if lines.is_empty():
        raise InputError(f"{path} has no TMAX or TMIN. Download a station that records temperature.")
    if "," in lines["line"][0]:
        fields = {"station": 0, "date": 1, "element": 2, "value": 3, "flag": 5}
        days = lines.select(**{name: line.str.split(",").list.get(i, null_on_oob=True) for name, i in fields.items()})
    else:
        days = pl.concat(
            lines.select(
                station=line.str.slice(0, 11),
                date=line.str.slice(11, 6) + f"{day + 1:02}",
                element=line.str.slice(17, 4),
                value=line.str.slice(21 + 8 * day, 5).str.strip_chars(),
                flag=line.str.slice(27 + 8 * day, 1),
            )
            for day in range(31)
        )
    # A quality flag marks a value that failed one of NOAA's checks.
    days = days.filter(~pl.col("value").is_in(["", "-9999"]), pl.col("flag").fill_null("").str.strip_chars() == "")
    return days.pivot("element", index=["station", "date"], values="value", aggregate_function="first")
