"""How low and how high the commonest tests go. The table is beside their reference ranges."""

from readmit.codes.reference_ranges import LEVELS, Levels, Range, greatest_rise, levels_of

__all__ = ["LEVELS", "Levels", "Range", "greatest_rise", "levels_of"]
