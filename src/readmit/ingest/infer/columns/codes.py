"""Which columns hold medical codes, and of which system."""

import re
from functools import lru_cache
from typing import NamedTuple

from readmit.codes import membership, procedures, systems
from readmit.core import values
from readmit.core.errors import listed
from readmit.core.value_sets import PROCEDURES
from readmit.ingest.converters.wide_codes import KINDS
from readmit.ingest.infer.drafts import Draft
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, Evidence, Fit, quoted
from readmit.ingest.infer.headers import (
    ADMIT,
    ANOTHER_TIME_OR_PERSON,
    PRINCIPAL,
    SECONDARY,
    NameMatch,
    has_any,
    mentions,
    name_match,
    says,
)
from readmit.ingest.infer.profiles import Profile

BEYOND_CHANCE, UNLIKELY = 1e-4, 0.05
FEW_CODES = 10
PLAINLY_DIAGNOSES = re.compile(r"(?i)dx|diag|dgns|icd")
A_CODE = re.compile(r"""(?=\S*\d)[\w.*+†!:-]{3,12}([ ;|,'"].*)?""")


class FoundCodes(NamedTuple):
    """A table's columns of each kind of code, in their order. The `doubtful` ones are asked about."""

    diagnoses: list[Profile]
    procedures: list[Profile]
    doubtful: list[Profile]


def code_columns(columns: list[Profile]) -> FoundCodes:
    """Find the columns of codes across a table's rows. A family is the columns whose names differ only in a number."""
    found = FoundCodes([], [], [])
    families: dict[str, list[Profile]] = {}
    for column in columns:
        if _could_be_codes(column) or not column.filled:
            families.setdefault(_family_of(column), []).append(column)
    for family in families.values():
        family.sort(key=number_in)
        is_in_a_family = sum(as_diagnoses(column).fit >= Fit.SUGGEST for column in family) >= 3
        kinds = [_kind_of(column, is_in_a_family) for column in family]
        earlier = None
        for column, kind in zip(family, kinds, strict=True):
            # The later columns of a family have too few codes to prove anything.
            if kind in KINDS:
                earlier = kind
            elif earlier and (not column.filled or _is_among(column, earlier)):
                kind = earlier
            if kind:
                getattr(found, kind).append(column)
    found.diagnoses.sort(key=_principal_first)
    return found


def record_codes(draft: Draft, found: FoundCodes) -> None:
    """Add a reading for each column of codes, and ask about the doubtful ones."""
    for kind in KINDS:
        for column in getattr(found, kind):
            reason = _judged(column, kind).reason
            if mentions(column.header, kind):
                reason = f"Its name says so, and {reason or 'its values fit'}"
            draft.add_reading(column, kind, reason)
    if doubtful := [column.header for column in found.doubtful]:
        text = f"do these columns hold diagnoses or procedures that are known at the discharge: {listed(doubtful)}?"
        examples = tuple(column.example() for column in found.doubtful)
        diagnoses, of_procedures = ([column.header for column in getattr(found, kind)] for kind in KINDS)
        offers = (
            f"diagnoses = {quoted(diagnoses)}",
            f"diagnoses = {quoted([*diagnoses, *doubtful])}",
            f"procedures = {quoted([*of_procedures, *doubtful])}",
        )
        draft.ask("codes", text, (*KINDS, "other"), values=tuple(doubtful), examples=examples, offers=offers)


def proved_diagnoses(columns: list[Profile]) -> list[Profile]:
    """Return the columns of diagnoses in one table.

    Nobody is asked there, so a doubtful one stays a category or a number.
    """
    possible = [each for each in columns if as_diagnoses(each).fit and not mentions(each.header, "procedures")]
    families = {_family_of(each) for each in possible if _is_proved(each)}
    return [each for each in possible if _family_of(each) in families]


def system_of(column: Profile, table_name: str = "", are_procedures: bool = False) -> str | None:
    """Return the system of a column of codes, as far as its values and any name for it agree."""
    named = systems.system_named_in(column.header) or systems.system_named_in(table_name)
    if as_drugs(column).fit:
        return "atc"
    if are_procedures or as_procedures(column).fit == Fit.PROVE:
        return named if named in PROCEDURES else _system_of_procedures(column)
    fit = as_diagnoses(column).fit
    mixes_revisions = fit and named in ("icd9", "icd10") and _has_the_other_revision(column, str(named))
    if named and not mixes_revisions:
        return named
    is_named = mentions(column.header, "diagnoses") or mentions(table_name, "diagnoses")
    return "icd" if fit >= (Fit.ALLOW if is_named else Fit.SUGGEST) else None


def as_diagnoses(column: Profile) -> Evidence:
    return _as_diagnoses(tuple(column.levels)) if _could_be_codes(column) else CONTRADICTED


def as_procedures(column: Profile) -> Evidence:
    """Judge whether a column holds procedures. Most countries have a list of their own, so any code may be one."""
    if not _could_be_codes(column):
        return CONTRADICTED
    found = membership.among_procedures(level.split()[0].strip(";|,") for level in column.levels)
    is_plain = all(len(level) >= 7 for level in column.levels)
    if found.share >= 0.95 and (is_plain or found.chance < BEYOND_CHANCE**2):
        return Evidence(Fit.PROVE, f"{found.share:.0%} of its values are procedures of ICD")
    return ALLOWED


def as_drugs(column: Profile) -> Evidence:
    return Evidence(Fit.PROVE, "its values are ATC codes") if membership.are_drugs(column.levels) else CONTRADICTED


def is_principal(column: Profile) -> bool:
    return has_any(column.header, PRINCIPAL) and not has_any(column.header, SECONDARY | ADMIT)


def is_the_first(column: Profile, diagnoses: list[Profile]) -> bool:
    """Return whether it stands first among the diagnoses that are not called secondary, as DX1 or an only one does."""
    not_secondary = [each for each in diagnoses if not has_any(each.header, SECONDARY | ADMIT)]
    return not_secondary[:1] == [column] and (
        len(not_secondary) == 1 or number_in(column) < number_in(not_secondary[1])
    )


def holds_many_symptoms(column: Profile) -> bool:
    """Return whether over a quarter are symptoms, as diagnoses on admission often are, and principal ones seldom."""
    return column.cells.str.contains(r"^(R|7[89])\d").sum() > column.filled / 4


def number_in(column: Profile) -> int:
    """Return the number in a header such as DX2 or DIAG_4_02, or 0. The 10 in ICD10 is not one."""
    numbers = re.findall(r"\d+", re.sub(r"(?i)(icd|cie|cim|cid|i)[-_ ]?(10|9)", "", column.header))
    return int(numbers[-1][:9]) if numbers else 0


def _is_proved(column: Profile) -> bool:
    """Return whether a column surely holds diagnoses.

    Nearly every number of three digits is in ICD-9, so such values need a header that can mean nothing else.
    """
    fit, header = as_diagnoses(column).fit, column.header
    if name_match(header, "diagnoses") == NameMatch.SAYS and PLAINLY_DIAGNOSES.search(header):
        return True
    return fit >= (Fit.SUGGEST if mentions(header, "diagnoses") else Fit.PROVE)


def _family_of(column: Profile) -> str:
    return re.sub(r"\d+", "", column.header)


def _principal_first(column: Profile) -> tuple[bool, ...]:
    header = column.header
    return not is_principal(column), has_any(header, SECONDARY | ADMIT), not mentions(header, "diagnoses")


def _kind_of(column: Profile, is_in_a_family: bool) -> str | None:
    """Return the field of `FoundCodes` that a column belongs in, if any."""
    header, could_be = column.header, _could_be_codes(column)
    if says(header, "procedures"):
        return "procedures" if could_be or not column.filled else None
    of_diagnoses = as_diagnoses(column).fit
    if says(header, "diagnoses") and (of_diagnoses or not column.filled or (could_be and number_in(column))):
        return "diagnoses"
    if mentions(header, "procedures") and could_be:
        return "procedures" if as_procedures(column).fit == Fit.PROVE else "doubtful"
    if not has_any(header, ANOTHER_TIME_OR_PERSON):
        if as_procedures(column).fit == Fit.PROVE:
            return "procedures"
        if mentions(header, "diagnoses") and of_diagnoses >= Fit.SUGGEST:
            return "diagnoses"
        # A cause of death, or the diagnosis of a return, is on few of the rows, and in no family of columns.
        if of_diagnoses == Fit.PROVE and (is_in_a_family or column.filled >= 0.5 * column.cells.len()):
            return "diagnoses"
    return "doubtful" if of_diagnoses >= Fit.SUGGEST else None


def _is_among(column: Profile, kind: str) -> bool:
    """Return whether a later column of a family holds the same kind of codes as an earlier one."""
    among = membership.among_procedures if kind == "procedures" else membership.among_diagnoses
    are_few_with_letters = column.distinct < FEW_CODES and not column.is_number
    return among(column.levels).share >= 0.9 and (are_few_with_letters or _judged(column, kind).fit > Fit.ALLOW)


def _judged(column: Profile, kind: str | None) -> Evidence:
    return as_procedures(column) if kind == "procedures" else as_diagnoses(column)


def _could_be_codes(column: Profile) -> bool:
    """Return whether most values are shaped like codes, and not like words, dates, counts, or yes and no."""
    coded = sum(bool(A_CODE.fullmatch(level.strip("[{'\""))) for level in column.levels)
    is_flag = {level.lower() for level in column.levels} <= values.FLAGS.keys()
    return coded >= 0.7 * len(column.levels) > 0 and not is_flag and not column.is_date


@lru_cache(2**8)
def _as_diagnoses(levels: tuple[str, ...]) -> Evidence:
    """Judge a column's commonest values by the share of them that is in ICD, against what chance would give."""
    codes = [code for level in levels for code in systems.codes_in(level)]
    found = membership.among_diagnoses(codes)
    reason = f"{found.share:.0%} of its commonest values are in ICD"
    if found.share < 0.6:
        return CONTRADICTED
    if not any(code[0].isalpha() for code in codes):  # A table may have a thousand columns of numbers.
        is_proved = found.share >= 0.95 and found.chance < BEYOND_CHANCE**2
        is_suggested = found.share >= 0.95 and found.chance < BEYOND_CHANCE
    else:
        is_written_as_icd = found.share == 1 and (len(codes) > len(levels) or any("." in code for code in codes))
        is_proved = (found.share >= 0.85 and found.chance < BEYOND_CHANCE) or is_written_as_icd
        are_few = found.share == 1 and found.codes < FEW_CODES and max(map(len, codes)) > 3
        is_suggested = are_few or (found.share >= 0.8 and found.chance < UNLIKELY)
    return Evidence(Fit.PROVE if is_proved else Fit.SUGGEST if is_suggested else Fit.ALLOW, reason)


def _system_of_procedures(column: Profile) -> str:
    in_icd = membership.among_procedures(column.levels).share >= 0.8
    named = {procedures.system_of_procedure(procedures.UNNAMED, level) for level in column.levels}
    return named.pop() if in_icd and len(named) == 1 else procedures.UNNAMED


def _has_the_other_revision(column: Profile, revision: str) -> bool:
    return bool(set(systems.icd_systems(column.counts["level"], usual=revision).drop_nulls()) - {revision})
