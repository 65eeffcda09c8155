"""How many generated exports are read rightly: python exports.py [N] [--first SEED] [--batches 1 2] [--processes 2].

`--write FOLDER` saves the first seed's export there, and lists its traits.
"""

import argparse
import logging
import statistics
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from exports import generate
from exports.judge import Outcome, judge
from exports.writing import write

TRAITS_SHOWN, LONGEST_CAUSE = 15, 300


def tried(seed, batches):
    logging.disable(logging.WARNING)
    export = generate(seed, batches)
    with tempfile.TemporaryDirectory() as folder:
        return export.traits, judge(export, Path(folder))


def print_outcomes(verdicts):
    counts = Counter(verdict.outcome for verdict in verdicts)
    for outcome in Outcome:
        print(f"{outcome:34}{counts[outcome]:6,}{counts[outcome] / len(verdicts):8.1%}")
    if asked := [len(verdict.questions) for verdict in verdicts if verdict.questions]:
        print(f"\nQuestions, where there were any: median {statistics.median(asked):g}, most {max(asked)}")
        settings = Counter(question.rpartition(": ")[2] for verdict in verdicts for question in verdict.questions)
        print(", ".join(f"{setting} {count}" for setting, count in settings.most_common()))


def print_traits_of_failures(trials):
    """Those first that have the most failures beyond what the overall rate would give them."""
    having = Counter(trait for traits, _ in trials for trait in traits)
    failing = Counter(trait for traits, verdict in trials if not verdict.is_right for trait in traits)
    rate = statistics.mean(not verdict.is_right for _, verdict in trials)
    for trait in sorted(failing, key=lambda trait: rate * having[trait] - failing[trait])[:TRAITS_SHOWN]:
        print(f"{trait:44}{failing[trait]:5} of {having[trait]} fail")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=1000, metavar="N")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--batches", type=int, nargs="+", choices=[1, 2, 3], default=[1, 2, 3])
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--write", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    batches = sorted({1, *options.batches})
    if options.write:
        export = generate(options.first, batches)
        data, _ = write(export, options.write.resolve())
        print(data, *export.traits, sep="\n")
        return
    seeds = range(options.first, options.first + options.count)
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        trials = list(pool.map(partial(tried, batches=batches), seeds))
    print_outcomes([verdict for _, verdict in trials])
    print()
    print_traits_of_failures(trials)
    print()
    for seed, (_, verdict) in zip(seeds, trials, strict=True):
        if not verdict.is_right:
            print(f"seed {seed}, {verdict.outcome}: {verdict.cause[:LONGEST_CAUSE]}")


if __name__ == "__main__":
    main()
