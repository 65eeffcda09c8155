"""The simulated hospital in seeded random dialects, as hospitals hand it over, and a judge of how it was read.

An export begins as the tidy tables of `hospital`, takes a dialect's words, and is changed by the traits that it draws.
The traits are in `batch_1`, `batch_2` and `batch_3`, and each batch's dialects in the file of that number.
"""

from exports import batch_1, batch_2, batch_3
from exports.dialects import dialects_of
from exports.export import Dice, Export
from exports.hospital import tidy_tables
from exports.traits import Stage

BATCHES = {1: batch_1.trait, 2: batch_2.trait, 3: batch_3.trait}
HOSPITALS = 3


def generate(seed, batches=(1, 2, 3)):
    dice = Dice(seed, "dialect")
    export = Export.of(tidy_tables(seed % HOSPITALS), dice.pick(dialects_of(batches)).settled(dice))
    traits = [trait for batch in sorted(batches) for trait in BATCHES[batch].traits]
    for stage in Stage:
        for trait in traits:
            if trait.stage is stage:
                trait.try_on(export, seed)
        if stage is Stage.FACTS:
            export.settle_facts()
    return export
