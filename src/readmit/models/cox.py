"""Cox regression, and its coefficients as a table with their uncertainty."""

from typing import ClassVar

import numpy as np
import polars as pl
from scipy import sparse, special
from sklearn.utils.validation import check_is_fitted

from readmit import models
from readmit.core.arrays import Array
from readmit.core.curves import Curves
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs, Rows
from readmit.metrics.intervals import Z_95
from readmit.metrics.population import causes_of
from readmit.models.base import CurveModel, Model, Penalty, estimator
from readmit.models.hazards import Breslow, RiskSets, newton


@estimator
class Cox(CurveModel):
    """Cause-specific Cox regression (Cox 1972) with Efron's ties and Breslow's baseline.

    The ridge `penalty` is per standardised input. At 1 it expects a log-risk with a spread of about 1, which
    steadies a small table or a rare cause, and fades as events accumulate. `tame` logs long tails and clips outliers.

    Examples:
        >>> model = Cox(penalty=0).fit([[0], [1], [0]], {"time": [1, 2, 3], "event": [1, 1, 0]})
        >>> model.coef_.round(4)
        array([0.3466])
    """

    penalty: Penalty = 1.0
    tame: bool = False

    saves: ClassVar[tuple[str, ...]] = ("encoding_", "weights_", "covariance_", "baseline_")

    @property
    def coef_(self) -> Array:
        """Log hazard ratios for readmission, per unit of each of `encoding_.names`."""
        return self.weights_[:, 0] / self.encoding_.scale

    def summary(self) -> pl.DataFrame:
        """The hazard ratios for readmission, with 95% intervals. For those of the textbook, fit with `penalty=0`.

        The errors are robust if a patient has several rows, as `groups` or the `X` of `readmit.prepare` can show.

        Returns:
            `term`, `reference`, `coefficient`, `standard_error`, `hazard_ratio`, `low`, `high` and `p`. A number's
                term is per unit. A category has one for each level but its commonest, which is the `reference`.
        """
        check_is_fitted(self)
        return _coefficient_table(self.encoding_, self.weights_[:, 0], self.covariance_)

    def for_days_at_home(self) -> Model:
        return models.DailyCox(**self.get_params())

    def _fit(self, train: Rows, validation: Rows | None) -> None:
        self.encoding_ = Encoding.fit(train.inputs, robust=self.tame, splines=True)
        X = self.encoding_.scaled(train.inputs.table)
        time, event = train.outcome
        sets = [RiskSets(time, event == cause, efron=True) for cause in causes_of(event)]
        weights, curvatures = zip(*(newton(X, each, self.penalty * X.shape[1]) for each in sets), strict=True)
        self.weights_ = np.column_stack(weights)
        # Only the coefficients for readmission, which is the first cause, are reported with their errors.
        self.covariance_ = _covariance(X, sets[0], weights[0], curvatures[0], train.inputs.patient)
        self.baseline_ = Breslow.fit(X @ self.weights_, train.outcome, self.horizon)

    def _curves(self, inputs: Inputs) -> Curves:
        return self.baseline_.curves(np.einsum("np,pk->nk", self.encoding_.scaled(inputs.table), self.weights_))


def _covariance(X: Array, sets: RiskSets, weights: Array, curvature: Array, patient: Array) -> Array:
    """Returns the inverse of the `curvature` or, where a patient has several rows, Lin and Wei's sandwich."""
    inverse = np.linalg.pinv(curvature, rcond=1e-10, hermitian=True)
    if (np.diff(patient) > 0).all() or len(np.unique(patient)) == len(patient):
        return inverse
    rows_of_patient = sparse.csr_array((np.ones(len(patient)), (patient, np.arange(len(patient)))))
    by_patient = rows_of_patient @ sets.residuals(X, X @ weights)
    return inverse @ (by_patient.T @ by_patient) @ inverse


def _coefficient_table(encoding: Encoding, weights: Array, covariance: Array) -> pl.DataFrame:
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
            low=np.exp(coefficient - Z_95 * error),
            high=np.exp(coefficient + Z_95 * error),
            p=2 * special.ndtr(-np.abs(coefficient / error)),
        ).fill_nan(None)


def _contrasts(encoding: Encoding) -> tuple[list[str], list[str | None], Array]:
    """Returns each term's name and reference level, and the matrix that turns the weights into its coefficient.

    A number's term is per unit. A category's levels are each set against its commonest, which has no term.
    """
    names = encoding.names
    per_unit = np.diag(1 / encoding.scale)
    logged = {name for name, stretch in zip(encoding.numbers, encoding.stretch, strict=True) if stretch}
    terms: list[str] = []
    references: list[str | None] = []
    contrasts = []
    for column, (name, source) in enumerate(zip(names, encoding.sources, strict=True)):
        reference = encoding.commonest(source) if source in encoding.levels else None
        if reference is None:
            contrasts.append(per_unit[column])
        elif name != f"{source}={reference}":
            contrasts.append(per_unit[column] - per_unit[names.index(f"{source}={reference}")])
        else:
            continue
        terms.append(f"{name} (log scale)" if name in logged else name)
        references.append(reference)
    return terms, references, np.reshape(contrasts, (len(terms), len(names)))
