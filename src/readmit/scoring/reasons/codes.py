"""Diagnoses, medicines, procedures and ED visits as reasons."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from readmit.codes.arranged_care import ARRANGED_CODES, ARRANGED_WORDS, is_arranged
from readmit.codes.charlson import Charlson
from readmit.codes.systems import token_of
from readmit.codes.titles import plain_title
from readmit.features.inputs import Inputs
from readmit.features.timeline import ED_VISIT
from readmit.scoring.drivers import Removal
from readmit.scoring.reasons.findings import RECENT_DAYS, Finding, when

PASSING_DAYS = 90
"""How long a code counts, unless it is of a lasting disease."""
BACKGROUND = re.compile(r"icd10:(Z|Y9|U[^01])|icd9:(V|E0|E849)")
"""Codes for family and past history, a status, or where an injury took place."""
CIRCUMSTANCES = re.compile(r"icd10:Z(21|5[5-9]|6[0-5]|7[2-4]|91[15]|9[3-59])|icd9:V(08|1581|4[2-6]|6[0-2])")
"""Those among them that are worth asking about, such as homelessness, missed treatment or a transplant."""
EVERYDAY_MEDICINES = re.compile(
    r"(?i)flush|^[\W\d]*(bag|vial|syringe|soln|ns|sw|lr|d5\S*|(normal )?saline|sodium chloride|(iso\S* )?dextrose)\b"
    r"|sterile water|ringer|vitamin|paracetamol|acetaminophen|senna|docusate|bisacodyl|polyethylene glycol|macrogol"
    r"|simet?h?icone|glucose|glucagon|milk of magnesia|lidocaine|barium|contrast|rinse|catheter|\bvac\b"
)
"""A ward's supplies, and the remedies that nearly any inpatient may be given."""


def title_as_a_reason(code: str, titles: Mapping[str, str]) -> str | None:
    """The code's title, or None if it would tell a nurse nothing."""
    if re.match(ARRANGED_CODES, code) or (BACKGROUND.match(code) and not CIRCUMSTANCES.match(code)):
        return None
    title = plain_title(code, titles)
    if title is None or code.startswith("icd"):
        return title
    return None if ARRANGED_WORDS.search(title) or EVERYDAY_MEDICINES.search(title) else title


@lru_cache(4)
def _diseases_of(charlson: Charlson) -> dict[str, str]:
    """Charlson's lists say which tokens are one disease, at any stage and in either ICD."""
    return {token_of(code): each.replaces or each.name for each in reversed(charlson.conditions) for code in each.codes}


@dataclass(frozen=True)
class CodeFindings:
    inputs: Inputs
    titles: Mapping[str, str]
    for_today: bool
    _titles: dict[str, str | None] = field(default_factory=dict)

    def of(self, removal: Removal) -> Finding:
        row, is_news = removal.row, removal.is_news
        code, days_ago = self._latest_unarranged.get((row, removal.name, is_news), ("", RECENT_DAYS + 1))
        if removal.name == ED_VISIT and not is_news and "ed_visits" in self.inputs.table.columns:
            return Finding("ed_visits", None)  # The count says it, and leaves out the visit that led to the stay.
        topic, longest = self._topic(removal.name), RECENT_DAYS if removal.name in self._diseases else PASSING_DAYS
        if days_ago > longest or not (title := self._title(code)):
            return Finding(topic, None)
        words = f"{title}{'' if code == ED_VISIT else ', recorded'} {when(days_ago, self.for_today)}"
        return Finding(topic, words, days_ago if is_news else None)

    def of_main_diagnosis(self, row: int, value: str) -> Finding:
        """The feature holds only the category. The whole code is named if the stay has no other in that category."""
        name = value if ":" in value else f"diagnosis:{value}"
        if self.inputs.timeline is None:  # One table may have several columns of diagnoses.
            return Finding(self._topic(token_of(name)), self._title(name))
        codes = self._codes_of_the_stay.get((row, token_of(name)), [])
        title = self._title(codes[0] if len(codes) == 1 else name)
        return Finding(self._topic(token_of(name)), title and f"Main diagnosis: {title}")

    def _title(self, code: str) -> str | None:
        if code not in self._titles:
            self._titles[code] = title_as_a_reason(code, self.titles)
        return self._titles[code]

    def _topic(self, token: str) -> str:
        """A medicine that is given by name goes by its first word, whatever its form or strength."""
        return token.split()[0] if token.startswith("drug:") else self._diseases.get(token, token)

    @cached_property
    def _diseases(self) -> dict[str, str]:
        return _diseases_of(self.inputs.spec.definitions.charlson)

    @cached_property
    def _latest_unarranged(self) -> dict[tuple[int, str, bool], tuple[str, int]]:
        """By row, token and whether it is news: the last recent code that was no arranged care, and its age in days."""
        events = self._recent_events.filter(~is_arranged("row"))
        rows = events.select("row", "token", "is_news", "name", -pl.col("date")).iter_rows()
        return {(row, token, is_news): (name, days_ago) for row, token, is_news, name, days_ago in rows}

    @cached_property
    def _codes_of_the_stay(self) -> dict[tuple[int, str], list[str]]:
        """By row and token, the codes that are dated within the stay."""
        codes: dict[tuple[int, str], set[str]] = {}
        of_the_stay = self._recent_events.filter(pl.col("date").is_between("admit", "discharge"))
        for row, token, name in of_the_stay["row", "token", "name"].iter_rows():
            codes.setdefault((row, token), set()).add(name)
        return {key: sorted(names) for key, names in codes.items()}

    @cached_property
    def _recent_events(self) -> pl.DataFrame:
        """Each row's recent events and main diagnoses, the oldest first. Their days count from the row's own day."""
        days_home, windows = self.inputs.days_home, self.inputs.coded.windows
        timeline = self.inputs.coded.as_of(windows.discharge + days_home)
        entries = [timeline.entries(row) for row in range(len(timeline))]
        row = np.repeat(np.arange(len(entries)), [len(each.code) for each in entries])
        code, before_discharge, is_news = map(np.concatenate, zip(*entries, strict=True))
        tokens, token_of_code = timeline.tokens()
        events = pl.DataFrame(
            {
                "row": row,
                "name": pl.Series(timeline.names, dtype=pl.String).gather(code),
                "token": pl.Series(tokens, dtype=pl.String).gather(token_of_code[code]),
                "is_news": is_news,
                "date": -before_discharge - days_home[row],
                "admit": (windows.admit - windows.discharge - days_home)[row],
                "discharge": -days_home[row],
            }
        )
        parts = pl.col("name").str.splitn(":", 2).struct.rename_fields(["system", "code"]).struct.unnest()
        recent = events.filter(pl.col("date") >= -RECENT_DAYS)
        return recent.with_columns(parts, principal=pl.lit(None, pl.String))
