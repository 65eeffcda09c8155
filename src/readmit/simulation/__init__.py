"""A simulated hospital, in the standard tables. Nobody in it is real, and it is no evidence on medicine."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from readmit.core.arrays import Array
from readmit.simulation.catalogue import DRUG_TITLES
from readmit.simulation.community import LAST_DAY, Diary, people, weather
from readmit.simulation.hospital import Hospital, Mechanism
from readmit.simulation.laboratory import ASSAYS, HAEMOLYSED, LOWEST_TROPONIN, OTHER_UNITS, POTASSIUM, TROPONIN

FIRST_DATE = date(2019, 1, 1)
SITES = ["General", "Northside", "Riverside"]


@dataclass(frozen=True)
class Simulation:
    """`tables` are the records. `truth` holds each discharge's real 30-day risks, and is no part of them."""

    tables: dict[str, pl.DataFrame]
    truth: pl.DataFrame


def simulate_hospital(patients: int, seed: int = 0, mechanism: Mechanism = "additive") -> Simulation:
    random, diary = np.random.default_rng(seed), Diary()
    everyone, (highest, lowest) = people(patients, random, diary), weather(random)
    hospital = Hospital(everyone, (highest, lowest), mechanism, random, diary)
    stays = hospital.stays().sort("patient", "admit")
    ids = pl.select(pl.format("P{}", pl.int_range(1, patients + 1).cast(pl.String).str.zfill(7))).to_series()

    ended = pl.col("discharge") <= LAST_DAY
    stays = stays.with_columns(pl.col("creatinine").fill_nan(None), patient_id=ids.gather(stays["patient"]))
    truth = stays.filter(ended).select("patient_id", _dates(pl.col("discharge")), pl.col("^risk_.*$").fill_nan(None))
    admissions = _with_transfers(stays, random).select(
        "patient_id",
        _dates(pl.col("admit")),
        pl.when(ended).then(_dates(pl.col("discharge"))),
        pl.when(ended).then("disposition"),
        "emergency",
        "planned",
        pl.when(ended).then("diagnosis"),
        pl.col("site").replace_strict(dict(enumerate(SITES))),
        "haemoglobin",
        "creatinine",
    )
    registry = pl.DataFrame({"born": everyone.born, "died": hospital.died, "female": everyone.female}).select(
        patient_id=ids,
        sex=pl.when("female").then(pl.lit("F")).otherwise(pl.lit("M")),
        birth_date=_dates(pl.col("born")),
        death_date=_dates(pl.when(pl.col("died") <= LAST_DAY).then("died")),
        lives_alone=pl.Series(everyone.alone.astype(int)),
    )

    who, day, code = (np.concatenate(part) for part in zip(*diary.parts, strict=True))
    kept = _recorded(who, day, hospital)
    systems, codes = (pl.Series(names, dtype=pl.Categorical) for names in zip(*diary.names, strict=True))
    events = pl.select(
        patient_id=ids.cast(pl.Categorical).gather(who[kept]),
        date=_dates(pl.lit(pl.Series(day[kept]))),
        system=systems.gather(code[kept]),
        code=codes.gather(code[kept]),
    )
    daily = pl.select(date=_dates(pl.int_range(LAST_DAY + 1)), max_temp=pl.Series(highest), min_temp=pl.Series(lowest))
    titles = pl.DataFrame({"system": "atc", "code": list(DRUG_TITLES), "title": list(DRUG_TITLES.values())})
    tables = {
        "admissions": admissions,
        "patients": registry,
        "events": events,
        "measurements": _measurements(hospital, ids, random),
        "weather": daily,
        "titles": titles,
    }
    return Simulation(tables, truth)


def _recorded(who: Array, day: Array, hospital: Hospital) -> Array:
    """The entries that fall within the records' years and the patient's life, in order."""
    kept = np.flatnonzero((day >= 0) & (day <= np.minimum(hospital.died, LAST_DAY)[who]))
    return kept[np.argsort(who[kept].astype(np.int64) * (LAST_DAY + 1) + day[kept], kind="stable")]


def _measurements(hospital: Hospital, ids: pl.Series, random: np.random.Generator) -> pl.DataFrame:
    """The last site has its own units. Troponin has a limit of detection, and some samples of potassium are spoilt."""
    who, day, assay, value = (np.concatenate(part) for part in zip(*hospital.laboratory.parts, strict=True))
    kept = _recorded(who, day, hospital)
    who, day, assay, value = who[kept], day[kept], assay[kept], value[kept]
    usual = [(each.unit, 1, each.places) for each in ASSAYS]
    units, factors, places = zip(*usual, *(OTHER_UNITS.get(i, each) for i, each in enumerate(usual)), strict=True)
    way = assay + len(ASSAYS) * (hospital.people.site[who] == len(SITES) - 1)
    precision = 10.0 ** np.array(places)[way]
    number = pl.Series((value * np.array(factors)[way] * precision).round() / precision)
    is_spoilt = (assay == POTASSIUM) & (random.random(len(assay)) < HAEMOLYSED)
    written = number.cast(pl.String).str.strip_suffix(".0").scatter(np.flatnonzero(is_spoilt), "hemolysed")
    return pl.select(
        patient_id=ids.cast(pl.Categorical).gather(who),
        date=_dates(pl.lit(pl.Series(day))),
        code=pl.Series([each.code for each in ASSAYS], dtype=pl.Categorical).gather(assay),
        value=written.scatter(np.flatnonzero((assay == TROPONIN) & (value < LOWEST_TROPONIN)), f"<{LOWEST_TROPONIN}"),
        unit=pl.Series(units, dtype=pl.Categorical).gather(way),
    )


def _with_transfers(stays: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Some longer stays begin at another site, and so take two rows."""
    moved = (stays["discharge"] - stays["admit"] >= 4) & pl.Series(random.random(stays.height) < 0.08)
    moved &= stays["admit"] + 2 <= LAST_DAY
    first = stays.filter(moved).with_columns(
        discharge=pl.col("admit") + 2, disposition=pl.lit("transfer"), site=(pl.col("site") + 1) % len(SITES)
    )
    second = stays.filter(moved).with_columns(pl.col("admit") + 2, pl.col("emergency") * 0, pl.col("planned") * 0 + 1)
    return pl.concat([stays.filter(~moved), first, second]).sort("admit", "patient")


def _dates(days: pl.Expr) -> pl.Expr:
    return (days.cast(pl.Int32) + (FIRST_DATE - date(1970, 1, 1)).days).cast(pl.Date)
