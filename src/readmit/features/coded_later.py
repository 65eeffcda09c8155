"""Deciding, at training, what comes with a stay's coding, and what shows that it has come. No outcome is used."""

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
from readmit.features.blocks.lace import SUMS
from readmit.features.fitting import features_named
from readmit.features.inputs import Inputs
from readmit.features.late_coding import awaits_coding
from readmit.features.spec import ANY_DIAGNOSIS, Coding, Feature, FeatureSpec
from readmit.features.timeline import NEVER

NEARLY_ALL = 0.8
"""Where fewer stays have a thing, to lack it means "none", as with a short list of diagnoses."""

AS_OFTEN = 0.75
LEAST_BLANKS, SELDOM, CHANCE = 3, 0.05, 1e-5

# These are matched with a header's words, in lower case and with a space between them.
GROUP = r"((ms|apr?|ar|ir|g) ?)?(drg|hrg)s?|(diagnosis|diagnostic) related groups?|healthcare resource groups?"
OF_THE_GROUP = (
    r"(ms|apr?|ar|ir|g)?(drg|hrg)\w*|apr|mdc|soi|pccl|cmi|cmg|ghm|mcc|gmlos|case ?mix|(cost|relative) weight"
    r"|severity of illness|illness severity|risk of mortality"
)
CODES = r"diagnos[ei]s|diag|dx|dgns|icd|procedures?|procs?|px|prcdr|operations?|opcs|cpt|hcpcs|pcs"
OF_THE_CODES = r"comorbidit(y|ies)|charlson|elixhauser|ccsr?"
KNOWN_SOONER = r"admit|admitting|admission|referral|triage|working|prior|previous|prev|past|history|hx|planned"


def with_coding(inputs: Inputs, records: Records, settings: FeatureSettings) -> Inputs:
    """With `spec.coding` fitted to these stays."""
    own = [feature for feature in inputs.spec.in_block("own") if feature.name in inputs.table]
    listed = _listed(inputs, records, settings)
    later = [each.name for each in own if each in listed or _looks_coded(each)]
    sign = _sign(inputs, later)
    if sign is None:
        return inputs
    awaits = awaits_coding(_with(_in_the_end(inputs), Coding(sign)))
    of_the_stay = (each for each in own if each.table == "admissions")
    proven = [each.name for each in of_the_stay if is_blank_until_coded(inputs.table[each.name], awaits)]
    features = tuple(name for name in inputs.table.columns if name in ("diagnosis", *later, *proven))
    return _with(inputs, Coding(sign, features, _systems(inputs, records), _prompt_systems(inputs, sign)))


def further_columns(spec: FeatureSpec, schema: Schema) -> list[str]:
    """The headers of the user's columns that come with the coding, beside the codes and the DRG themselves."""
    headers = {column.name: column.header for column in schema.columns("admissions", "patients")}
    covered = (headers[each.sources[0]] for each in spec.inputs if each.table and each.name in spec.coding.features)
    return [header for header in covered if not re.fullmatch(f"({GROUP}|{CODES})( codes?| cd)?", _words(header))]


def is_blank_until_coded(column: pl.Series, awaits: Array) -> bool:
    """Whether its blanks go with the stays that await their coding, beyond what chance could do."""
    blank = column.is_null().to_numpy()
    together = int((blank & awaits).sum())
    if together < LEAST_BLANKS or awaits.all():
        return False
    if_coded, if_not = blank[~awaits].mean(), blank[awaits].mean()
    goes_with_them = if_not == 1 or if_coded <= SELDOM * if_not
    # This bounds the p-value of Fisher's exact test from above.
    log_chance = _log_ways(awaits.sum(), together) + _log_ways(blank.sum(), together) - _log_ways(len(blank), together)
    return bool(goes_with_them and log_chance < math.log(CHANCE))


def _log_ways(among: int, chosen: int) -> float:
    return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)


def _listed(inputs: Inputs, records: Records, settings: FeatureSettings) -> list[Feature]:
    features = features_named(settings.coded_later, inputs.spec, records.schema)
    for feature in features:
        if feature.block != "own" and feature.name not in ("diagnosis", *SUMS):
            raise InputError(
                f"features.coded_later names '{feature.name}', which is not one of your own columns. Take it off "
                "that list. If it is not known at the discharge, list it under features.ignore."
            )
    return features


def _looks_coded(feature: Feature) -> bool:
    """By its header. What the patients table says belongs to no one stay."""
    if feature.table != "admissions":
        return False
    words = _words(feature.name)
    if _has(f"{GROUP}|{OF_THE_GROUP}", words):
        return True
    return not _has(KNOWN_SOONER, words) and _has(f"{CODES}|{OF_THE_CODES}", words)


def _words(header: str) -> str:
    """As "apr drg weight" for APR_DRGWeight2."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", header)).lower()


def _has(pattern: str, words: str) -> bool:
    return bool(re.search(rf"\b({pattern})\b", words))


def _sign(inputs: Inputs, later: list[str]) -> str | None:
    """The first that nearly all stays come to have. Among the user's columns, the fullest goes first.

    It is enough if the older half do, since the latest weeks of an extract are still uncoded.
    """
    usable = {ANY_DIAGNOSIS, *(feature.name for feature in inputs.spec.inputs)}
    fullest_first = sorted(later, key=lambda name: inputs.table[name].null_count())
    in_the_end, discharge = _in_the_end(inputs), inputs.coded.windows.discharge
    is_older = discharge <= np.median(discharge)
    for sign in ("diagnosis", ANY_DIAGNOSIS, *fullest_first):
        has_it = ~awaits_coding(_with(in_the_end, Coding(sign)))
        if sign in usable and max(has_it.mean(), has_it[is_older].mean()) >= NEARLY_ALL:
            return sign
    return None


def _systems(inputs: Inputs, records: Records) -> tuple[str, ...]:
    """Those of diagnoses, of procedures and billed services, and of DRGs."""
    in_use = {name.partition(":")[0] for name in inputs.coded.names}
    found = {system for system in in_use if procedures.may_hold_procedures(system) or _has(GROUP, _words(system))}
    found |= {*ICD, "diagnosis", *records.admissions["diagnosis_system"].drop_nulls().unique()}
    return tuple(sorted(found))


def _prompt_systems(inputs: Inputs, sign: str) -> tuple[str, ...]:
    """The systems of procedures that stays have about as often before their coding as in the end."""
    timeline, finished = inputs.coded, _in_the_end(inputs).coded
    awaits, prompt = awaits_coding(_with(inputs, Coding(sign))), []
    for system in sorted({name.partition(":")[0] for name in timeline.names}):
        codes = timeline.in_systems([system])
        if procedures.may_hold_procedures(system) or not timeline.procedures.isdisjoint(
            compress(timeline.names, codes)
        ):
            already, in_the_end = timeline.seen_in_stay(codes), finished.seen_in_stay(codes)
            is_a_group = privacy.is_group(inputs.patient[awaits & already])
            if is_a_group and already[awaits].mean() >= AS_OFTEN * in_the_end.mean():
                prompt.append(system)
    return tuple(prompt)


def _in_the_end(inputs: Inputs) -> Inputs:
    """With the codes that became known only after the discharge."""
    return replace(inputs, timeline=inputs.coded.as_of(np.full(len(inputs), NEVER)))


def _with(inputs: Inputs, coding: Coding) -> Inputs:
    return replace(inputs, spec=replace(inputs.spec, coding=coding))
