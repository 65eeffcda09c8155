"""The lists of CMS's readmission measure. They are the user's own copy, and are saved with the model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

Name = Literal[
    "always_planned_procedures",
    "always_planned_diagnoses",
    "potentially_planned_procedures",
    "acute_diagnoses",
    "excluded_cancer",
    "excluded_other",
    "surgical_procedures",
]
DIAGNOSES, PROCEDURES = ("icd10", "icd9"), ("icd10pcs", "icd9proc")
CATEGORY = "ccs"


@dataclass(frozen=True)
class ValueSets:
    """CMS's lists, and the maps from codes to the CCS categories that the lists use.

    Attributes:
        lists: Each list's entries, which are codes such as "icd10:I214", and categories such as "ccs:45".
        categories: By system of codes and by category, that category's codes with spaces between them.
    """

    lists: dict[Name, tuple[str, ...]]
    categories: dict[str, dict[str, str]]

    @property
    def has_exclusions(self) -> bool:
        return "excluded_other" in self.lists

    def has(self, name: Name, code: str) -> bool:
        """Whether a code such as "icd10:I214" is on a list, itself or by its category."""
        entries = self._entries.get(name, frozenset())
        return code in entries or f"{CATEGORY}:{self.category_of.get(code)}" in entries

    @cached_property
    def category_of(self) -> dict[str, str]:
        """The category of each code, by names such as "icd10:I214"."""
        return {
            f"{system}:{code}": category
            for system, by_category in self.categories.items()
            for category, codes in by_category.items()
            for code in codes.split()
        }

    @cached_property
    def _entries(self) -> dict[Name, frozenset[str]]:
        return {name: frozenset(entries) for name, entries in self.lists.items()}
