"""Every setting of study.toml, with its type and its default. docs/settings.md says what each means."""

import datetime
import zoneinfo
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args

import tomli_w
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from readmit.core import sql
from readmit.core.errors import InputError, nearest
from readmit.core.settings_layers import VERSION, Layer, merged

Data = Any
"""A path or a URL; a pandas or Polars frame; or such frames by the names of their tables."""

Device = Literal["auto", "cpu", "cuda"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Disposition = Literal["home", "home_care", "facility", "hospice", "against_advice", "transfer", "absent", "died"]
DispositionList = Literal["ub04", "dad", "dad2018", "nhs", "sgb5", "p21", "pmsi", "cmbd", "pcornet"]
Dispositions = DispositionList | dict[str, Disposition | Literal["still_in_hospital", "unknown"]]
EncounterClass = Literal["inpatient", "observation", "emergency", "outpatient"]
AdmissionType = Literal["emergency", "elective", "other"]
Status = Literal["final", "corrected", "preliminary", "cancelled"]

SIMULATED_STUDY_TOML = b"simulated = true  # Reports say so.\n"
"""The whole study.toml of simulated records."""
USUAL_CALLED_SHARE = 0.1
MOST_CHECKLIST_ITEMS = 30
"""The most items that a call's checklist may have."""


def _as_list(value: Any) -> Any:
    """Takes "a,b" for a list of two, and a lone table for a list of one."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, Mapping) else value


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _as_days_or_country(value: Any) -> Any:
    """Takes a date, or text that begins with a digit, for a list of days. Other text names a country."""
    if isinstance(value, datetime.date):
        return [value]
    return _as_list(value) if isinstance(value, str) and value[:1].isdigit() else value


def _known_zone(name: str) -> str:
    try:
        return zoneinfo.ZoneInfo(name).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("name a time zone as in America/Chicago") from None


Names = Annotated[list[str], BeforeValidator(_as_list)]
Zone = Annotated[str, AfterValidator(_known_zone)]


class Section(BaseModel):
    """A table of study.toml. It refuses a setting that it does not have, and cannot be changed."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


AnySection = TypeVar("AnySection", bound=Section)


class TrainedFilter(Section):
    """What a saved model keeps of the way in which training picked a table's rows.

    Attributes:
        where: The rules that apply in scoring too.
        withheld: The columns of any rules that could not be saved, and that new records must be given again.
        dates: The columns of training's `where` that held dates.
        query: Whether the rows came from a query, which is never saved.
    """

    where: str | None = None
    withheld: Names = []
    dates: Names = []
    query: bool = False


class FileSettings(Section):
    """The settings that every kind of table has."""

    file: str | list[str] | None = None
    sheet: str | list[str] | None = None
    table: str | None = None
    query: str | None = None
    where: str | None = None
    trained: TrainedFilter | None = None
    columns: dict[str, str] = {}
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    statuses: dict[str, Status] = {}
    sexes: dict[str, Literal["F", "M"]] = {}
    unused: Names = []


class AdmissionsSettings(FileSettings):
    dispositions: Dispositions | list[Dispositions] | None = None
    classes: dict[str, EncounterClass] = {}
    types: dict[str, AdmissionType] = {}
    day_numbers: Literal["excel", "sas"] | None = None
    diagnoses: Names | None = None
    procedures: Names | None = None
    procedure_system: str | None = None


class EventsSettings(FileSettings):
    system: str | None = None
    systems: dict[str, str] = {}
    kind: Literal["procedures", "ed_visits"] | None = None
    codes: Names | None = None
    principal: str | None = None


class MeasurementsSettings(FileSettings):
    system: str | None = None
    specimens: dict[str, str] = {}
    tests: Names | None = None


class WeatherSettings(FileSettings):
    unit: Literal["C", "F", "tenths"] | None = None
    site: str | None = None
    sites: dict[str, str] = {}


class OmopSettings(Section):
    model_config = ConfigDict(serialize_by_alias=True)

    schema_: str = Field(default="public", alias="schema")
    inpatient: Annotated[list[int], BeforeValidator(_as_list)] = [9201, 262]
    emergency: Annotated[list[int], BeforeValidator(_as_list)] = [9203, 262]
    observation_periods: bool | None = None
    numbers_are_icd9: bool | None = None
    zero_is_home: bool | None = None


class MedsSettings(Section):
    admission: str = "HOSPITAL_ADMISSION"
    discharge: str = "HOSPITAL_DISCHARGE"
    emergency: Names = ["ED_REGISTRATION", "TRANSFER_TO//ED"]


class FhirSettings(Section):
    timezone: Zone | None = None


class TableSettings(Section):
    time: str | None = None
    event: str = "event"
    positive: Annotated[str, BeforeValidator(_as_text), Field(min_length=1)] | None = None
    event_marks: Literal["event", "censoring"] | None = None
    id: str | None = None
    sheet: str | None = None
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None


class CohortSettings(Section):
    rules: Literal["default", "smtlr", "cms"] = "default"
    classes: Annotated[list[EncounterClass], BeforeValidator(_as_list)] = ["inpatient", "observation"]
    end: datetime.date | None = None
    max_days: int | None = Field(default=None, gt=0)
    shifted_dates: bool = False
    index: Literal["all", "random"] = "all"
    index_from: datetime.date | None = None
    index_to: datetime.date | None = None
    outcome: Literal["all", "unplanned", "ed_or_admission"] = "all"
    where: str | None = None
    value_sets: str | None = None
    exclude: Annotated[list[Literal["newborn", "psychiatric"]], BeforeValidator(_as_list)] = ["newborn"]

    @model_validator(mode="before")
    @classmethod
    def _with_cms_rules(cls, settings: Any) -> Any:
        """CMS counts only inpatient stays, and only unplanned returns, whatever else is set."""
        if not isinstance(settings, dict) or settings.get("rules") != "cms":
            return settings
        outcome = settings.get("outcome", "all")
        return settings | {"classes": ["inpatient"], "outcome": "unplanned" if outcome == "all" else outcome}

    @property
    def planned_returns_compete(self) -> bool:
        return self.outcome == "unplanned" or self.rules == "cms"


class FeatureSettings(Section):
    ignore: Names = []
    keep: Names = []
    categories: Names = []
    numbers: Names = []
    coded_later: Names = []
    weather: Literal["recent", "month"] = "recent"
    charlson: bool | None = None
    ed_visits: bool | None = None


class RunSettings(Section):
    models: Names = []
    folds: int = Field(default=5, ge=2, le=50)
    seed: int = Field(default=0, ge=0, lt=2**31)
    horizon: float = Field(default=30, gt=0)
    device: Device = "auto"

    @property
    def for_models(self) -> dict[str, Any]:
        """The settings of the run that every model is made with."""
        return self.model_dump(include={"horizon", "seed", "device"})


class ReportSettings(Section):
    subgroups: Names = []
    compare: Names = []
    later_period: bool = True
    cutoff: datetime.date | None = None
    without_weather: bool = True
    by_site: bool = False
    calls_per_week: float | None = Field(default=None, gt=0)
    called_share: float = Field(default=USUAL_CALLED_SHARE, gt=0, lt=1)


class RatesSettings(Section):
    by: str | None = None
    adjust: Names | None = None


class WorklistSettings(Section):
    within_days: int = Field(default=30, ge=0, le=36_500)
    top: int = Field(default=50, ge=1)
    show: Names | None = None
    holdout: float | None = Field(default=None, ge=0, le=0.9)
    effect: float | None = Field(default=None, gt=0, lt=1)
    trial: int | None = Field(default=None, ge=1)
    trial_top: int | None = Field(default=None, ge=1)
    store: str | None = None
    idle_minutes: float = Field(default=20, gt=0)
    timezone: Zone | None = None
    where: str | None = None
    contact_days: int | None = Field(default=None, ge=1, le=60)
    holidays: Annotated[list[datetime.date] | str, BeforeValidator(_as_days_or_country)] = []
    checklist: Annotated[Names, Field(max_length=MOST_CHECKLIST_ITEMS)] = []

    USUAL_EFFECT: ClassVar[float] = 0.2


class FeedSettings(Section):
    accept: Names = []


class Study(Section):
    """All the settings of a study."""

    version: int = VERSION
    data: str | None = None
    simulated: bool = False
    infer: bool = True
    skip: Names = []
    admissions: AdmissionsSettings = AdmissionsSettings()
    patients: Annotated[list[FileSettings], BeforeValidator(_as_list)] = []
    events: Annotated[list[EventsSettings], BeforeValidator(_as_list)] = []
    measurements: Annotated[list[MeasurementsSettings], BeforeValidator(_as_list)] = []
    weather: Annotated[list[WeatherSettings], BeforeValidator(_as_list)] = []
    titles: FileSettings = FileSettings()
    omop: OmopSettings = OmopSettings()
    meds: MedsSettings = MedsSettings()
    fhir: FhirSettings = FhirSettings()
    table: TableSettings = TableSettings()
    cohort: CohortSettings = CohortSettings()
    features: FeatureSettings = FeatureSettings()
    run: RunSettings = RunSettings()
    report: ReportSettings = ReportSettings()
    rates: RatesSettings = RatesSettings()
    worklist: WorklistSettings = WorklistSettings()
    feed: FeedSettings = FeedSettings()
    models: dict[str, dict[str, Any]] = {}

    @classmethod
    def of(cls, *layers: Layer) -> "Study":
        """Returns the study that these layers describe. A later layer overrides an earlier one."""
        return validated(cls, merged(*layers))

    def with_settings(self, layer: Layer) -> "Study":
        return Study.of(self.model_dump(exclude_unset=True), layer)

    @property
    def tables(self) -> list[FileSettings]:
        return [self.admissions, *self.patients, *self.events, *self.measurements, *self.weather, self.titles]

    @property
    def columns_in_use(self) -> list[str]:
        """The columns that filters, subgroups and the case mix name, which are read even if they are no features."""
        in_where = [
            *sql.columns_in(self.cohort.where, "cohort.where"),
            *sql.columns_in(self.worklist.where, "worklist.where"),
        ]
        return [*self.report.subgroups, *in_where, *(self.rates.adjust or ())]

    @property
    def columns_read_anyway(self) -> list[str]:
        """`columns_in_use`, and also the scores to compare with and the column that rates are split by."""
        return [*self.columns_in_use, *self.report.compare, self.rates.by or ""]

    def toml(self) -> str:
        """Returns the study.toml of a run's folder. It states every reading, so it leaves nothing to infer."""
        return tomli_w.dumps(self.model_dump(exclude_none=True) | {"version": VERSION, "infer": False})


def one_or_more(value: Any) -> list[Any]:
    """Returns a setting that may be unset, one value or a list of values, as a list."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def validated(section: type[AnySection], settings: Layer) -> AnySection:
    """Checks the settings of a section, and explains any fault in the terms of study.toml."""
    try:
        return section.model_validate(settings)
    except ValidationError as error:
        deepest = max(error.errors(), key=lambda each: len(each["loc"]))
        raise InputError(_explained(deepest)) from None


def _explained(error: Mapping[str, Any]) -> str:
    """Words one of Pydantic's errors. Its location also has places in lists and names of types, which are dropped."""
    path = [part for part in error["loc"] if isinstance(part, str) and "[" not in part]
    setting = ".".join(path)
    if error["type"] == "extra_forbidden":
        return f"There is no setting {setting}. {nearest(path[-1], _settings_under(path[:-1]))}"
    remedy = "Write a date as in 2021-12-31" if error["type"].startswith("date") else error["msg"]
    return f"The setting {setting} cannot be {error['input']!r}. {remedy}."


def _settings_under(path: list[str]) -> list[str]:
    section: Any = Study
    for part in path:
        annotation = section.model_fields[part].annotation
        inner_types = get_args(annotation)  # A section may be in a list, or optional.
        section = inner_types[0] if inner_types else annotation
    return [field.alias or name for name, field in section.model_fields.items()]
