"""How numbers and models are written on a page."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup, escape

from readmit.evaluation.margins import Verdict
from readmit.metrics.intervals import Estimate
from readmit.models import PRESETS

BLANK = "–"
PLACES = {"home": "at home", "home_care": "at home, with care", "facility": "in a facility", "hospice": "in hospice"}
NOTABLE_CHANGE = 0.02


class Headline(NamedTuple):
    """What a page opens with: one `sentence`, and perhaps `more` in smaller print."""

    sentence: str
    tone: Verdict
    more: str = ""


def model(spec: str) -> str:
    preset = PRESETS.get(spec.partition(":")[0].strip())
    return preset.description if preset else "Your own estimator"


def shortened(words: str) -> str:
    """Cuts words to fit beside a chart. The end is kept, as a title has its code there."""
    return words if len(words) <= 52 else f"{words[:40]}…{words[-10:]}"


def joined(items: Sequence[str], last: str = "or") -> str:
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def first_few(names: Sequence[str], most: int = 3) -> str:
    return "; ".join(names[:most]) + (f"; and {len(names) - most} more" if len(names) > most else "")


def percent(share: float, places: int = 1) -> str:
    return BLANK if math.isnan(share) else f"{share:.{places}%}"


def fixed(value: float, places: int = 3, sign: str = "") -> str:
    return BLANK if math.isnan(value) else f"{value:{sign}z.{places}f}".replace("-", "−")


def interval(estimate: Estimate, places: int = 3, sign: str = "") -> str:
    if math.isnan(estimate.low):
        return ""
    return f"{fixed(estimate.low, places, sign)} to {fixed(estimate.high, places, sign)}"


def places_for(value: float) -> int:
    """The decimal places that give about three significant figures."""
    return 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2


def figures(value: float) -> str:
    return fixed(value, places_for(value))


def p(value: float) -> str:
    return "<0.001" if value < 0.001 else fixed(value)


def whereabouts(days: int, disposition: str | None) -> str:
    """Where a patient has been, and for how long, as in "3 days in a facility"."""
    length = f"{days} day{'' if days == 1 else 's'}"
    if disposition in PLACES:
        return f"{length} {PLACES[disposition]}"
    return f"left against advice {length} ago" if disposition == "against_advice" else f"{length} ago"


def is_notable(change: float | None) -> bool:
    """Whether a change is worth showing. Every risk drifts down a little each day."""
    return change is not None and abs(change) >= NOTABLE_CHANGE


def with_whole_dates(text: str) -> Markup:
    """The text as HTML in which no line breaks within a date."""
    return Markup(re.sub(r"\d{4}-\d\d-\d\d", r'<span class="day">\g<0></span>', str(escape(text))))


def dialled(phone: str) -> str:
    """The first number in a cell, without any extension."""
    return re.sub(r"[^\d+]", "", re.split(r"[^\d+() ./-]", phone.strip())[0])
