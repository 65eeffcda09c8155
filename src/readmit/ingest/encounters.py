"""A table of every class of encounter: which rows are stays, and what the other tables can look up by encounter."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from readmit.codes import words
from readmit.codes.dispositions import disposition_meaning
from readmit.codes.encounters import read_classes
from readmit.core import values
from readmit.core.errors import InputError, listed
from readmit.core.settings import AdmissionsSettings, Study, one_or_more
from readmit.ingest.ids import bare_id, check_alike
from readmit.ingest.parsing.files import FILE, ROW
from readmit.ingest.parsing.table import Table

IS_STAY, CODED_ON = pl.col("_is_stay"), pl.col("_coded_on")
"""An encounter's codes belong to its end. For a visit that has none, that is its day."""

KEY = "_key"


def mark_stays(table: Table, settings: AdmissionsSettings, study: Study) -> None:
    """Gives the rows `IS_STAY` and `CODED_ON`. Without a class, every row is a stay."""
    is_stay = pl.lit(True)
    if table.has_standard("class"):
        classes = read_classes(table.cells["class"], settings.classes, table.where("class"))
        table.count_unreadable(classes.is_null(), "class", "no class", "Fill it in, or leave them out with `where`.")
        table.put(**{"class": classes})
        table.set_aside_blank("class", "no class")
        is_stay = pl.col("class").is_in(study.cohort.classes)
    table.cells = table.cells.with_columns(
        _is_stay=is_stay,
        _coded_on=pl.when(is_stay).then("discharge").otherwise(pl.max_horizontal("admit", "discharge")),
    )


def date_earlier_episodes(table: Table) -> None:
    """Of a stay's several rows, only the last may have the discharge, as in HES. The others' codes belong to it too."""
    if table.cells.select(CODED_ON.has_nulls()).item():
        of_the_stay = CODED_ON.max().over("patient_id", "admit", IS_STAY)
        table.cells = table.cells.with_columns(CODED_ON.fill_null(of_the_stay))


def classes_in(table: Table, study: Study) -> tuple[str, ...]:
    """Those in use, of which one at least must be a stay."""
    in_use = sorted(values.distinct(table.cells["class"]))
    if in_use and set(in_use).isdisjoint(study.cohort.classes):
        raise InputError(f"{table.name} has no stay, only encounters of the classes {listed(in_use)}.")
    return tuple(in_use)


def visit_events(table: Table) -> pl.DataFrame:
    """An event for each encounter that is no stay. At scoring, a class that training lacked gives none, but for ED."""
    visits, saved = table.cells.filter(~IS_STAY), table.saved and table.saved.column("class")
    table.log.note(f"{table.name}, encounters read as visits and not as stays", visits.height)
    if table.saved:
        visits = visits.filter(pl.col("class").is_in(["emergency", *(saved.categories if saved else ())]))
    code = pl.col("class").replace("emergency", "ED")
    return visits.select(FILE, ROW, "patient_id", date="admit", system=pl.lit("visit"), code=code)


def deaths_at_visits(table: Table, settings: AdmissionsSettings) -> pl.DataFrame:
    """Somebody who died in the ED is not at home. A visit's other dispositions, known or not, do not matter."""
    visits = table.cells.filter(~IS_STAY)
    went = words.meanings_of(visits["disposition"], disposition_meaning(one_or_more(settings.dispositions)))
    died = pl.coalesce("discharge", "admit").dt.date()
    return visits.filter(went == "died").group_by("patient_id").agg(death_date=died.min())


@dataclass(frozen=True)
class Encounters:
    """`rows` has each encounter's `patient_id`, `encounter_id`, `IS_STAY` and `CODED_ON`."""

    name: str
    rows: pl.DataFrame

    @classmethod
    def of(cls, table: Table) -> "Encounters | None":
        if "encounter_id" not in table:
            return None
        return cls(table.name, table.cells.select("patient_id", "encounter_id", IS_STAY, CODED_ON.dt.date()))

    @cached_property
    def numbered_by_patient(self) -> bool:
        """Whether an id names an encounter only along with its patient's, as visits numbered 1, 2, 3 do."""
        pairs = self.rows.select("patient_id", "encounter_id").drop_nulls().unique()
        return pairs["encounter_id"].is_duplicated().any()

    @cached_property
    def _by_key(self) -> pl.DataFrame:
        """Sorted once, so that a look-up costs no more than its own rows. Of interim bills, the last counts."""
        keyed = self.rows.with_columns(self.key()).drop_nulls(KEY).sort(KEY, IS_STAY, CODED_ON, nulls_last=True)
        return keyed.filter(pl.col(KEY).ne_missing(pl.col(KEY).shift(-1))).rechunk()

    def key(self) -> pl.Expr:
        columns = ["patient_id", "encounter_id"] if self.numbered_by_patient else ["encounter_id"]
        return pl.concat_str(columns, separator="\t").alias(KEY)

    def look_up(self, cells: pl.DataFrame, name: str) -> pl.DataFrame:
        """The encounter of each row of the table `name`, or blanks where there is none."""
        if self.numbered_by_patient and "patient_id" not in cells.columns:
            raise InputError(
                f"In {self.name}, several patients have the same encounter id, so {name} needs a patient id as well."
            )
        keys, known = cells.select(self.key()).to_series(), self._by_key[KEY]
        if known.is_empty():
            return self._by_key.clear(keys.len())
        distinct = keys.drop_nulls().unique().sort()  # In order, the searches stay in the processor's cache.
        nearest = self._by_key[known.search_sorted(distinct).clip(0, known.len() - 1)]
        is_known = nearest[KEY] == distinct
        if not is_known.all():
            check_alike("Encounter", self._bare_keys, distinct.filter(~is_known).head(1000), self.name, name)
        return keys.to_frame().join(nearest.filter(is_known), on=KEY, how="left", maintain_order="left")

    @cached_property
    def _bare_keys(self) -> dict[str, str]:
        keys = self._by_key[KEY]
        return dict(zip(bare_id(keys), keys, strict=True))
