"""Every compiled loop over a timeline.

Numba caches a function by its own file alone. So these stay together with `visible`, and take every constant as an
argument: a change anywhere else would leave users running old code.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray


class Windows(NamedTuple):
    """All entries, sorted by patient, day and code, and each row's window on them. Days count from 1970.

    Row r may see the entries from `start[r]` up to `stop[r]`, where `visible` allows.
    """

    # For each entry. `value` and `minute` are empty for coded events. Among results, a word's value is NaN.
    code: Array
    day: Array
    known: Array
    value: Array
    minute: Array
    # For each code
    is_diagnosis: Array
    comes_with_coding: Array
    token: Array
    # For each row. Its patient's entries go on to `end`. Windows are measured back from `admit` and `discharge`.
    start: Array
    stop: Array
    end: Array
    admit: Array
    discharge: Array
    # Nothing dated or known after the day `as_of` is seen. Nor is a code that `comes_with_coding`, if it is dated from
    # `uncoded_from` to `uncoded_until`; nor the `hidden_token`, if it was known from `hidden_from` to `hidden_until`.
    as_of: Array
    uncoded_from: Array
    uncoded_until: Array
    hidden_token: Array
    hidden_from: Array
    hidden_until: Array


@numba.njit(cache=True)
def visible(w: Windows, row: int, i: int) -> bool:
    """Whether a row may see entry i.

    It uses `&` and `|`. With `and` or `or`, which branch, Numba would count references to every array at each call.
    """
    uncoded = (w.day[i] >= w.uncoded_from[row]) & (w.day[i] <= w.uncoded_until[row]) & w.comes_with_coding[w.code[i]]
    in_hidden_days = (w.known[i] >= w.hidden_from[row]) & (w.known[i] <= w.hidden_until[row])
    hidden = in_hidden_days & (w.token[w.code[i]] == w.hidden_token[row])
    return (w.known[i] <= w.as_of[row]) & ~uncoded & ~hidden


@numba.njit(cache=True, nogil=True)
def stops(day: Array, start: Array, end: Array, as_of: Array) -> Array:
    """Returns where each row's entries that are dated by its day `as_of` end."""
    stop = np.empty_like(start)
    for row in range(len(start)):
        stop[row] = start[row] + np.searchsorted(day[start[row] : end[row]], as_of[row], side="right")
    return stop


@numba.njit(cache=True, nogil=True)
def entries(w: Windows, row: int) -> Array:
    """Returns the positions of the entries that one row may see."""
    return np.array([i for i in range(w.start[row], w.stop[row]) if visible(w, row, i)], np.int64)


@numba.njit(cache=True, nogil=True)
def totals(w: Windows, group_of: Array, groups: int) -> tuple[Array, Array]:
    """For each group of codes, counts its entries over all rows, and the rows that have any."""
    count, rows, last_row = np.zeros(groups, np.int64), np.zeros(groups, np.int64), np.full(groups, -1)
    for row in range(len(w.start)):
        for i in range(w.start[row], w.stop[row]):
            if visible(w, row, i):
                group = group_of[w.code[i]]
                count[group] += 1
                rows[group] += last_row[group] != row
                last_row[group] = row
    return count, rows


@numba.njit(cache=True, nogil=True)
def counts_by_age(w: Windows, group_of: Array, groups: int, edges: Array) -> Array:
    """Counts each row's entries by group and by days before the discharge: up to each of `edges`, then beyond.

    A code whose group is negative is not counted.
    """
    counts = np.zeros((len(w.start), groups, len(edges) + 1), np.int32)
    for row in range(len(w.start)):
        for i in range(w.start[row], w.stop[row]):
            if group_of[w.code[i]] >= 0 and visible(w, row, i):
                counts[row, group_of[w.code[i]], np.searchsorted(edges, w.discharge[row] - w.day[i])] += 1
    return counts


@numba.njit(cache=True, nogil=True)
def seen_in_stay(w: Windows, wanted: Array) -> Array:
    """Returns whether each row has one of the `wanted` codes dated in its own stay."""
    seen = np.zeros(len(w.start), np.bool_)
    for row in range(len(w.start)):
        i = w.stop[row] - 1
        while i >= w.start[row] and w.day[i] >= w.admit[row] and not seen[row]:
            seen[row] = w.day[i] <= w.discharge[row] and wanted[w.code[i]] and visible(w, row, i)
            i -= 1
    return seen


@numba.njit(cache=True, nogil=True)
def last_known_in_stay(w: Windows) -> Array:
    """Returns the day on which the last entry of each row's stay became known, or else the day of its discharge.

    It looks past `as_of`, so it may say which days to train on, and must never be a feature.
    """
    last = w.discharge.copy()
    for row in range(len(w.start)):
        i = w.stop[row] - 1
        while i >= w.start[row] and w.day[i] >= w.admit[row]:
            last[row] = max(last[row], w.known[i])
            i -= 1
    return last


@numba.njit(cache=True, nogil=True)
def sets_seen(w: Windows, set_of: Array, days: int) -> Array:
    """Returns the union of the codes' sets, which are bits, from so many `days` before each row's discharge on."""
    seen = np.zeros(len(w.start), np.int64)
    for row in range(len(w.start)):
        i = w.stop[row] - 1
        while i >= w.start[row] and w.day[i] >= w.discharge[row] - days:
            seen[row] |= set_of[w.code[i]] * visible(w, row, i)
            i -= 1
    return seen


@numba.njit(cache=True, nogil=True)
def visits_before(w: Windows, code: int, days: int) -> tuple[Array, Array]:
    """Counts one code in the `days` up to each row's admission, and says whether it was on that day or its eve."""
    count, led_to_admission = np.zeros((2, len(w.start)), np.int64)
    for row in range(len(w.start)):
        i = w.stop[row] - 1
        while i >= w.start[row] and w.day[i] >= w.admit[row] - days:
            if w.code[i] == code and w.day[i] <= w.admit[row] and visible(w, row, i):
                count[row] += 1
                led_to_admission[row] |= w.day[i] >= w.admit[row] - 1
            i -= 1
    return count, led_to_admission


@numba.njit(cache=True, nogil=True)
def documents(w: Windows, number_of: Array, first_gap: int, gap_days: Array, length: int) -> tuple[Array, Array]:
    """Returns each row's last `length` tokens, with one for each gap in time, and each token's age in days.

    They are written from the end backwards, so that a long history costs only as much as is kept.
    """
    tokens, ages = np.zeros((len(w.start), length), np.int32), np.zeros((len(w.start), length), np.uint16)
    for row in range(len(w.start)):
        free = length  # So many positions on the left are still unwritten.
        later_day = 0
        for i in range(w.stop[row] - 1, w.start[row] - 1, -1):
            if not visible(w, row, i):
                continue
            was_free = free
            token, gap = number_of[w.code[i]], later_day - w.day[i]
            if free < length and gap > gap_days[0]:
                free -= 1
                tokens[row, free] = first_gap + np.searchsorted(gap_days, gap) - 1
            if free and (free == length or tokens[row, free] != token):  # A run of one token becomes one.
                free -= 1
                tokens[row, free] = token
            ages[row, free:was_free] = w.discharge[row] - w.day[i]
            if not free:
                break
            later_day = w.day[i]
    return tokens, ages


@numba.njit(cache=True, nogil=True)
def tally(
    w: Windows,
    token_of: Array,
    tokens: int,
    system_of: Array,
    systems: int,
    burst_days: Array,
    recent_days: int,
    overdue: tuple[float, float],
) -> tuple[Array, Array]:
    """Returns the counts that `CodeCounts` describes, shaped (rows, tokens, 3) and (rows, systems, bursts + 2)."""
    days_since, lately, ever = 0, 1, 2
    in_stay, overdue_codes = -2, -1
    overdue_gaps, overdue_limit_days = overdue
    by_token = np.full((len(w.start), tokens, 3), np.nan, np.float32)
    by_system = np.zeros((len(w.start), systems, len(burst_days) + 2), np.float32)
    first_seen_ago, system_of_token = np.zeros(tokens), np.zeros(tokens, np.int32)
    for row in range(len(w.start)):
        counts = by_token[row]
        for i in range(w.start[row], w.stop[row]):
            token, system, ago = token_of[w.code[i]], system_of[w.code[i]], w.discharge[row] - w.day[i]
            if system < 0 or not visible(w, row, i):
                continue
            before_admission = w.admit[row] - w.day[i]
            by_system[row, system, in_stay] += before_admission <= 0
            for window, days in enumerate(burst_days):
                by_system[row, system, window] += 0 < before_admission <= days
            if token >= 0 and counts[token, days_since] != ago:  # A token counts once a day.
                if np.isnan(counts[token, days_since]):
                    counts[token, lately], counts[token, ever] = 0, 0
                    first_seen_ago[token], system_of_token[token] = ago, system
                counts[token, days_since] = ago
                counts[token, lately] += ago <= recent_days
                counts[token, ever] += 1
        for token in range(tokens):
            last, times = counts[token, days_since], counts[token, ever]
            if times >= 4:
                overdue_after = overdue_gaps * (first_seen_ago[token] - last) / (times - 1)
                if overdue_after < last <= overdue_limit_days:
                    by_system[row, system_of_token[token], overdue_codes] += 1
    return by_token, by_system


@numba.njit(cache=True, nogil=True)
def summaries(
    w: Windows, test_of: Array, withdraws: Array, tests: int, windows: tuple[int, int, int]
) -> tuple[Array, Array]:
    """Returns the fields of `results.Summaries`: its numbers, shaped (10, rows, tests), and its codes.

    The first of `windows` is how many days before the discharge the latest result may be. The other two are the days
    before the admission between which the last 50 numbers give the earlier level, as their median.

    Entries are read from the newest back. One whose code `withdraws` is no result, and hides the entry before it.
    """
    latest, days_ago, mean, lowest, highest = 0, 1, 2, 3, 4
    trend, earlier, numbers, results, result_days_ago = 5, 6, 7, 8, 9
    latest_days, earlier_until, earlier_from = windows
    fields = np.full((10, len(w.start), tests), np.nan, np.float32)
    fields[numbers], fields[results] = 0, 0
    codes = np.full((len(w.start), tests), -1, np.int32)
    sums, earlier_values = np.zeros((tests, 4)), np.zeros((tests, 50))
    earlier_count, latest_count, latest_minute = np.zeros((3, tests), np.int64)
    for row in range(len(w.start)):
        sums[:], earlier_count[:], latest_count[:] = 0, 0, 0
        withdrawn_entry = -1
        for i in range(w.stop[row] - 1, w.start[row] - 1, -1):
            ago, before_admission = w.discharge[row] - w.day[i], w.admit[row] - w.day[i]
            if before_admission > earlier_from:
                break
            if i == withdrawn_entry or not visible(w, row, i):
                continue
            if withdraws[w.code[i]]:
                withdrawn_entry = i - 1
                continue
            test, value = test_of[w.code[i]], np.float64(w.value[i])
            summary = fields[:, row, test]
            summary[results] += before_admission <= 0
            if codes[row, test] < 0 and ago <= latest_days:
                codes[row, test], summary[result_days_ago] = w.code[i], ago
            if np.isnan(value):
                continue
            # The latest number is the running mean of those that share the latest time.
            if not latest_count[test] and ago <= latest_days:
                summary[latest], summary[days_ago], latest_minute[test] = 0, ago, w.minute[i]
            if ago == summary[days_ago] and w.minute[i] == latest_minute[test]:
                latest_count[test] += 1
                summary[latest] += (value - summary[latest]) / latest_count[test]
            if before_admission <= 0:
                summary[numbers] += 1
                summary[lowest], summary[highest] = np.fmin(summary[lowest], value), np.fmax(summary[highest], value)
                for k, term in enumerate((float(ago), float(ago) ** 2, value, ago * value)):  # For least squares
                    sums[test, k] += term
            elif before_admission > earlier_until and earlier_count[test] < earlier_values.shape[1]:
                earlier_values[test, earlier_count[test]] = value
                earlier_count[test] += 1
        for test in range(tests):
            summary = fields[:, row, test]
            days, squares, total, products = sums[test]
            count = np.float64(summary[numbers])
            if count:
                summary[mean] = total / count
            if count * squares > days**2:
                summary[trend] = (days * total - count * products) / (count * squares - days**2)
            if earlier_count[test]:
                summary[earlier] = np.median(earlier_values[test, : earlier_count[test]])
    return fields, codes


@numba.njit(cache=True, nogil=True)
def fading_counts(w: Windows, columns_of: Array, columns: int, weight_by_age: Array) -> Array:
    """Sums each row's entries, weighted by their days before the discharge. The shape is (rows, columns, weights).

    `columns_of` has several columns for each code, such as its token's and its parent's. A negative one is skipped.
    """
    sums = np.zeros((len(w.start), columns, weight_by_age.shape[1]), np.float32)
    for row in range(len(w.start)):
        for i in range(w.start[row], w.stop[row]):
            age = w.discharge[row] - w.day[i]
            if age >= len(weight_by_age) or not visible(w, row, i):
                continue
            for level in range(columns_of.shape[1]):
                column = columns_of[w.code[i], level]
                for weight in range(weight_by_age.shape[1] if column >= 0 else 0):
                    sums[row, column, weight] += weight_by_age[age, weight]
    return sums


@numba.njit(cache=True, nogil=True)
def sums_by_order(days_since: Array, within_days: int, values: Array) -> Array:
    """Sums each of `values` over the rows in which one recent token came before another.

    The shape is (values, earlier token, later token).
    """
    sums = np.zeros((len(values), days_since.shape[1], days_since.shape[1]))
    for row, ago in enumerate(days_since):
        recent = np.flatnonzero(ago <= within_days)
        for first in recent:
            for second in recent:
                for value in range(len(values) if ago[first] > ago[second] else 0):
                    sums[value, first, second] += values[value, row]
    return sums
