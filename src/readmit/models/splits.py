"""Splitting rows so that each patient stays on one side."""

import numpy as np

from readmit.core.arrays import READMITTED, Array, Outcome


def patient_ranks(patient: Array, outcome: Outcome, horizon: float, seed: int) -> Array:
    """Each row's patient's place in a queue. Dealing the queue round (`rank % k`) gives k like groups.

    Patients queue by their readmissions within the horizon, then by all their readmissions, then by lot.
    """
    patients, patient = np.unique(patient, return_inverse=True)
    back = outcome.event == READMITTED
    soon = back & (outcome.time <= horizon)
    lot = np.random.default_rng(seed).permutation(len(patients))
    queue = np.lexsort((lot, -np.bincount(patient, back), -np.bincount(patient, soon)))
    return np.argsort(queue)[patient]
