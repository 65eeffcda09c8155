"""A trained model with its whole pipeline: from files to curves, and to and from a folder."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from readmit.arrays import DIED
from readmit.cohort import Cohort, build_cohort
from readmit.curves import Curves
from readmit.errors import InputError, listed
from readmit.features import build_inputs
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs
from readmit.features.weather import weather_columns
from readmit.models import CurveModel
from readmit.models.storage import load_parts, save_parts
from readmit.outputs import checksum
from readmit.records import Log, Records, key
from readmit.settings import Layer, Study
from readmit.sources import Source, find_source, read_subjects
from readmit.study.dataset import Dataset
from readmit.study.reasons import Driver, Explainer

FORMAT = 1
DESCRIPTION, CHECKSUMS = "model.json", "checksums.json"


@dataclass(frozen=True)
class Scored:
    """Discharges ready for the model, and what the reading of them noted."""

    who: pl.DataFrame
    inputs: Inputs
    log: Log


@dataclass(frozen=True)
class Forecaster:
    """What `readmit.load` returns.

    `profile` describes the training rows' features. `needs` names the tables and standard columns that
    records must bring, and is None for a model of one table.
    """

    name: str
    model: CurveModel
    study: Study
    profile: Encoding
    needs: list[str] | None
    titles: dict[str, str]
    drivers: list[Driver]

    @classmethod
    def of(cls, name: str, model: CurveModel, data: Dataset) -> "Forecaster":
        columns = data.X.table.columns
        used = {*columns, *(["weather"] if weather_columns(columns) else []), "events"}
        needs = None if data.contents is None else sorted(data.contents & used)
        profile, study = Encoding.fit(data.X), data.study.model_copy(update={"data": None})
        return cls(
            name, model, study, profile, needs, data.titles, Explainer(model, profile, data.titles).drivers(data.X)
        )

    def predict(self, data: str | Path, settings: Layer | None = None) -> Curves:
        """A curve for each discharge in `data`, today's included. `rows` on the result says whose it is."""
        return self.curves(self.read(data, settings))

    def curves(self, scored: Scored) -> Curves:
        return replace(self.model.predict_curves(scored.inputs), rows=scored.who)

    def reasons(self, inputs: Inputs, most: int = 3) -> list[list[str]]:
        """For each row of `read(data).inputs`, the features and codes that raised its risk most, in words."""
        return Explainer(self.model, self.profile, self.titles).reasons(inputs, most)

    def source(self, data: str | Path, settings: Layer | None = None) -> Source:
        """`data`, to be read as the training data was, unless its own study.toml says otherwise."""
        trained = self.study
        source = find_source(data, settings, like=trained)
        # Columns keep the kinds that they had in training, whatever this file alone would suggest.
        kinds = {"categories": [*self.profile.levels, *trained.features.categories], "numbers": self.profile.numbers}
        fixed = {
            "cohort": trained.cohort.model_dump(include={"exclude", "outcome"}),
            "features": trained.features.model_dump() | kinds,
            "run": trained.run.model_dump(),
        }
        return replace(source, study=source.study.but(fixed))

    def read(self, data: str | Path, settings: Layer | None = None) -> Scored:
        source = self.source(data, settings)
        if self.needs is not None:
            records = source.records()
            return self.discharges(records, build_cohort(records, source.study.cohort, scoring=True), source.study)
        if source.path.is_dir():
            raise InputError(f"This model was trained on one table, and {data} is a folder. Name the file to score.")
        subjects = read_subjects(source.path, source.study, to_score=self.features)
        inputs = Inputs.of(subjects.table.drop("patient_id"))
        return Scored(subjects.table.select("patient_id"), self.aligned(inputs), subjects.log)

    def discharges(self, records: Records, cohort: Cohort, study: Study) -> Scored:
        if missing := sorted(set(self.needs or ()) - records.contents()):
            raise InputError(f"The model was trained with {listed(missing)}, which these records lack. Add that.")
        if cohort.indexes.is_empty():
            raise InputError(
                "These records hold no discharge to score: every stay is open, excluded or ended in death."
            )
        if "weather" not in (self.needs or ()):
            records = replace(records, weather=None)
        for step in cohort.attrition:
            records.log.note(f"Not scored ({step.text.lower()})", step.removed or 0)
        inputs = self.aligned(build_inputs(records, cohort, study))
        return Scored(cohort.indexes.select("patient_id", "discharge"), inputs, records.log)

    @property
    def features(self) -> list[str]:
        return [*self.profile.numbers, *self.profile.levels]

    def aligned(self, inputs: Inputs) -> Inputs:
        """Just the model's features, under the names that they had in training."""
        found = {key(column.name): column for column in inputs.table}
        if missing := [name for name in self.features if key(name) not in found]:
            raise InputError(f"The model was trained with columns that are missing here: {listed(missing)}. Add them.")
        table = pl.DataFrame([found[key(name)].alias(name) for name in self.features])
        return replace(inputs, table=table)

    def table(self, scored: Scored, horizons: Sequence[float] = (), reasons: bool = False) -> pl.DataFrame:
        """What `readmit predict` writes."""
        curves, days = self.curves(scored), horizons or [self.model.horizon]
        columns = {f"risk_{day:g}": curves.risk(day) for day in days}
        if DIED in curves.causes:
            columns |= {f"death_{day:g}": curves.death(day) for day in days}
        for name, share in {"q25_days": 0.25, "median_days": 0.5, "q75_days": 0.75}.items():
            columns[name] = curves.quantile(share).round(1)
        table = scored.inputs.table
        blank = {name: table[name].is_null() for name in self.profile.numbers if name != "days_since_last_discharge"}
        unseen = {name: self.profile.unseen(table[name]) for name in self.profile.levels}
        for title, words, flags in (
            ("blank_inputs", "Blank values", blank),
            ("unseen_inputs", "Categories that training saw seldom or never", unseen),
        ):
            columns[title] = sum((each.to_numpy() for each in flags.values()), np.zeros(len(curves), int))
            counts = tuple(f"{name} {each.sum():,}" for name, each in flags.items() if each.any())
            scored.log.note(words, int(columns[title].sum()), counts)
        table = scored.who.hstack(pl.DataFrame(columns).fill_nan(None))
        return table.hstack([pl.Series("reasons", map("; ".join, self.reasons(scored.inputs)))]) if reasons else table

    def save(self, folder: Path) -> None:
        folder.mkdir()
        description = {
            "format": FORMAT,
            "readmit": version("readmit"),
            "name": self.name,
            "needs": self.needs,
            "titles": self.titles,
            "drivers": self.drivers,
            "study": self.study.model_dump(mode="json", exclude_none=True),
            "parts": save_parts({"model": self.model, "profile": self.profile}, folder),
        }
        (folder / DESCRIPTION).write_text(json.dumps(description, indent=1), encoding="utf-8")
        sums = {path.name: checksum(path) for path in sorted(folder.iterdir())}
        (folder / CHECKSUMS).write_text(json.dumps(sums, indent=1))

    @classmethod
    def load(cls, run: str | Path) -> "Forecaster":
        folder = Path(run).expanduser()
        folder = folder / "model" if (folder / "model").is_dir() else folder
        files = _checked_files(folder)
        try:
            description = json.loads(files[DESCRIPTION])
            if description["format"] > FORMAT:
                raise InputError(f"{folder} was written by readmit {description['readmit']}. Upgrade readmit.")
            parts = load_parts(description["parts"], files)
            parts |= {name: description[name] for name in ("name", "needs", "titles")}
            drivers = [Driver(*each) for each in description["drivers"]]
            return cls(study=Study.of(description["study"]), drivers=drivers, **parts)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError):
            raise InputError(f"{folder / DESCRIPTION} does not describe a model. Copy the folder again.") from None


def _checked_files(folder: Path) -> dict[str, bytes]:
    if not any((folder / name).is_file() for name in (DESCRIPTION, CHECKSUMS)):
        raise InputError(f"{folder} holds no model. Name a folder that `readmit run` wrote.")
    name, files = CHECKSUMS, {}
    try:
        sums: dict[str, Any] = json.loads((folder / CHECKSUMS).read_bytes())
        present = {path.name: path for path in folder.iterdir() if path.is_file()}
        for name, expected in sums.items():
            files[name] = present[name].read_bytes()
            if hashlib.sha256(files[name]).hexdigest() != expected:
                raise ValueError
    except (FileNotFoundError, KeyError, ValueError, AttributeError):
        raise InputError(f"{folder / name} is missing, damaged or altered. Copy the model folder again.") from None
    return files
