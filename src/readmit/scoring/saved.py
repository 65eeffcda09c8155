"""A saved model: as plain data, and as a folder with model.json, its arrays and trees, and their checksums."""

import hashlib
import json
from dataclasses import dataclass, fields, replace
from datetime import date
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter

from readmit.core.curves import Curves
from readmit.core.errors import InputError
from readmit.core.schema import Schema
from readmit.features.encoding import Encoding
from readmit.features.spec import FeatureSpec, LabTest
from readmit.models import CurveModel, Model, storage
from readmit.scoring import earlier_formats
from readmit.scoring.drivers import Driver
from readmit.scoring.earlier_formats.migrations import MIGRATIONS
from readmit.scoring.feed.profile import FeedProfile

FORMAT, ID_LENGTH = 3, 12
DESCRIPTION, CHECKSUMS = "model.json", "checksums.json"
FITTED = ("model", "baselines", "profile", "typical_curve")
"""The fields that hold arrays, and go through `models.storage`. The others are those of `About`."""
CLASSES = storage.CLASSES | earlier_formats.CLASSES


@dataclass(frozen=True)
class SavedModel:
    """A trained model, what it takes to give it new records, and a description of those that it was trained on.

    Attributes:
        needs: The tables and columns that records must bring, such as "events" and "admissions.creatinine".
        assumed: The typical value of each input that training seldom or never saw blank, which stands in for a blank.
        baselines: The simple models that a validation compares it with.
        profile: Each input's usual values in training.
        code_shares: For each common token, the share of training's discharges that had it in the year before.
        feed: What training's tables were like. None for one table, and for a model of format 1.
        typical_curve: The forecast for the average discharge.
        subgroups: The columns that training's report was split by, beside age, sex and site.
        id: A hash of its folder's files, once it has been saved.
    """

    name: str
    model: CurveModel
    schema: Schema
    spec: FeatureSpec
    needs: tuple[str, ...]
    assumed: dict[str, float | str]
    titles: dict[str, str]
    baselines: dict[str, Model]
    drivers: tuple[Driver, ...]
    profile: Encoding
    code_shares: dict[str, float]
    feed: FeedProfile | None
    typical_curve: Curves
    period: tuple[date, date] | None
    subgroups: tuple[str, ...]
    simulated: bool
    id: str = ""

    @property
    def horizon(self) -> float:
        return self.model.horizon

    @property
    def is_daily(self) -> bool:
        """Whether its risks use what has happened since the discharge."""
        return self.model.news is not None

    @cached_property
    def tests_used(self) -> list[LabTest]:
        """The laboratory tests that the model takes any notice of."""
        inputs = {feature.name for feature in self.spec.inputs} - set(self.model.left_out_)
        in_news = self.model.news.tests if self.model.news else []
        tests = enumerate(self.spec.definitions.tests)
        return [test for number, test in tests if number in in_news or not inputs.isdisjoint(test.columns)]

    @property
    def from_records(self) -> bool:
        return not self.schema.is_one_table


def columns_in_where(schema: Schema, spec: FeatureSpec) -> list[str]:
    """The cohort's columns that a saved `cohort.where` looks at."""
    if not (where := schema.cohort.get("where")):
        return []
    from readmit.features.where import columns_of

    return list(columns_of(where, spec, schema).values())


@dataclass(frozen=True)
class About:
    """The fields of `SavedModel` that are plain JSON."""

    name: str
    simulated: bool
    period: tuple[date, date] | None
    subgroups: tuple[str, ...]
    needs: tuple[str, ...]
    assumed: dict[str, float | str]
    drivers: tuple[Driver, ...]
    schema: Schema
    spec: FeatureSpec
    feed: FeedProfile | None
    titles: dict[str, str]
    code_shares: dict[str, float]


def save_model(saved: SavedModel, folder: Path) -> SavedModel:
    """Writes the folder, and returns the model with its id."""
    about = About(**{field.name: getattr(saved, field.name) for field in fields(About)})
    fitted, files = storage.pack({name: getattr(saved, name) for name in FITTED}, CLASSES)
    description = {
        "format": FORMAT,
        "readmit": version("readmit"),
        "about": TypeAdapter(About).dump_python(about, mode="json"),
        "fitted": fitted,
    }
    files[DESCRIPTION] = json.dumps(description, indent=1).encode()
    files[CHECKSUMS] = json.dumps({name: _checksum(files[name]) for name in sorted(files)}, indent=1).encode()
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return replace(saved, id=_id(files))


def load_model(run: str | Path) -> SavedModel:
    """Loads the model from a run's folder, or from the `model` folder inside it."""
    folder = Path(run).expanduser()
    folder = folder / "model" if (folder / "model").is_dir() else folder
    files = _checked_files(folder)
    id = _id(files)
    try:
        description = json.loads(files[DESCRIPTION])
        if description["format"] > FORMAT:
            raise InputError(f"{folder} was written by readmit {description['readmit']}. Upgrade readmit.")
        for format in range(description["format"], FORMAT):
            description = MIGRATIONS[format](description, files)
        about = TypeAdapter(About).validate_python(description["about"])
        return SavedModel(**vars(about), **storage.unpack(description["fitted"], files, CLASSES), id=id)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(f"{folder / DESCRIPTION} does not describe a model. Copy the folder again.") from None


def _checked_files(folder: Path) -> dict[str, bytes]:
    if not any((folder / name).is_file() for name in (DESCRIPTION, CHECKSUMS)):
        raise InputError(f"{folder} holds no model. Name a folder that `readmit run` wrote.")
    name, files = CHECKSUMS, {}
    try:
        checksums = json.loads((folder / CHECKSUMS).read_bytes())
        present = {path.name: path for path in folder.iterdir() if path.is_file()}
        for name, expected in checksums.items():
            files[name] = present[name].read_bytes()
            if _checksum(files[name]) != expected:
                raise ValueError
    except (FileNotFoundError, KeyError, ValueError, AttributeError):
        raise InputError(f"{folder / name} is missing, damaged or altered. Copy the model folder again.") from None
    return files


def _id(files: dict[str, bytes]) -> str:
    checksums = (_checksum(files[name]) for name in sorted(files) if name != CHECKSUMS)
    return _checksum("".join(checksums).encode())[:ID_LENGTH]


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
