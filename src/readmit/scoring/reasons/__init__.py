"""Why a patient's risk is high: what a nurse would find amiss, sized by how far the risk falls without it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs
from readmit.models import CurveModel
from readmit.scoring.drivers import Removal, falls_in_risk, removals_of, typical_values
from readmit.scoring.reasons.codes import CodeFindings
from readmit.scoring.reasons.columns import ColumnFindings
from readmit.scoring.reasons.findings import Finding, points, spreads_of
from readmit.scoring.reasons.results import ResultFindings

SMALLEST_CHANGE, NOTABLE_NEWS = 0.002, 0.01


class Reason(NamedTuple):
    """`size` is the rise in risk. `days_ago` is given for news since the discharge."""

    words: str
    size: float
    days_ago: int | None = None

    def __str__(self) -> str:
        return f"{self.words} ({points(self.size)})"


def main_reasons(reasons: list[Reason], most: int = 3) -> list[Reason]:
    """The largest reasons, always with the largest piece of news if that is notable."""
    news = [each for each in reasons if each.days_ago is not None and each.size >= NOTABLE_NEWS][:1]
    rest = [each for each in reasons if each not in news][: most - len(news)]
    return sorted([*news, *rest], key=lambda reason: -reason.size)


class Part(NamedTuple):
    """One of the ways in which a topic reaches the model, and the fall in risk without it."""

    finding: Finding
    is_news: bool
    fall: float

    @property
    def is_good_news(self) -> bool:
        return self.is_news and self.finding.days_ago is None


@dataclass(frozen=True)
class Explainer:
    """Dates count back from today if the forecast is `for_today`, and otherwise from the discharge."""

    model: CurveModel
    inputs: Inputs
    profile: Encoding
    titles: Mapping[str, str]
    for_today: bool

    def reasons(self) -> list[list[Reason]]:
        """For each row, all that raised its risk and is worth saying, the largest first."""
        typical = typical_values(self.model, self.inputs, self.profile)
        typical = {name: columns for name, columns in typical.items() if name in self.inputs.spec}
        removals = removals_of(self.model, self.inputs, typical)
        found = {each: finding for each, finding in self._findings(removals).items() if finding.words}
        falls = falls_in_risk(self.model, self.inputs, list(found), typical)
        by_topic: dict[tuple[int, str], list[Part]] = {}
        for (removal, finding), fall in zip(found.items(), falls.tolist(), strict=True):
            by_topic.setdefault((removal.row, finding.topic), []).append(Part(finding, removal.is_news, fall))
        reasons: list[list[Reason]] = [[] for _ in range(len(self.inputs))]
        for (row, _), parts in by_topic.items():
            if (reason := _reason(parts)).size >= SMALLEST_CHANGE:
                reasons[row].append(reason)
        return [sorted(each, key=lambda reason: -round(reason.size, 7)) for each in reasons]

    def _findings(self, removals: Sequence[Removal]) -> dict[Removal, Finding]:
        inputs, spreads = self.inputs, spreads_of(self.profile)
        results = ResultFindings(inputs, spreads, self.for_today)
        codes = CodeFindings(inputs, self.titles, self.for_today)
        columns = ColumnFindings(inputs.spec, self.profile, spreads, results)
        table = inputs.table.to_dict()

        def finding(removal: Removal) -> Finding:
            if removal.kind == "token":
                return codes.of(removal)
            if removal.kind == "test":
                return results.of(removal.row, removal.number)
            feature, value = inputs.spec[removal.name], table[removal.name][removal.row]
            if feature.kind == "code" and value is not None:
                return codes.of_main_diagnosis(removal.row, value)
            return columns.of(removal.row, feature, value)

        return {removal: finding(removal) for removal in removals}


def _reason(parts: Sequence[Part]) -> Reason:
    """A topic's reason has the words and size of its largest part, less any news that has lowered the risk since.

    News of a result that is getting better can only lower it.
    """
    parts = [part._replace(fall=min(part.fall, 0)) if part.is_good_news else part for part in parts]
    finding, is_news, fall = max(parts, key=lambda part: part.fall)
    size = fall + sum(min(part.fall, 0) for part in parts if part.is_news)
    assert finding.words
    return Reason(finding.words, size, finding.days_ago if is_news else None)
