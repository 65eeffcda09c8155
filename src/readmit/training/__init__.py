"""From a cohort to a chosen model: the leak audit, folds and cross-validation."""
