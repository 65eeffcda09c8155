"""Who is counted, and what counts as a return, as a report tells it."""

from collections.abc import Sequence
from typing import NamedTuple

from readmit.cohort.attrition import Step
from readmit.core import privacy
from readmit.core.privacy import Count, Published
from readmit.core.records import Records, Subjects
from readmit.core.settings import CohortSettings


class FlowStep(NamedTuple):
    text: str
    rows: Published
    is_removal: bool


class Definition(NamedTuple):
    """`has_lists` says whether CMS's lists were given, and `has_exclusions` whether its exclusions were among them."""

    settings: CohortSettings
    has_lists: bool
    has_exclusions: bool

    @classmethod
    def of(cls, settings: CohortSettings, origin: Records | Subjects) -> "Definition":
        lists = origin.schema.value_sets
        return cls(settings, lists is not None, lists is not None and lists.has_exclusions)


def flow(attrition: Sequence[Step]) -> list[FlowStep]:
    """The last count is exact. The steps before it add up to the first, so they are published together."""
    *steps, last = attrition
    counts = privacy.publish([Count(step.removed or step.left, step.patients) for step in steps])
    before = [FlowStep(step.text, count, bool(step.removed)) for step, count in zip(steps, counts, strict=True)]
    return [*before, FlowStep(last.text, Published(last.left), is_removal=False)]
