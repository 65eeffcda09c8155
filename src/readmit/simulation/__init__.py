"""A simulated hospital, in the standard tables. Nobody in it is real, and it is no evidence on medicine."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from readmit.core.arrays import Array, patient_day_key
from readmit.simulation.catalogue import DRUG_TITLES
from readmit.simulation.community import LAST_DAY, Diary, draw_people, draw_weather
from readmit.simulation.hospital import Hospital, Mechanism
from readmit.simulation.laboratory import (
    ASSAYS,
    HAEMOLYSED,
    LOWEST_TROPONIN,
    OTHER_UNITS,
    POTASSIUM,
    TROPONIN,
    Reporting,
)

FIRST_DATE = date(2019, 1, 1)
SITES = ["General", "Northside", "Riverside"]
HAS_ENDED = pl.col("discharge") <= LAST_DAY


@dataclass(frozen=True)
class Simulation:
    """The records, as `tables`, and each discharge's real 30-day risks, as `truth`, which is no part of them."""

    tables: dict[str, pl.DataFrame]
    truth: pl.DataFrame


def simulate_hospital(patients: int, seed: int = 0, mechanism: Mechanism = "additive") -> Simulation:
    """Simulates six years of so many patients. The `mechanism` says whether risk factors add up or interact."""
    random, diary = np.random.default_rng(seed), Diary()
    people = draw_people(patients, random, diary)
    weather = draw_weather(random)
    hospital = Hospital(people, weather, mechanism, random, diary)
    ids = pl.select(pl.format("P{}", pl.int_range(1, patients + 1).cast(pl.String).str.zfill(7))).to_series()
    stays = hospital.stays().sort("patient", "admit")
    stays = stays.with_columns(pl.col("creatinine").fill_nan(None), patient_id=ids.gather(stays["patient"]))
    tables = {
        "admissions": _admissions(_with_transfers(stays, random)),
        "patients": _patients(hospital, ids),
        "events": _events(hospital, ids),
        "measurements": _measurements(hospital, ids, random),
        "weather": pl.select(
            date=_dates(pl.int_range(LAST_DAY + 1)),
            max_temp=pl.Series(weather.highest),
            min_temp=pl.Series(weather.lowest),
        ),
        "titles": pl.DataFrame({"system": "atc", "code": list(DRUG_TITLES), "title": list(DRUG_TITLES.values())}),
    }
    true_risks = pl.col("^risk_.*$").fill_nan(None)
    return Simulation(tables, stays.filter(HAS_ENDED).select("patient_id", _dates(pl.col("discharge")), true_risks))


def _with_transfers(stays: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Splits some longer stays in two, with their first two nights at another site."""
    moved = (stays["discharge"] - stays["admit"] >= 4) & pl.Series(random.random(stays.height) < 0.08)
    moved &= stays["admit"] + 2 <= LAST_DAY
    first = stays.filter(moved).with_columns(
        discharge=pl.col("admit") + 2, disposition=pl.lit("transfer"), site=(pl.col("site") + 1) % len(SITES)
    )
    second = stays.filter(moved).with_columns(
        admit=pl.col("admit") + 2, emergency=pl.lit(0, pl.Int64), planned=pl.lit(1, pl.Int64)
    )
    return pl.concat([stays.filter(~moved), first, second]).sort("admit", "patient")


def _admissions(stays: pl.DataFrame) -> pl.DataFrame:
    return stays.select(
        "patient_id",
        _dates(pl.col("admit")),
        pl.when(HAS_ENDED).then(_dates(pl.col("discharge"))),
        pl.when(HAS_ENDED).then("disposition"),
        "emergency",
        "planned",
        pl.when(HAS_ENDED).then("diagnosis"),
        pl.col("site").replace_strict(dict(enumerate(SITES))),
        "haemoglobin",
        "creatinine",
    )


def _patients(hospital: Hospital, ids: pl.Series) -> pl.DataFrame:
    people = hospital.people
    return pl.DataFrame({"born": people.born, "died": hospital.died, "female": people.female}).select(
        patient_id=ids,
        sex=pl.when("female").then(pl.lit("F")).otherwise(pl.lit("M")),
        birth_date=_dates(pl.col("born")),
        death_date=_dates(pl.when(pl.col("died") <= LAST_DAY).then("died")),
        lives_alone=pl.Series(people.alone.astype(int)),
    )


def _events(hospital: Hospital, ids: pl.Series) -> pl.DataFrame:
    who, day, number = _recorded(hospital.diary.parts, hospital.died)
    systems = pl.Series([system for system, _ in hospital.diary.numbers], dtype=pl.Categorical)
    codes = pl.Series([code for _, code in hospital.diary.numbers], dtype=pl.Categorical)
    return pl.select(
        patient_id=ids.cast(pl.Categorical).gather(who),
        date=_dates(pl.lit(pl.Series(day))),
        system=systems.gather(number),
        code=codes.gather(number),
    )


def _measurements(hospital: Hospital, ids: pl.Series, random: np.random.Generator) -> pl.DataFrame:
    """Writes the results as a laboratory would.

    The last site has its own units. Troponin has a limit of detection, and some samples of potassium are spoilt.
    """
    who, day, assay, value = _recorded(hospital.laboratory.parts, hospital.died)
    usual = [Reporting(each.unit, 1, each.places) for each in ASSAYS]
    at_last_site = [OTHER_UNITS.get(i, each) for i, each in enumerate(usual)]
    reportings = usual + at_last_site
    is_at_last_site = hospital.people.site[who] == len(SITES) - 1
    reporting = assay + len(ASSAYS) * is_at_last_site
    factor = np.array([each.factor for each in reportings])[reporting]
    precision = np.array([10.0**each.places for each in reportings])[reporting]
    written = pl.Series((value * factor * precision).round() / precision).cast(pl.String).str.strip_suffix(".0")

    is_spoilt = (assay == POTASSIUM) & (random.random(len(assay)) < HAEMOLYSED)
    is_undetectable = (assay == TROPONIN) & (value < LOWEST_TROPONIN)
    written = written.scatter(np.flatnonzero(is_spoilt), "hemolysed")
    written = written.scatter(np.flatnonzero(is_undetectable), f"<{LOWEST_TROPONIN}")
    return pl.select(
        patient_id=ids.cast(pl.Categorical).gather(who),
        date=_dates(pl.lit(pl.Series(day))),
        code=pl.Series([each.code for each in ASSAYS], dtype=pl.Categorical).gather(assay),
        value=written,
        unit=pl.Series([each.unit for each in reportings], dtype=pl.Categorical).gather(reporting),
    )


def _recorded(parts: Sequence[tuple[Array, ...]], died: Array) -> list[Array]:
    """Joins parts that each begin with patients and days, and keeps the rows within the records' years and a life.

    It returns the columns, in order of patient and day.
    """
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    who, day = columns[:2]
    kept = np.flatnonzero((day >= 0) & (day <= np.minimum(died, LAST_DAY)[who]))
    in_order = kept[np.argsort(patient_day_key(who[kept], day[kept]), kind="stable")]
    return [column[in_order] for column in columns]


def _dates(days: pl.Expr) -> pl.Expr:
    """Turns days of the simulation into dates."""
    return (days.cast(pl.Int32) + (FIRST_DATE - date(1970, 1, 1)).days).cast(pl.Date)
