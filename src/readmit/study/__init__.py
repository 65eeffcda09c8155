"""Folds, cross-validation, the evidence for a report, and saved models."""
