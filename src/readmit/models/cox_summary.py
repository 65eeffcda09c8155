"""A Cox model's coefficients as a table, with their uncertainty."""

import numpy as np
import polars as pl
from scipy import sparse, special

from readmit.core.arrays import Array
from readmit.features.encoding import Encoding
from readmit.models.hazards import RiskSets

Z = float(special.ndtri(0.975))


def covariance(X: Array, sets: RiskSets, weights: Array, curvature: Array, patient: Array) -> Array:
    """The inverse of the loss's `curvature` or, where a patient has several rows, Lin and Wei's sandwich around it."""
    inverse = np.linalg.pinv(curvature, rcond=1e-10, hermitian=True)
    if (np.diff(patient) > 0).all() or len(np.unique(patient)) == len(patient):
        return inverse
    whose = sparse.csr_array((np.ones(len(patient)), (patient, np.arange(len(patient)))))
    by_patient = whose @ sets.residuals(X, X @ weights)
    return inverse @ (by_patient.T @ by_patient) @ inverse


def coefficient_table(encoding: Encoding, weights: Array, covariance: Array) -> pl.DataFrame:
    """`weights` and their `covariance` are for the encoding's scaled columns."""
    terms, references, contrasts = _contrasts(encoding)
    coefficient = contrasts @ weights
    error = np.sqrt(np.einsum("tp,pq,tq->t", contrasts, covariance, contrasts).clip(0))
    table = pl.DataFrame({"term": terms, "reference": pl.Series(references, dtype=pl.String)})
    with np.errstate(all="ignore"):  # A term that the data cannot settle has no finite figures.
        return table.with_columns(
            coefficient=coefficient,
            standard_error=error,
            hazard_ratio=np.exp(coefficient),
            low=np.exp(coefficient - Z * error),
            high=np.exp(coefficient + Z * error),
            p=2 * special.ndtr(-np.abs(coefficient / error)),
        ).fill_nan(None)


def _contrasts(encoding: Encoding) -> tuple[list[str], list[str | None], Array]:
    """A number's term is per unit. A category's levels are each set against its commonest, which has no term."""
    names, per_unit = encoding.names, np.diag(1 / encoding.scale)
    logged = {name for name, stretch in zip(encoding.numbers, encoding.stretch, strict=True) if stretch}
    terms, references, contrasts = list[str](), list[str | None](), []
    for place, (name, source) in enumerate(zip(names, encoding.sources, strict=True)):
        levels = [names.index(f"{source}={level}") for level in encoding.levels.get(source, ())]
        commonest = max(levels, key=lambda level: encoding.centre[level], default=None)
        if place != commonest:
            terms.append(name + " (log scale)" * (name in logged))
            references.append(None if commonest is None else names[commonest].removeprefix(f"{source}="))
            contrasts.append(per_unit[place] - (0 if commonest is None else per_unit[commonest]))
    return terms, references, np.reshape(contrasts, (len(terms), len(names)))
