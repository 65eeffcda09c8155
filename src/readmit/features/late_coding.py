"""Late coding. A stay is coded days after it ends: its codes are there in training, and absent on the first morning.

Training decides, without using any outcome, what comes with the coding and what shows that it has come (`with_coding`).
`awaits_coding` then finds the stays that lack it, and `uncoded` shows any stay as it was before.
"""

import math
import re
from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from readmit.codes import procedures
from readmit.codes.charlson import ICD
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.core.errors import InputError
from readmit.core.records import Records
from readmit.core.schema import Schema
from readmit.core.settings import FeatureSettings
from readmit.features.blocks import hospital_score
from readmit.features.blocks.lace import SUMS, with_sums_updated
from readmit.features.fitting import features_named
from readmit.features.inputs import Inputs
from readmit.features.spec import ANY_DIAGNOSIS, Coding, Feature, FeatureSpec
from readmit.features.timeline import NEVER

NEARLY_ALL = 0.8
"""The share of stays that must have the sign of coding. Where fewer have it, a blank means "none", not "not yet"."""
AS_OFTEN = 0.75
"""A system is prompt if uncoded stays have its procedures at least this often, relative to coded stays."""
LEAST_BLANKS = 3
SELDOM = 0.05
"""A column that comes with the coding is blank in coded stays at most this often, relative to uncoded stays."""
SIGNIFICANCE = 1e-5

# These are matched with a header's words, in lower case and with a space between them.
DRG = r"((ms|apr?|ar|ir|g) ?)?(drg|hrg)s?|(diagnosis|diagnostic) related groups?|healthcare resource groups?"
FROM_THE_DRG = (
    r"(ms|apr?|ar|ir|g)?(drg|hrg)\w*|apr|mdc|soi|pccl|cmi|cmg|ghm|mcc|gmlos|case ?mix|(cost|relative) weight"
    r"|severity of illness|illness severity|risk of mortality"
)
CODES = r"diagnos[ei]s|diag|dx|dgns|icd|procedures?|procs?|px|prcdr|operations?|opcs|cpt|hcpcs|pcs"
FROM_THE_CODES = r"comorbidit(y|ies)|charlson|elixhauser|ccsr?"
KNOWN_SOONER = r"admit|admitting|admission|referral|triage|working|prior|previous|prev|past|history|hx|planned"


def with_coding(inputs: Inputs, records: Records, settings: FeatureSettings) -> Inputs:
    """Returns the inputs with `spec.coding` fitted to these stays."""
    own = [feature for feature in inputs.spec.in_block("own") if feature.name in inputs.table]
    listed = _listed_in_settings(inputs, records, settings)
    by_name = [feature.name for feature in own if feature in listed or _looks_coded(feature)]
    sign = _sign_of_coding(inputs, by_name)
    if sign is None:
        return inputs

    never_coded = _lacks(sign, _with_hindsight(inputs))
    by_blanks = [
        feature.name
        for feature in own
        if feature.table == "admissions" and is_blank_until_coded(inputs.table[feature.name], never_coded)
    ]
    features = tuple(name for name in inputs.table.columns if name in ("diagnosis", *by_name, *by_blanks))
    coding = Coding(sign, features, _late_systems(inputs, records), _prompt_systems(inputs, sign))
    return replace(inputs, spec=replace(inputs.spec, coding=coding))


def further_columns(spec: FeatureSpec, schema: Schema) -> list[str]:
    """Returns the headers of the user's columns that come with the coding, other than the codes and the DRG."""
    header_of = {column.name: column.header for column in schema.columns("admissions", "patients")}
    late = [feature for feature in spec.inputs if feature.table and feature.name in spec.coding.features]
    headers = [header_of[feature.sources[0]] for feature in late]
    return [header for header in headers if not re.fullmatch(f"({DRG}|{CODES})( codes?| cd)?", _words(header))]


def is_blank_until_coded(column: pl.Series, awaits: Array) -> bool:
    """Whether a column's blanks go with the stays that await their coding, beyond what chance could do."""
    blank = column.is_null().to_numpy()
    both = int((blank & awaits).sum())
    if both < LEAST_BLANKS or awaits.all():
        return False
    blank_if_coded, blank_if_not = blank[~awaits].mean(), blank[awaits].mean()
    go_together = blank_if_not == 1 or blank_if_coded <= SELDOM * blank_if_not
    # This bounds the p-value of Fisher's exact test from above.
    log_p = _log_choose(awaits.sum(), both) + _log_choose(blank.sum(), both) - _log_choose(len(blank), both)
    return bool(go_together and log_p < math.log(SIGNIFICANCE))


def _log_choose(among: int, chosen: int) -> float:
    return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)


def _listed_in_settings(inputs: Inputs, records: Records, settings: FeatureSettings) -> list[Feature]:
    features = features_named(settings.coded_later, inputs.spec, records.schema)
    for feature in features:
        if feature.block != "own" and feature.name not in ("diagnosis", *SUMS):
            raise InputError(
                f"features.coded_later names '{feature.name}', which is not one of your own columns. Take it off "
                "that list. If it is not known at the discharge, list it under features.ignore."
            )
    return features


def _looks_coded(feature: Feature) -> bool:
    """Whether a column's header speaks of the coding. A column of the patients table belongs to no one stay."""
    if feature.table != "admissions":
        return False
    words = _words(feature.name)
    if _has(f"{DRG}|{FROM_THE_DRG}", words):
        return True
    return not _has(KNOWN_SOONER, words) and _has(f"{CODES}|{FROM_THE_CODES}", words)


def _words(header: str) -> str:
    """Splits a header into words: APR_DRGWeight2 becomes "apr drg weight"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", header)).lower()


def _has(pattern: str, words: str) -> bool:
    return bool(re.search(rf"\b({pattern})\b", words))


def _sign_of_coding(inputs: Inputs, own_columns: list[str]) -> str | None:
    """Returns the first candidate that nearly all stays come to have. Of the user's columns, the fullest goes first.

    It is enough if the older half of the stays have it, since the latest weeks of an extract are still uncoded.
    """
    usable = {ANY_DIAGNOSIS, *(feature.name for feature in inputs.spec.inputs)}
    fullest_first = sorted(own_columns, key=lambda name: inputs.table[name].null_count())
    in_the_end = _with_hindsight(inputs)
    discharge = inputs.coded.windows.discharge
    is_older = discharge <= np.median(discharge)
    for sign in ("diagnosis", ANY_DIAGNOSIS, *fullest_first):
        has_it = ~_lacks(sign, in_the_end)
        if sign in usable and max(has_it.mean(), has_it[is_older].mean()) >= NEARLY_ALL:
            return sign
    return None


def _late_systems(inputs: Inputs, records: Records) -> tuple[str, ...]:
    """Returns the code systems of diagnoses, of procedures and billed services, and of DRGs."""
    in_use = {name.partition(":")[0] for name in inputs.coded.names}
    found = {system for system in in_use if procedures.may_hold_procedures(system) or _has(DRG, _words(system))}
    found |= {*ICD, "diagnosis", *records.admissions["diagnosis_system"].drop_nulls().unique()}
    return tuple(sorted(found))


def _prompt_systems(inputs: Inputs, sign: str) -> tuple[str, ...]:
    """Returns the systems of procedures that stays have about as often before their coding as in the end."""
    timeline = inputs.coded
    finished = _with_hindsight(inputs).coded
    awaits = _lacks(sign, inputs)
    prompt = []
    for system in sorted({name.partition(":")[0] for name in timeline.names}):
        in_system = timeline.in_systems([system])
        has_procedures = not timeline.procedures.isdisjoint(compress(timeline.names, in_system))
        if not (has_procedures or procedures.may_hold_procedures(system)):
            continue
        already, in_the_end = timeline.seen_in_stay(in_system), finished.seen_in_stay(in_system)
        are_enough = privacy.is_group(inputs.patient[awaits & already])
        if are_enough and already[awaits].mean() >= AS_OFTEN * in_the_end.mean():
            prompt.append(system)
    return tuple(prompt)


def _with_hindsight(inputs: Inputs) -> Inputs:
    """Returns the inputs with the codes that became known only after the discharge."""
    return replace(inputs, timeline=inputs.coded.as_of(np.full(len(inputs), NEVER)))


def _lacks(sign: str, inputs: Inputs) -> Array:
    """Returns which rows would await their coding, if this were its sign."""
    return awaits_coding(replace(inputs, spec=replace(inputs.spec, coding=Coding(sign))))


def coded_late(inputs: Inputs) -> bool:
    """Whether a stay that is not coded yet can be told from one that has nothing to code."""
    return inputs.timeline is not None and inputs.spec.coding.sign in (ANY_DIAGNOSIS, *inputs.table.columns)


def awaits_coding(inputs: Inputs) -> Array:
    """Returns whether each row lacks the sign of having been coded, as of that row's day."""
    sign = inputs.spec.coding.sign
    if sign is None or not coded_late(inputs):
        return np.zeros(len(inputs), bool)
    if sign == ANY_DIAGNOSIS:  # Asking what one code adds to a risk does not undo the coding.
        return ~inputs.coded.with_every_token().stay_is_coded()
    return inputs.table[sign].is_null().to_numpy()


def uncoded(inputs: Inputs, rows: Array | None = None) -> Inputs:
    """Returns the inputs as they were before their stays were coded: for the rows of this mask, or for all."""
    rows = np.ones(len(inputs), bool) if rows is None else rows
    if not coded_late(inputs) or not rows.any():
        return inputs
    coding = inputs.spec.coding
    columns = [name for name in coding.features if name in inputs.table]
    table = inputs.table.with_columns(pl.when(pl.Series(~rows)).then(name).alias(name) for name in columns)
    withheld = replace(inputs, table=table, timeline=inputs.coded.uncoded(rows, coding))
    return replace(withheld, table=_with_scores_updated(inputs.at_discharge(), withheld.at_discharge()))


def without_partial_coding(inputs: Inputs) -> Inputs:
    """Takes from each stay that awaits its coding what has come of it so far, so that all such stays look alike."""
    return uncoded(inputs, awaits_coding(inputs))


def _with_scores_updated(before: Inputs, after: Inputs) -> pl.DataFrame:
    """Returns the table of `after`, with Charlson, LACE and HOSPITAL short of the points that were withheld."""
    table = with_sums_updated(before, after).table
    if hospital_score.NAME not in table:
        return table
    lost = hospital_score.points_for_codes(before.coded) - hospital_score.points_for_codes(after.coded)
    return table.with_columns(pl.col(hospital_score.NAME) - pl.Series(lost))
