"""Whether readmit makes of an export what it makes of the plain tables with the same facts."""

import re
from contextlib import chdir
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import polars as pl

import readmit
from exports.hospital import END, plain_tables
from exports.oracle import Oracle, Unanswerable
from exports.writing import write
from readmit import api
from readmit.core.errors import InputError

SETTINGS = {"cohort": {"end": END.isoformat()}}
INDEX = ["patient_id", "admit", "discharge"]
EXACT = ["time", "event", "disposition", "emergency", "planned", "diagnosis", "charlson", "ed_visits"]
OF_A_TEST = ["", "_mean", "_lowest", "_highest", "_trend"]
BETWEEN_UNITS = [88.4, 1 / 88.4, 10, 1 / 10]


class Outcome(StrEnum):
    RIGHT = "right with no answer"
    ANSWERED = "right after true answers"
    WRONG = "wrong"
    CRASHED = "crashed"
    STOPPED = "still stopped after true answers"
    UNANSWERABLE = "asked what has no true answer"


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    questions: list[str]
    cause: str = ""

    @property
    def is_right(self):
        return self.outcome in (Outcome.RIGHT, Outcome.ANSWERED)


def judge(export, folder):
    """Writes the export to an empty folder, answers `init` truly, and reads the records."""
    data, places = write(export, folder)
    oracle = Oracle(export, places)
    try:
        with chdir(folder):
            study, _ = api.init(data, ask=oracle)
            read = readmit.prepare(folder if data == folder else study, SETTINGS)
    except Unanswerable as error:
        return Verdict(Outcome.UNANSWERABLE, oracle.asked, str(error))
    except InputError as error:
        return Verdict(Outcome.STOPPED, oracle.asked, str(error))
    except (Exception, pl.exceptions.PanicException) as error:
        return Verdict(Outcome.CRASHED, oracle.asked, repr(error))
    if faults := differences(export, read):
        return Verdict(Outcome.WRONG, oracle.asked, "; ".join(faults))
    return Verdict(Outcome.ANSWERED if oracle.asked else Outcome.RIGHT, oracle.asked)


def differences(export, read):
    plain = readmit.prepare(plain_tables(export.facts), SETTINGS)
    got, true = read.table().sort(INDEX), plain.table().sort(INDEX)
    if not got.select(INDEX).equals(true.select(INDEX)):
        shared = len(set(got.select(INDEX).rows()) & set(true.select(INDEX).rows()))
        return [f"{got.height} indexes, of which {shared} are among the true {true.height}"]
    return [
        *_in_exact_columns(got, true),
        *_in_age(export, got, true),
        *_in_sex(export, got, true),
        *_in_site(got, true),
        *_in_tests(export, got, true),
        *_in_codes(export, _codes(read), _codes(plain)),
        *_identifiers(export, got),
    ]


def _in_exact_columns(got, true):
    for name in EXACT:
        if name not in got.columns:
            if name in true.columns and name != "planned":  # An export may say only which were emergencies.
                yield f"{name} is lost"
        elif name not in true.columns:
            yield f"{name} is made up"
        elif count := got[name].cast(str).ne_missing(true[name].cast(str)).sum():
            yield f"{name} differs in {count} rows"


def _in_age(export, got, true):
    """Where there is both an age and a date of birth, either will do."""
    has_both = "age" in export.facts["encounters"].columns and "birth_date" in export.facts["patients"].columns
    if "age" not in got.columns:
        yield "age is lost"
    elif not _are_close(got["age"], true["age"], atol=1.3 if has_both else 0.001, rtol=0):
        yield "age differs"


def _in_sex(export, got, true):
    """Another language's words may stay as they are, and codes may go unused, but nobody may change sex."""
    if "sex" not in got.columns:
        if not export.words["sex"]["F"].isdigit():
            yield "sex is lost"
    elif (
        not _group_alike(got["sex"], true["sex"]) or (got["sex"].is_in(["F", "M"]) & (got["sex"] != true["sex"])).any()
    ):
        yield "sex differs"


def _in_site(got, true):
    """It may be a feature under its own name."""
    if "site" in got.columns and not ("site" in true.columns and _group_alike(got["site"], true["site"])):
        yield "site is another column"


def _group_alike(one, other):
    return len(set(zip(one, other, strict=True))) == one.n_unique() == other.n_unique()


def _in_tests(export, got, true):
    """Tests are matched by their values. One that comes in two units may be kept in either."""
    factors = [1, *BETWEEN_UNITS] if export.has("two_units") else [1]
    unmatched = _tests(got)
    for test in _tests(true):
        if same := [each for each in unmatched if any(_is_same_test(got, each, true, test, by) for by in factors)]:
            unmatched.remove(same[0])
        else:
            yield f"{test} is lost or differs"
    if unmatched:
        yield f"no true test is like {', '.join(unmatched)}"


def _tests(table):
    return [name for name in table.columns if name.startswith("lab_") and f"{name}_days_ago" in table.columns]


def _is_same_test(got, name, true, test, factor):
    for ending, by in (dict.fromkeys(OF_A_TEST, factor) | {"_days_ago": 1, "_change": 1}).items():
        if test + ending not in true.columns:
            continue
        if name + ending not in got.columns or not _are_close(got[name + ending], true[test + ending] * by, 0.001 * by):
            return False
    return True


def _are_close(got, true, atol, rtol=0.001):
    got, true = (column.cast(float, strict=False).to_numpy() for column in (got, true))
    return np.allclose(got, true, rtol, atol, equal_nan=True)


def _codes(dataset):
    """Each patient's days and codes. Only of diagnoses and ED visits is the system's name of any account."""
    timeline, entries = dataset.X.timeline, set()
    windows, names = timeline.windows, [_kind_and_code(name) for name in timeline.names]
    for patient, start, end in set(zip(dataset.who["patient_id"], windows.start, windows.end, strict=True)):
        days, codes = windows.day[start:end].tolist(), windows.code[start:end].tolist()
        entries.update((patient, day, *names[code]) for day, code in zip(days, codes, strict=True))
    return {entry for entry in entries if entry[2]}


def _kind_and_code(name):
    system, _, code = name.partition(":")
    kinds = {"icd9": "ICD-9 diagnoses", "icd10": "diagnoses", "admission": None, "discharge": None}
    return "ED visits" if name == "visit:ED" else kinds.get(system, "other codes"), _plain(code)


def _in_codes(export, got, true):
    """Other events, such as visits to a clinic, may be added."""
    free = set(map(_plain, export.free_codes))
    lost = [kind for _, _, kind, _ in true - got]
    added = [kind for _, _, kind, code in got - true if kind != "other codes" and code not in free]
    for kinds, fault in ((lost, "lost"), (added, "made up")):
        for kind in sorted(set(kinds)):
            yield f"{kinds.count(kind)} {kind} are {fault}"


def _identifiers(export, got):
    features = {_plain(name.removesuffix("_recorded")) for name in got.drop(INDEX).columns}
    for column in export.columns():
        if column in export.identifiers and _plain(export.header(column)) in features:
            yield f"the identifier {export.header(column)} is a feature"


def _plain(text):
    return re.sub(r"[\W_]", "", text).casefold()
