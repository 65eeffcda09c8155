"""Which columns of a table of stays fit each standard one, by their values. The best comes first."""

from collections.abc import Collection, Iterator, Sequence
from itertools import permutations

import polars as pl

from readmit.codes import systems, words
from readmit.codes.dispositions import disposition_meaning
from readmit.core import values
from readmit.core.values import normalise_name
from readmit.ingest.admissions import SEXES
from readmit.ingest.draft.samples import Reading, Sample

NEARLY_ALL = 0.97
LONGEST_USUAL_STAY_DAYS, MOST_DATE_COLUMNS = 60, 30
CHANCE = 1e-4


def date_pairs(sample: Sample) -> list[tuple[str, str]]:
    """Those that could be an admission and its discharge: the first nearly always there, the second soon after it."""
    filled = {name: days.head(50_000) for name, days in sample.days.items() if days.count() >= sample.rows / 20}
    pairs = []
    for first, second in permutations(list(filled)[:MOST_DATE_COLUMNS], 2):
        nights = (filled[second] - filled[first]).dt.total_days().drop_nulls()
        in_order = nights.len() and (nights >= 0).sum() >= NEARLY_ALL * nights.len() and (nights > 0).any()
        is_short = in_order and (nights <= LONGEST_USUAL_STAY_DAYS).sum() >= 0.9 * nights.len()
        if is_short and sample.days[first].count() >= 0.9 * sample.rows:
            pairs.append((-nights.len(), first, second))
    fullest = min(pairs, default=(0,))[0]
    return [(first, second) for count, first, second in sorted(pairs) if count <= 0.9 * fullest]


def patient_ids(sample: Sample, admit: str, discharge: str, others: Sequence[Sample]) -> list[Reading]:
    """A patient's id repeats, but its stays rarely overlap.

    A number that repeats by chance does so too. It differs in that the same people do not come back sooner than
    chance has it, have no one birth date or sex, and are in no other table.
    """
    ranked = []
    for name in sample.ids:
        stays = pl.DataFrame({"id": sample.text[name], "admit": sample.days[admit], "left": sample.days[discharge]})
        stays = stays.filter(pl.col("left") > pl.col("admit")).drop_nulls().sort("id", "admit")
        later = stays.filter(pl.col("id") == pl.col("id").shift())
        overlapping = stays.filter(pl.col("id") == pl.col("id").shift(), pl.col("admit") < pl.col("left").shift())
        if later.height < max(2, 0.01 * stays.height) or overlapping.height > 0.1 * later.height:
            continue
        fixed = [other for other in (*sample.days, *sample.labels) if _is_fixed_for(sample, other, name, vary=True)]
        elsewhere = [other.name for other in others if key_in(other, sample, name)]
        one_width = sample.text[name].str.len_chars().n_unique() == 1
        is_a_code = systems.system_by_shape(sample.text[name]) is not None
        evidence = "it repeats, and its stays rarely overlap" + "".join(f"; it is in {each}" for each in elsewhere[:1])
        ranked.append(((not is_a_code, bool(fixed), len(elsewhere), one_width), Reading(name, evidence)))
    best = max((rank for rank, _ in ranked), default=None)
    fitting = [reading for rank, reading in ranked if rank == best]
    return [each for each in fitting if each is fitting[0] or not _same_groups(sample, each.column, fitting[0].column)]


def encounter_ids(sample: Sample, patient: str, others: Sequence[Sample]) -> list[Reading]:
    """It matters only where another table refers to it."""
    own = [name for name in sample.ids if name != patient and sample.distinct[name] >= 0.9 * sample.rows]
    users = {name: [other.name for other in others if key_in(other, sample, name)] for name in own}
    used = sorted((name for name in own if users[name]), key=lambda name: -len(users[name]))
    return [Reading(name, f"it differs on every row, and {users[name][0]} refers to it") for name in used[:1]]


def key_in(child: Sample, parent: Sample, key: str) -> str | None:
    """The column of `child` whose values are those of the parent's `key`: the one of its name, or else the richest.

    Where ids count up from 1, any small number is among them. A column must then reach as high as they do, and one that
    merely numbers the child's own rows comes last. Every table may have its own `id`, so that name says nothing.
    """
    theirs = parent.text[key].drop_nulls().unique()
    counts_up = theirs.is_in(["1", "2", "3"]).any()

    def shared(name: str) -> pl.Series:
        ours = child.text[name].drop_nulls().unique()
        return ours.filter(ours.is_in(theirs.implode()))

    def fits(name: str) -> bool:
        if not counts_up:
            return shared(name).len() >= 0.5 * child.distinct[name]
        return shared(name).len() >= 0.9 * child.distinct[name] and _highest(shared(name)) >= 0.8 * _highest(theirs)

    namesake = child.table.find(key) if normalise_name(key) != "id" else None
    if namesake in child.distinct and namesake and shared(namesake).len() >= 0.02 * child.distinct[namesake] > 0:
        return namesake
    free = [name for name in child.ids if normalise_name(name) == "id" or not parent.table.find(name)]
    return max(
        filter(fits, free), key=lambda name: (child.distinct[name] < child.rows, shared(name).len()), default=None
    )


def life_dates(sample: Sample, patient: str, first: pl.Series, last: pl.Series) -> dict[str, list[Reading]]:
    """`first` and `last` have, for each row, its patient's first and last admission."""
    births, deaths = [], []
    for name, days in sample.days.items():
        if not days.count() or not _is_fixed_for(sample, name, patient):
            continue
        before, after = (first - days).dt.total_days().drop_nulls(), (days - last).dt.total_days().drop_nulls()
        if _nearly_all(before >= 0) and (before > 365).sum() > before.len() / 3 and days.count() > sample.rows / 2:
            births.append(Reading(name, "one for each patient, years before their stays"))
        if _nearly_all(after >= 0) and days.count() < 0.8 * sample.rows:
            deaths.append(Reading(name, "only some patients have it, and no stay comes after it", is_sure=False))
    return {"birth_date": births, "death_date": deaths}


def in_words(sample: Sample, meaning: words.Meaning, needs: Collection[str], what: str) -> list[Reading]:
    """The columns whose rows mostly have a known wording, among them each of those it `needs`."""

    def fits(cells: pl.Series) -> bool:
        worded = cells.filter(cells.str.contains(r"\pL"))
        meanings = words.meanings_of(worded, meaning)
        return meanings.count() >= 0.6 * cells.count() and set(needs) <= set(values.distinct(meanings))

    return [Reading(name, f"it holds {what}") for name in sample.labels if fits(sample.text[name])]


def with_deaths(sample: Sample) -> list[Reading]:
    def has_death(cells: pl.Series) -> bool:
        return "died" in words.meanings_of(cells.unique(), disposition_meaning([]))

    several = [name for name in sample.labels if sample.distinct[name] > 1]
    return [Reading(name, "it has a word for death", is_sure=False) for name in several if has_death(sample.text[name])]


def sexes(sample: Sample) -> list[Reading]:
    return in_words(sample, lambda written: SEXES.get(written.lower()), ("F", "M"), "sexes")


def classes_by_nights(sample: Sample, admit: str, discharge: str) -> Iterator[Reading]:
    """A class parts the rows that end on the day from those that last for nights."""
    for name in sample.labels:
        levels = overnight_shares(sample, name, admit, discharge)
        same_day, overnight = levels.filter(pl.col("share") <= 0.02), levels.filter(pl.col("share") >= 0.7)
        if same_day["rows"].sum() >= max(20, 0.1 * sample.rows) and overnight["rows"].sum() >= 10:
            yield Reading(name, "some of its values never last a night, and others nearly always do", is_sure=False)


def overnight_shares(sample: Sample, name: str, admit: str, discharge: str) -> pl.DataFrame:
    overnight = (sample.days[discharge] > sample.days[admit]).fill_null(False)
    rows = pl.DataFrame({"level": sample.text[name], "overnight": overnight}).drop_nulls()
    return rows.group_by("level").agg(rows=pl.len(), share=pl.col("overnight").mean()).sort("level")


def final_values(sample: Sample, name: str, patient: str, admit: str) -> list[str]:
    """The values after which a patient is never seen again, beyond chance. Such is a death."""
    rows = pl.DataFrame({"level": sample.text[name], "id": sample.text[patient], "admit": sample.days[admit]})
    rows = rows.with_columns(back=pl.col("admit") < pl.col("admit").max().over("id")).drop_nulls()
    levels = rows.group_by("level").agg(rows=pl.len(), back=pl.col("back").sum())
    never_back_by_chance = (1 - pl.col("back").sum() / pl.col("rows").sum()) ** pl.col("rows")
    is_final = (pl.col("back") <= pl.col("rows") / 100) & (never_back_by_chance < CHANCE)
    return sorted(levels.filter(is_final, pl.col("rows") < rows.height / 4)["level"])


def diagnoses(sample: Sample, taken: Collection[str]) -> list[str]:
    """The columns of ICD codes, the fullest first."""
    free = [name for name, count in sample.distinct.items() if name not in taken and count]
    coded = [name for name in free if systems.system_by_shape(sample.text[name]) == "icd"]
    return sorted(coded, key=lambda name: -sample.text[name].count())


def _highest(ids: pl.Series) -> int:
    return int(ids.cast(pl.Int64, strict=False).fill_null(0).to_numpy().max(initial=0))


def _nearly_all(tests: pl.Series) -> bool:
    return tests.sum() >= NEARLY_ALL * tests.len() > 0


def _is_fixed_for(sample: Sample, name: str, id: str, vary: bool = False) -> bool:
    """Whether the rows of one id agree on a column. With `vary`, rows taken at random must often disagree."""
    rows = pl.DataFrame({"id": sample.text[id], "value": sample.text[name]}).sort("id")
    agrees = rows["value"].eq_missing(rows["value"].shift())
    same_id = (rows["id"] == rows["id"].shift()).fill_null(False)
    if vary and (same_id.sum() < 10 or agrees.filter(~same_id).sum() > 0.7 * int((~same_id).sum())):
        return False
    return not same_id.any() or _nearly_all(agrees.filter(same_id))


def _same_groups(sample: Sample, one: str, other: str) -> bool:
    return _is_fixed_for(sample, one, other) and _is_fixed_for(sample, other, one)
