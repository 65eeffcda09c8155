"""The values that every layer shares: records, curves, settings and errors."""
