"""The templates of every page, and the words that they may use."""

from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from readmit.core.privacy import SMALLEST_GROUP
from readmit.report import words
from readmit.scoring.reasons.findings import points

templates = Environment(
    loader=PackageLoader("readmit.report"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
)
templates.filters |= {name: getattr(words, name) for name in ("joined", "percent", "fixed", "interval", "model")}
templates.filters |= {
    name: getattr(words, name) for name in ("whereabouts", "is_notable", "dialled", "with_whole_dates")
}
templates.filters["points"] = points
templates.globals |= {"version": version("readmit"), "smallest": SMALLEST_GROUP}
