"""Every patient's history as one timeline of dated entries, sorted once, that each discharge reads as of any day."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.codes.systems import KEPT_CHARACTERS, token_of
from readmit.cohort import Cohort
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.core.errors import InputError
from readmit.core.records import CODED
from readmit.features import kernels
from readmit.features.kernels import Windows
from readmit.features.spec import Coding, FeatureSpec

DIAGNOSES = ("icd9:", "icd10:", "diagnosis:")
STAY_MARKERS = ("admission:", "discharge:")
ED_VISIT = "visit:ED"
NEVER = 2**31 - 1
PER_ROW = Windows._fields[Windows._fields.index("start") :]

# An entry's sort key is one integer: its patient, then its day, then its code.
CODE_BITS, DAY_BITS, DAY_ZERO = 21, 18, 50_000


class Entries(NamedTuple):
    """One row's entries, the oldest first.

    `days_ago` counts back from the row's discharge, and `is_news` marks the entries that became known after it.
    """

    code: Array
    days_ago: Array
    is_news: Array


class EdVisits(NamedTuple):
    visits: Array
    led_to_admission: Array


@dataclass(frozen=True, eq=False)
class Timeline:
    """All patients' entries, and each row's window on them. Taking rows copies only the windows.

    Attributes:
        names: Each code, as "system:code", in the order that they take within a day.
        system_order: The order of the systems in `names`.
        from_events: False if there was no table of events, so that the entries are just the stays' own.
        procedures: The names that the records give as procedures, whose system may hold other things too.
    """

    names: list[str]
    windows: Windows
    system_order: tuple[str, ...]
    from_events: bool = True
    procedures: frozenset[str] = frozenset()

    @classmethod
    def of(cls, names: list[str], system_order: tuple[str, ...], from_events: bool, **arrays: Array) -> "Timeline":
        """Makes a timeline that stands at each discharge.

        `arrays` are the fields of `Windows` for each entry, and `start`, `end`, `admit` and `discharge` for each row.
        """
        nothing_hidden = np.full(len(arrays["start"]), NEVER, np.int32)
        windows = Windows(
            is_diagnosis=np.array([name.startswith(DIAGNOSES) for name in names]),
            comes_with_coding=np.zeros(len(names), bool),
            token=np.zeros(len(names), np.int32),
            stop=kernels.stops(arrays["day"], arrays["start"], arrays["end"], arrays["discharge"]),
            as_of=arrays["discharge"],
            uncoded_from=nothing_hidden,
            uncoded_until=arrays["discharge"],
            hidden_token=nothing_hidden,
            hidden_from=nothing_hidden,
            hidden_until=nothing_hidden,
            **arrays,
        )
        return cls(names, windows, system_order, from_events)

    def __len__(self) -> int:
        return len(self.windows.start)

    def __getitem__(self, rows: Array) -> "Timeline":
        return self._with(**{name: getattr(self.windows, name)[rows] for name in PER_ROW})

    def as_of(self, days: Array) -> "Timeline":
        """Shows what was dated, and known, by the end of each row's day. Ages still count back from the discharge."""
        windows, days = self.windows, days.astype(np.int32)
        return self._with(as_of=days, stop=kernels.stops(windows.day, windows.start, windows.end, days))

    def known_by(self, days: Array) -> "Timeline":
        """Shows no entry of a later date than before, but all of those that were known by each row's day."""
        return self._with(as_of=days.astype(np.int32))

    def until(self, days: Array) -> "Timeline":
        """Does what `as_of` does, and counts ages back from that day, as if each stay had gone on until then."""
        return self.as_of(days)._with(discharge=days.astype(np.int32))

    def after_discharge(self) -> "Timeline":
        """Hides the entries that are dated up to each discharge."""
        windows = self.windows
        return self._with(start=kernels.stops(windows.day, windows.start, windows.end, windows.discharge))

    def uncoded(self, rows: Array, coding: Coding) -> "Timeline":
        """Where `rows` is true, hides the codes that are dated in the stay itself and come with its coding."""
        is_late = self.in_systems(coding.systems) | np.array([name in self.procedures for name in self.names], bool)
        return self._with(
            comes_with_coding=is_late & ~self.in_systems(coding.prompt_systems),
            uncoded_from=np.where(rows, self.windows.admit, self.windows.uncoded_from),
        )

    def in_systems(self, systems: Sequence[str]) -> Array:
        """Returns whether each code is in one of these systems."""
        prefixes = tuple(f"{system}:" for system in systems)
        return np.array([name.startswith(prefixes) for name in self.names], bool)

    def days_until_known(self) -> Array:
        """Returns the days from each discharge until the last of the entries that are dated in its stay was known."""
        return kernels.last_known_in_stay(self.windows) - self.windows.discharge

    def without_token(self, tokens: Array, token_of_code: Array, is_news: Array) -> "Timeline":
        """Hides one token in each row: its entries known since the discharge if `is_news`, and otherwise the rest."""
        discharge = self.windows.discharge
        return self._with(
            token=token_of_code,
            hidden_token=tokens.astype(np.int32),
            hidden_from=np.where(is_news, discharge + 1, -NEVER).astype(np.int32),
            hidden_until=np.where(is_news, NEVER, discharge).astype(np.int32),
        )

    def with_every_token(self) -> "Timeline":
        """Undoes `without_token`."""
        return self._with(hidden_token=np.full(len(self), NEVER, np.int32))

    def latest(self) -> "Timeline":
        """Keeps one row for each patient: the last, whose history holds those of the others."""
        order = np.lexsort((self.windows.as_of, self.windows.stop, self.windows.start))
        is_patients_last = np.diff(self.windows.start[order], append=-1) != 0
        return self[order[is_patients_last]]

    def entries(self, row: int) -> Entries:
        windows, seen = self.windows, kernels.entries(self.windows, row)
        discharge = windows.discharge[row]
        return Entries(windows.code[seen], discharge - windows.day[seen], windows.known[seen] > discharge)

    def tokens(self, kept_characters: Mapping[str, int] = KEPT_CHARACTERS) -> tuple[list[str], Array]:
        """Returns the distinct tokens, and the number of each code's token among them."""
        tokens, number = np.unique([token_of(name, kept_characters) for name in self.names], return_inverse=True)
        return tokens.tolist(), number.astype(np.int32)

    def token_totals(self, kept_characters: Mapping[str, int] = KEPT_CHARACTERS) -> pl.DataFrame:
        """Counts each `token`'s `entries` and `patients`, up to each patient's last discharge."""
        tokens, number = self.tokens(kept_characters)
        entries, patients = kernels.totals(self.latest().windows, number, len(tokens))
        return pl.DataFrame({"token": tokens, "entries": entries, "patients": patients})

    def common_tokens(self) -> list[str]:
        """Returns the tokens that enough patients have for a report or a model to name them."""
        totals = self.token_totals()
        return totals.filter(privacy.are_groups(totals["patients"].to_numpy()))["token"].to_list()

    def common_codes(self) -> list[str]:
        """Returns the whole codes that enough patients have to be named, the commonest first."""
        every_code = np.arange(len(self.names), dtype=np.int32)
        _, patients = kernels.totals(self.latest().windows, every_code, len(self.names))
        commonest_first = np.argsort(-patients, kind="stable")
        return [self.names[code] for code in commonest_first[privacy.are_groups(patients[commonest_first])]]

    def has_earlier_stay(self) -> Array:
        group_of_code = np.where(self.in_systems(["admission"]), 0, -1).astype(np.int32)
        of_any_age = np.zeros(0, np.int64)
        admissions = kernels.counts_by_age(self.windows, group_of_code, 1, of_any_age)[:, 0, 0]
        return admissions > 1  # One is the row's own.

    def stay_is_coded(self) -> Array:
        return self.seen_in_stay(self.windows.is_diagnosis)

    def seen_in_stay(self, wanted: Array) -> Array:
        """Whether each row has one of the `wanted` codes that is dated in its own stay, and known."""
        return kernels.seen_in_stay(self.windows, wanted)

    def in_ed_on(self, days: Array) -> Array:
        """Whether each row has an ED visit on its day, if that is after the discharge."""
        that_day = self.until(days)._with(admit=days.astype(np.int32))
        return (that_day.ed_visits(0).visits > 0) & (days > self.windows.discharge)

    def sets_seen(self, set_of_code: Array, days: int) -> Array:
        """Returns the union of the codes' sets, which are bits, from so many `days` before each discharge on."""
        return kernels.sets_seen(self.windows, set_of_code, days)

    def ed_visits(self, days: int) -> EdVisits:
        """Counts the ED visits in so many days up to each admission."""
        code = self.names.index(ED_VISIT) if ED_VISIT in self.names else -1
        return EdVisits(*kernels.visits_before(self.windows, code, days))

    def _with(self, **arrays: Array) -> "Timeline":
        return replace(self, windows=self.windows._replace(**arrays))


def build_timeline(events: pl.LazyFrame | None, cohort: Cohort, spec: FeatureSpec) -> Timeline:
    """Builds the timeline from the events, and from each stay's admission, principal diagnosis and discharge."""
    indexes, system_order = cohort.indexes, spec.definitions.system_order
    entries = _entries_of_stays(cohort, spec.timeline_sources).select(*CODED)
    procedures: frozenset[str] = frozenset()
    if events is not None:
        recorded = events.select(*CODED, is_procedure=pl.col("procedure").is_not_null()).collect()
        entries = pl.concat([recorded.select(*CODED), entries])
        procedures = frozenset(_procedures_among(recorded))
    entries = _without_signs_of_same_day_returns(entries, cohort.episodes)
    names, code_number = _numbered_codes(entries, system_order)
    patient_number = numbered(pl.col("patient_id"), indexes["patient_id"].unique(maintain_order=True))
    key, known = _sorted(entries.with_columns(key=_key(patient_number, pl.col("date"), code_number)))

    day = ((key >> CODE_BITS) % 2**DAY_BITS - DAY_ZERO).astype(np.int32)
    patient = indexes["patient_id"].rle_id().to_numpy().astype(np.int64)
    timeline = Timeline.of(
        names,
        system_order,
        from_events=events is not None,
        code=(key % 2**CODE_BITS).astype(np.int32),
        day=day,
        known=day if known is None else np.maximum(day, known),
        value=np.zeros(0, np.float32),
        minute=np.zeros(0, np.int16),
        start=np.searchsorted(key, patient << (DAY_BITS + CODE_BITS)),
        end=np.searchsorted(key, (patient + 1) << (DAY_BITS + CODE_BITS)),
        admit=indexes["admit"].to_physical().to_numpy().copy(),
        discharge=indexes["discharge"].to_physical().to_numpy().copy(),
    )
    return replace(timeline, procedures=procedures)


def _procedures_among(events: pl.DataFrame) -> pl.Series:
    codes = events.filter("is_procedure").select("system", "code").unique()
    return codes.select(pl.format("{}:{}", "system", "code")).to_series()


def _entries_of_stays(cohort: Cohort, sources: Sequence[str]) -> pl.DataFrame:
    def entries(rows: pl.DataFrame, date: str, system: pl.Expr, code: pl.Expr) -> pl.DataFrame:
        return rows.select("patient_id", date=pl.col(date).dt.date(), system=system, code=code)

    def detail(source: str, code: pl.Expr) -> pl.Expr:
        return code.fill_null("ANY") if source in sources else pl.lit("ANY")

    urgency = pl.col("emergency").replace_strict({True: "EMERGENCY", False: "ELECTIVE"}, default=None)
    disposition = pl.col("disposition").str.to_uppercase()
    parts = [
        entries(cohort.episodes, "admit", pl.lit("admission"), detail("emergency", urgency)),
        entries(cohort.episodes, "discharge", pl.lit("discharge"), detail("disposition", disposition)),
    ]
    if "diagnosis" in sources:
        parts.append(entries(cohort.stays, "discharge", pl.col("diagnosis_system"), pl.col("diagnosis")))
    return pl.concat(parts, how="vertical_relaxed").drop_nulls().with_columns(known=None).cast(CODED)


def _without_signs_of_same_day_returns(entries: pl.DataFrame, episodes: pl.DataFrame) -> pl.DataFrame:
    """Puts off by a day what would give away a return on the day of the discharge, which CMS's rules allow.

    That is the return's ED visit, its admission and, if it ends that day too, its principal diagnosis.
    """
    same_day = (pl.col("patient_id") == pl.col("patient_id").shift()) & (pl.col("admit") == pl.col("discharge").shift())
    returns = episodes.filter(same_day).unique(["patient_id", "admit"], keep="first")
    if returns.is_empty():
        return entries
    ends_that_day = pl.col("discharge") == pl.col("admit")
    return_days = returns.select(
        "patient_id", date="admit", _is_a_return=True, _its_code=pl.when(ends_that_day).then("diagnosis")
    )
    is_its_diagnosis = pl.col("code").cast(pl.String) == pl.col("_its_code")
    gives_it_away = pl.col("system").is_in(["visit", "admission"]) | is_its_diagnosis
    next_day = pl.when("_is_a_return", gives_it_away).then(pl.col("date") + pl.duration(days=1))
    marked = entries.join(return_days, on=["patient_id", "date"], how="left")
    return marked.select(*entries.drop("known").columns, known=pl.max_horizontal("known", next_day))


def _numbered_codes(entries: pl.DataFrame, system_order: Sequence[str]) -> tuple[list[str], pl.Expr]:
    """Returns the distinct codes in order, and an expression for each entry's position among them."""
    system_and_code = pl.col("system").to_physical().cast(pl.Int64) * 2**32 + pl.col("code").to_physical()
    codes = (
        entries.select("system", "code")
        .unique()
        .select(name=pl.format("{}:{}", "system", "code"), pair=system_and_code)
    )
    if codes.height >= 2**CODE_BITS:
        raise InputError(f"The events have over {2**CODE_BITS:,} different codes. Leave out free text and values.")
    codes = codes[in_order(codes["name"].to_list(), system_order)]
    return codes["name"].to_list(), numbered(system_and_code, codes["pair"])


def _key(patient: pl.Expr, date: pl.Expr, code: pl.Expr) -> pl.Expr:
    return (patient * 2**DAY_BITS + date.to_physical() + DAY_ZERO) * 2**CODE_BITS + code


def _sorted(entries: pl.DataFrame) -> tuple[Array, Array | None]:
    """Returns the keys in order, and the days known if there are any. Entries of patients with no row are dropped.

    A code counts once a day, from when it was first known.
    """
    if not entries["known"].count():
        key = np.sort(entries["key"].drop_nulls().to_numpy())
        is_first = np.ones(len(key), bool)
        is_first[1:] = key[1:] != key[:-1]
        return key[is_first], None
    entries = entries.select("key", pl.col("known").to_physical().fill_null(-DAY_ZERO)).drop_nulls("key").sort(pl.all())
    entries = entries.filter(pl.col("key").ne_missing(pl.col("key").shift()))
    return entries["key"].to_numpy(), entries["known"].to_numpy()


def in_order(names: Sequence[str], system_order: Sequence[str]) -> list[int]:
    """Returns the positions of these codes, sorted into the order that they take within a day."""

    def place(i: int) -> tuple[int, str, str]:
        system, code = names[i].split(":", 1)
        return system_order.index(system if system in system_order else ""), system, code

    return sorted(range(len(names)), key=place)


def numbered(values: pl.Expr, order: pl.Series) -> pl.Expr:
    """Returns each value's position in `order`, or null if it is not there."""
    return values.replace_strict(order, pl.int_range(order.len(), eager=True), default=None, return_dtype=pl.Int64)
