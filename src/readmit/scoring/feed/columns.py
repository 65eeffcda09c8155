"""Changes in what the columns hold."""

from collections.abc import Collection

import numpy as np
import polars as pl

from readmit.core.arrays import Array
from readmit.core.privacy import SMALLEST_GROUP
from readmit.features.encoding import BLANK
from readmit.features.inputs import Inputs
from readmit.features.late_coding import awaits_coding, is_blank_until_coded
from readmit.features.spec import Feature
from readmit.scoring.feed.changes import ON_EVERY_WARD, Change, Changes, is_more_common, is_nearly_none
from readmit.scoring.feed.extract import LATE_CODING_DAYS, Extract
from readmit.scoring.feed.profile import FeedProfile, Scale, numbers_with_a_unit
from readmit.scoring.feed.seasons import ALL_YEAR
from readmit.scoring.feed.streams import stream_of_test
from readmit.scoring.saved import SavedModel

LEAST_ROWS, LEAST_VALUES, LATEST_DAYS = 20, 5, 14
OTHER_UNIT = 1.5
"""The smallest factor between two units of one measure that can be told from another mix of patients."""

STALE_WEATHER_DAYS = 7
MORE_LOST = 0.05
"""The least rise in the share of lost results that counts."""


def changes(saved: SavedModel, extract: Extract, shifted: Collection[str], for_a_day: bool) -> Changes:
    """Looks among all the recent discharges and among the latest, since a change may have come only last week."""
    table, days_ago = extract.sample.table, extract.days_ago
    latest = _latest(days_ago)
    yield from _come_with_the_coding(saved, extract)
    for rows in (table, table.filter(latest)):
        yield from other_units(saved, rows, shifted)
    if not extract.records.sparse:  # A request is told of its missing inputs by their weight in the model.
        yield from _columns_that_have_gone(saved, extract, for_a_day)
        yield from _stale_weather(saved, extract)
    yield from new_categories(saved, table.filter(latest))
    yield from _tests_that_have_gone(saved, extract, same_mix=not shifted)
    if saved.feed and saved.feed.lost_results:
        yield from _results_that_are_lost(saved.feed, extract, same_mix=not shifted)


def shifted_features(saved: SavedModel, sample: Inputs) -> set[str]:
    """The features in which the patients and their stays differ from training's, as a single ward's would."""
    profile = saved.profile
    shifts = np.abs(profile.scaled(sample.table).mean(axis=0))
    describes_the_stay = [saved.spec[name].block in ("stay", "own") for name in profile.sources]
    is_blank = np.array([name.endswith("=(blank)") for name in profile.names], bool)
    has_moved = shifts > max(0.25, 4 / np.sqrt(len(sample)))
    return set(np.array(profile.sources)[describes_the_stay & ~is_blank & has_moved].tolist())


def _latest(days_ago: Array) -> Array:
    """The discharges of the last `LATEST_DAYS`, or of as many more days as it takes to have `LEAST_ROWS`."""
    return days_ago <= np.sort(days_ago)[:LEAST_ROWS].max(initial=LATEST_DAYS)


def _come_with_the_coding(saved: SavedModel, extract: Extract) -> Changes:
    """Columns that seem to come with a stay's coding, though training did not take them so.

    The model has not learnt to do without them, and a typical value would be wrong for every stay that is not coded.
    """
    may_be_blank = {*saved.spec.coding.features, *saved.profile.often_blank()}
    awaiting = extract.sample.table.filter(awaits_coding(extract.sample))
    for feature in saved.spec.inputs:
        if feature.table == "admissions" and feature.name not in may_be_blank and awaiting[feature.name].has_nulls():
            stays = extract.wider_sample
            if is_blank_until_coded(stays.table[feature.name], awaits_coding(stays)):
                text = (
                    f"The column {feature.name} is blank on the stays that are not coded yet, so it seems to come "
                    "with the coding. If so, list it under features.coded_later, and train the model again."
                )
                yield Change(_name(feature), text)


def _columns_that_have_gone(saved: SavedModel, extract: Extract, for_a_day: bool) -> Changes:
    """What comes with the coding is looked for only in the stays that are coded, or should be by now."""
    table, days_ago, is_coded = extract.sample.table, extract.days_ago, ~awaits_coding(extract.sample)
    expected = [each for each in saved.spec.inputs if not each.blank_means]
    late = [each for each in expected if each.name in saved.spec.coding.features]
    codes = [each for each in saved.spec.inputs if each.kind == "code" and for_a_day]
    yield from empty_columns(saved, table.filter(_latest(days_ago)), [each for each in expected if each not in late])
    yield from empty_columns(saved, table.filter(is_coded).filter(_latest(days_ago[is_coded])), late)
    yield from empty_columns(saved, table.filter(days_ago > LATE_CODING_DAYS), [*codes, *late])


def other_units(saved: SavedModel, rows: pl.DataFrame, shifted: Collection[str]) -> Changes:
    unused = {test.name for test in saved.spec.definitions.tests if test not in saved.tests_used}
    for name in numbers_with_a_unit(saved.spec):
        if name not in rows.columns or name in unused or (scale := _scale(saved, name)) is None:
            continue
        values = rows[name].drop_nulls().to_numpy()
        is_another_ward = name == "age" and set(shifted) - {name}  # A children's ward differs in more than age.
        if len(values) >= LEAST_VALUES and not is_another_ward and _is_in_another_unit(values, scale, not shifted):
            factor = f"about {np.median(values) / scale.median:.2g} times" if scale.median else "far from"
            text = f"The values of {name} are {factor} training's, so its unit seems to have changed."
            yield Change(_name(saved.spec[name]), text, "unit")


def _scale(saved: SavedModel, name: str) -> Scale | None:
    """Without a feed profile, the mean and spread give a wider range."""
    if saved.feed:
        return saved.feed.scales.get(name)
    if name not in saved.profile.numbers:
        return None
    i = saved.profile.numbers.index(name)
    mean, spread = saved.profile.centre[i], saved.profile.scale[i]
    return Scale(mean - 3 * spread, saved.profile.fill[i], mean + 3 * spread)


def _is_in_another_unit(values: Array, scale: Scale, same_mix: bool) -> bool:
    median = float(np.median(values))
    if 1 / OTHER_UNIT < median / (scale.median or np.nan) < OTHER_UNIT or scale.low == scale.high:
        return False
    if len(values) < LEAST_ROWS:  # So few could all be very ill, so they must be further out than illness goes.
        width = scale.high - scale.low
        return bool((values > scale.high + 2 * width).all() or (values < min(scale.low, scale.median / 5)).all())
    outside = max((values < scale.low).mean(), (values > scale.high).mean())
    return bool(outside >= (0.5 if same_mix else 0.9))


def empty_columns(saved: SavedModel, rows: pl.DataFrame, features: list[Feature]) -> Changes:
    """Those of these features that are blank in every row, unless they were mostly blank in training too."""
    typical, often_blank = saved.profile.typical(), saved.profile.often_blank()
    for feature in features:
        least_rows = 2 * LEAST_ROWS if feature.name in often_blank else LEAST_ROWS
        is_expected = typical.get(feature.name) is not None
        if is_expected and rows.height >= least_rows and not rows[feature.name].count():
            name = _name(feature)
            lacking = "weather" if name == "weather" else f"a value of {feature.name}"
            yield Change(name, f"None of the latest discharges has {lacking}, which the model uses.")


def _tests_that_have_gone(saved: SavedModel, extract: Extract, same_mix: bool) -> Changes:
    """Tests that the latest stays lack. Their rows may have stopped, or have another code or an unknown unit."""
    in_training = dict(zip(saved.profile.names, saved.profile.centre, strict=True))
    latest = _latest(extract.days_ago)
    for test in saved.tests_used:
        of_the_stay = f"{test.name}_mean" if test.has_numbers else test.name
        share = 1 - in_training.get(f"{of_the_stay}={BLANK}", 0) if of_the_stay in saved.profile.sources else 0
        if not share or not (same_mix or share >= ON_EVERY_WARD):
            continue
        season = saved.feed.season_in(extract, stream_of_test(test)) if saved.feed else ALL_YEAR
        results = extract.sample.table[of_the_stay].filter(latest & extract.in_season(season))
        if is_nearly_none(results.count(), share * results.len()):
            text = (
                f"Hardly any of the latest stays has a result of {test.label} that the model can read, where "
                f"{share:.0%} had in training. Its rows may have stopped, or its code or unit changed."
            )
            yield Change(stream_of_test(test), text)


def _results_that_are_lost(profile: FeedProfile, extract: Extract, same_mix: bool) -> Changes:
    """Tests of which many numbers can no longer be used, as when one site's unit has changed."""
    for test, spans in extract.lost_results().items():
        usual = profile.lost_results[test.name]
        # Among other patients the share may rise by itself, as when training's lost results were all one ward's.
        least_rise = MORE_LOST if same_mix else min(MORE_LOST + 2 * usual, (1 - usual) / 2)
        for is_lost in spans:
            if is_lost.sum() >= SMALLEST_GROUP and is_more_common(is_lost, usual, by=least_rise):
                text = (
                    f"Of the latest results of {test.label}, {is_lost.mean():.0%} are impossible, or in a unit or a "
                    f"specimen that is not known, against {usual:.0%} in training. Its unit may have changed for some."
                )
                yield Change(stream_of_test(test), text, "unit")
                break


def _stale_weather(saved: SavedModel, extract: Extract) -> Changes:
    weather = extract.records.weather
    if "weather" in saved.needs and weather is not None and weather.height and len(extract.sample) >= LEAST_ROWS:
        days = (extract.today - weather["date"].sort()[-1]).days
        if days > STALE_WEATHER_DAYS:
            yield Change("weather", f"The weather stops {days:,} days before the stays do.")


def new_categories(saved: SavedModel, rows: pl.DataFrame) -> Changes:
    profile = saved.profile
    for name in (name for name in profile.levels if name in rows.columns):
        filled = rows[name].drop_nulls()
        if saved.spec[name].block in ("weather", "measurements") or filled.len() < LEAST_ROWS:
            continue
        if profile.share_known(name) >= 0.9 and profile.unseen(filled).mean() >= 0.9:
            text = f"The latest discharges have values of {name} that training had not, so they may have been renamed."
            yield Change(_name(saved.spec[name]), text)


def _name(feature: Feature) -> str:
    """The name by which `feed.accept` accepts a change in this feature."""
    if feature.block == "weather":
        return "weather"
    if feature.block == "measurements":
        return f"measurements.{feature.name}"
    return f"{feature.table}.{feature.sources[-1]}" if feature.table else f"admissions.{feature.name}"
