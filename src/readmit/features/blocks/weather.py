"""The weather around each stay: the season of admission, extremes of temperature, and the mean of other numbers."""

import polars as pl

from readmit.core.errors import InputError, listed
from readmit.core.records import Records
from readmit.core.settings import CohortSettings, FeatureSettings
from readmit.features.blocks.base import Columns, Discharges
from readmit.features.spec import Definitions, Feature, FeatureSpec

SEASONS = dict(enumerate(["Dec-Feb", "Mar-May", "Jun-Aug", "Sep-Nov"]))
FEATURES = (
    Feature("season", "category", "Season", "weather", ("admit",)),
    Feature("max_temp", "number", "Highest temperature", "weather", ("max_temp",), unit="°C"),
    Feature("min_temp", "number", "Lowest temperature", "weather", ("min_temp",), unit="°C"),
    Feature("temp_range", "number", "Temperature range", "weather", ("max_temp", "min_temp"), unit="°C"),
)


def features(records: Records, settings: FeatureSettings, so_far: FeatureSpec) -> list[Feature]:
    if records.weather is None:
        return []
    return [*FEATURES, *map(mean_of, _other_measures(records.weather))]


def mean_of(column: str) -> Feature:
    return Feature(f"weather_{column}", "number", f"Weather: {column}", "weather", (f"weather.{column}",))


def is_by_site(weather: pl.DataFrame | None) -> bool:
    return weather is not None and weather["site"].n_unique() > 1


def _other_measures(weather: pl.DataFrame) -> list[str]:
    """The columns besides the temperatures, such as rainfall."""
    return weather.drop("date", "site", "max_temp", "min_temp").columns


def compute(discharges: Discharges, spec: FeatureSpec, columns: Columns) -> list[pl.Series]:
    """A discharge without weather has blanks for all but the season."""
    indexes = discharges.cohort.indexes
    names = [feature.name for feature in spec.in_block("weather")]
    if not names:
        return []
    season = (pl.col("admit").dt.month() % 12 // 3).replace_strict(SEASONS, return_dtype=pl.String)
    table = indexes.select(season=season)
    if discharges.weather is not None:
        table = table.hstack(_summaries(indexes, discharges.weather, spec.definitions))
    blank = pl.repeat(None, indexes.height, dtype=pl.Float64, eager=True)
    return [table.get_column(name, default=blank).alias(name) for name in names]


def _summaries(indexes: pl.DataFrame, weather: pl.DataFrame, definitions: Definitions) -> pl.DataFrame:
    """Summarises the weather at each discharge's site, over the days that end on the discharge day.

    The EMaxSurv paper's window is the calendar month of admission, which reaches past the discharge.
    """
    admit, discharge = pl.col("admit"), pl.col("discharge")
    first, last = discharge - pl.duration(days=definitions.weather_days - 1), discharge
    if definitions.weather_window == "month":
        first, last = admit.dt.month_start(), admit.dt.month_end()
    # The weather of a single site serves for every site, unless training had several.
    by_site = is_by_site(weather) or (definitions.weather_by_site and weather["site"].count())
    site = pl.col("site") if by_site else pl.lit("")
    windows = indexes.select(site=site, first=first, last=last)
    summaries = (
        windows.unique()
        .with_columns(date=pl.date_ranges("first", "last"))
        .explode("date")
        .join(weather.with_columns(site=site), on=["site", "date"])
        .sort("date")
        .group_by(windows.columns)
        .agg(
            pl.col("max_temp").max(),
            pl.col("min_temp").min(),
            temp_range=(pl.col("max_temp").max() - pl.col("min_temp").min()).round(6),
            **{mean_of(name).name: pl.col(name).mean().round(6) for name in _other_measures(weather)},
            _days=pl.len(),
        )
        .filter(pl.col("_days") >= definitions.least_weather_days)
    )
    by_discharge = windows.join(summaries, on=windows.columns, how="left", maintain_order="left")
    return by_discharge.drop(*windows.columns, "_days")


def require_real_dates(records: Records, settings: CohortSettings) -> None:
    if records.weather is not None and settings.shifted_dates:
        raise InputError("These records have shifted dates, which no real weather matches. Leave the weather out.")


def check_cover(records: Records, indexes: pl.DataFrame, table: pl.DataFrame, spec: FeatureSpec) -> None:
    """Training refuses weather that misses most of its discharges."""
    weather = records.weather
    if weather is None:
        return
    measures = [feature.name for feature in spec.in_block("weather") if feature.kind == "number"]
    has_temperatures = weather["max_temp"].count() + weather["min_temp"].count()
    needed = ["max_temp", "min_temp"] if has_temperatures else measures
    missed = table.filter(pl.all_horizontal(pl.col(needed).is_null())).height
    sites = weather["site"].unique().sort()
    if missed > indexes.height / 2:
        where = f" at {listed(sites.drop_nulls())}" if sites.len() > 1 else ""
        raise InputError(
            f"The weather runs from {weather['date'].min()!s} to {weather['date'].max()!s}{where}, and misses "
            f"{missed:,} of {indexes.height:,} discharges ({indexes['discharge'].min()!s} to "
            f"{indexes['discharge'].max()!s}). Give weather for that period and the same sites, or leave it out."
        )
    records.log.note("Discharges with no weather", missed)
    if sites.len() == 1 and sites[0] and indexes["site"].n_unique() > 1:
        records.log.note("The weather of one site is used for every site", examples=(sites[0],))
