"""Everything that a run saves, as plain data. `score` uses it, and `folder` writes and reads it."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

from readmit.core.curves import Curves
from readmit.core.schema import Schema
from readmit.features.encoding import Encoding
from readmit.features.spec import FeatureSpec, LabTest
from readmit.models import CurveModel, Model
from readmit.scoring.drivers import Driver
from readmit.scoring.feed.profile import FeedProfile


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
