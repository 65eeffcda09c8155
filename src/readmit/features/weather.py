"""The weather around each stay."""

from collections.abc import Iterable

import polars as pl

from readmit.errors import InputError, listed
from readmit.records import Log
from readmit.settings import Study

WINDOW_DAYS, MIN_DAYS = 30, 7
PAPER = ("season", "max_temp", "min_temp", "temp_range")
SEASONS = dict(enumerate(["Dec-Feb", "Mar-May", "Jun-Aug", "Sep-Nov"]))


def weather_columns(names: Iterable[str]) -> list[str]:
    return [name for name in names if name in PAPER or name.startswith("weather_")]


def weather_features(indexes: pl.DataFrame, weather: pl.DataFrame, study: Study, log: Log) -> pl.DataFrame:
    """The season of admission, extremes of temperature, and the mean of every other daily number.

    The window is the 30 days that end on the discharge day. The EMaxSurv paper's window, the calendar month
    of admission, reaches past the discharge; `features.weather = "month"` selects it.
    """
    if study.cohort.shifted_dates:
        raise InputError("These records have shifted dates, which no real weather matches. Leave the weather out.")
    admit, discharge = pl.col("admit"), pl.col("discharge")
    first, last = discharge - pl.duration(days=WINDOW_DAYS - 1), discharge
    if study.features.weather == "month":
        first, last = admit.dt.month_start(), admit.dt.month_end()
    sites = weather["site"].unique().sort()
    if sites.len() == 1:
        if sites[0] and indexes["site"].n_unique() > 1:
            log.note(f"The weather of '{sites[0]}' is used for every site")
        weather = weather.with_columns(site=pl.lit(""))
    windows = indexes.select(site=pl.lit("") if sites.len() == 1 else "site", first=first, last=last)

    others = [name for name in weather.columns if name not in ("date", "site", "max_temp", "min_temp")]
    summaries = (
        windows.unique()
        .with_columns(date=pl.date_ranges("first", "last"))
        .explode("date")
        .join(weather, on=["site", "date"])
        .sort("date")
        .group_by(windows.columns)
        .agg(
            pl.col("max_temp").max(),
            pl.col("min_temp").min(),
            temp_range=(pl.col("max_temp").max() - pl.col("min_temp").min()).round(6),
            **{f"weather_{name}": pl.col(name).mean().round(6) for name in others},
            _days=pl.len(),
        )
        .filter(pl.col("_days") >= MIN_DAYS)
        .drop("_days")
    )
    features = windows.join(summaries, on=windows.columns, how="left", maintain_order="left").drop(windows.columns)
    main = pl.col("max_temp", "min_temp") if weather["max_temp"].count() + weather["min_temp"].count() else pl.all()
    missing = int(features.select(pl.all_horizontal(main.is_null())).to_series().sum())
    if missing > indexes.height / 2:
        where = f" at {listed(sites.drop_nulls())}" if sites.len() > 1 else ""
        raise InputError(
            f"The weather runs from {weather['date'].min()!s} to {weather['date'].max()!s}{where}, and misses "
            f"{missing:,} of {indexes.height:,} discharges ({indexes['discharge'].min()!s} to "
            f"{indexes['discharge'].max()!s}). Give weather for that period and the same sites, or leave it out."
        )
    log.note("Discharges with no weather", missing)
    season = indexes.select(season=(admit.dt.month() % 12 // 3).replace_strict(SEASONS, return_dtype=pl.String))
    return season.hstack(features)
