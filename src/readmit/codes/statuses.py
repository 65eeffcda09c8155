"""Whether a row stands, corrects another or was withdrawn, as HL7, FHIR and hospitals' own systems word it."""

from collections.abc import Mapping
from typing import get_args

import polars as pl

from readmit.codes import words
from readmit.core.errors import InputError, listed
from readmit.core.settings import Status

HL7_RESULT_CODES = {"final": "f unknown", "corrected": "c", "preliminary": "p r s i", "cancelled": "x d w"}
"""These apply to results alone. For an encounter, C could be "completed" or "cancelled"."""

OF_RESULTS = (("preliminary", "pending"),)
OF_ENCOUNTERS = (
    ("final", "(discharge|transfer) cancel|cancel\\w* (discharge|transfer)"),
    ("cancelled", "pre ?(admi|reg)|planned|booked|scheduled|waiting list"),
)
"""The word "pending" alone may be said of an admission or of its coding, so an encounter's is not known."""

WORDS = (
    ("cancelled", "cancel|void|delet|(in )?error|erroneous|withdrawn|retract|reject|invalid"),
    ("cancelled", "no ?show|ruled out|refuted"),
    ("cancelled", "storn|geloscht|abgesagt|ann?ul|supprim|eliminad|borrad|rechazad|geannuleerd|vervallen|makuler"),
    ("corrected", "correct|amend|append|addend|modif|edited|revised"),
    ("corrected", "korri|korrektur|geandert|corrig|correg|corrett|gecorrigeerd|re[ct]?tifica"),
    ("preliminary", "prelim|registered|interim|provis|partial|in (process|progress|lab)|unverified|unauth"),
    ("preliminary", "vorlaufig|vorbefund|voorlopig|provvis|parcial"),
    ("final", "final|complet|verif|valid|auth|resulted|signed|closed|finished|active|confirmed"),
    ("final", "discharged|admitted|arrived"),
    ("final", "endgultig|endbefund|abgeschlossen|freigegeben|aktiv|definiti|termine|clos|cerrad|activo|actif"),
    ("final", "liberado|afgesloten|chiuso|avslutad|slutsvar"),
)


def status_meaning(own: Mapping[str, str], of_results: bool) -> words.Meaning:
    """Returns what each status of a result, or of any other row, means. The user's `own` meanings come first."""
    if of_results:
        return words.meaning_by(words.by_code(HL7_RESULT_CODES) | words.by_spelling(own), (*WORDS, *OF_RESULTS))
    return words.meaning_by(words.by_spelling(own), (*OF_ENCOUNTERS, *WORDS))


def read_statuses(cells: pl.Series, meaning: words.Meaning, where: str, section: str) -> pl.Series:
    """Returns the standard statuses. An unknown one stops the command, since its rows may have been withdrawn."""
    if unknown := words.unknown_values(cells, meaning):
        raise InputError(
            f"In {where}, these statuses are unknown: {listed(unknown, most=5)}. "
            f"Each must mean one of {listed(get_args(Status))}.",
            f'Give that in {section}.statuses = {{ "{unknown[0]}" = "..." }}.',
        )
    return words.meanings_of(cells, meaning)
