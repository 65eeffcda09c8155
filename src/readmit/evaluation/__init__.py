"""The evidence on a model: everything that a report shows."""
