"""What the report calls its rows, its outcome and its models."""

from typing import NamedTuple

from readmit.evaluation.comparisons import Comparison
from readmit.evaluation.review import Review
from readmit.evaluation.validation import AGAINST
from readmit.training.train import LACE


class Terms(NamedTuple):
    """Records have discharges, readmissions and days. One table has only rows, events and times.

    `within` names the horizon, and `top` the share of the rows that get a call.
    """

    within: str
    lace: str
    top: str
    rows: str = "discharges"
    event: str = "readmission"
    events: str = "readmissions"
    had: str = "were readmitted"
    day: str = "Day"
    axis: str = "Days since discharge"
    calls: str = "calls"

    @classmethod
    def of(cls, review: Review) -> "Terms":
        about, top = review.about, f"{100 * review.capacity.share:.2g}%"
        if about.from_records:
            terms = cls(f"within {about.horizon:g} days", "partial LACE" if about.lace_lacks else "LACE", top)
            if about.definition.settings.outcome == "ed_or_admission":
                return terms._replace(event="return", events="returns", had="came back to the ED or a ward")
            if about.definition.settings.planned_returns_compete:
                return terms._replace(had="had an unplanned readmission")
            return terms
        within, day = ("by the horizon", "Horizon") if about.yes_no else (f"by time {about.horizon:g}", "Time")
        return cls(within, "LACE", top, "rows", "event", "events", "had the event", day, "Time", "flags")

    def name(self, model: str) -> str:
        """A model's or baseline's name, which never passes a partial LACE off as whole."""
        if model == AGAINST:
            return "the model in use"
        return self.lace if model == LACE or (model == "lace" and self.lace != LACE) else model

    def name_of(self, comparison: Comparison) -> str:
        return comparison.name if comparison.is_recorded else self.name(comparison.name)
