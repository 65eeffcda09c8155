"""A trait is one way in which exports differ: a function that changes an export, and the chance that it does."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from exports.export import Dice


class Stage(Enum):
    """Only the first may change what the export says. The others change how it is said."""

    FACTS = auto()
    ROWS = auto()
    LAYOUT = auto()
    DECOYS = auto()
    SAVING = auto()


@dataclass(frozen=True)
class Trait:
    """It applies to an export that has all that it `needs` and nothing under `unless`, and for which `when` holds."""

    change: Callable
    stage: Stage
    chance: float
    needs: str = ""
    unless: str = ""
    when: Callable = lambda export: True

    def try_on(self, export, seed):
        name = self.change.__name__
        dice = Dice(seed, name)
        fits = all(map(export.has, self.needs.split())) and not any(map(export.has, self.unless.split()))
        if fits and self.when(export) and dice.chance(self.chance):
            self.change(export, dice)
            export.traits.append(name)


class Batch:
    """A decorator that collects traits. Within a stage they apply in the order in which they are written."""

    def __init__(self):
        self.traits = []

    def __call__(self, stage, chance, **conditions):
        def collect(change):
            self.traits.append(Trait(change, stage, chance, **conditions))
            return change

        return collect


def in_english(export):
    return export.dialect["language"] == "en"


def in_another_language(export):
    return not in_english(export)


def in_text_files(export):
    return export.style.is_text


def in_files(export):
    return export.style.container not in ("workbook", "sqlite")
