"""Timing two ways of doing one job in a single run, so that their ratio means something."""

import time


def once(job, *arguments, **options):
    start = time.perf_counter()
    job(*arguments, **options)
    return time.perf_counter() - start
