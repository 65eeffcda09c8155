"""Risk as of any day at home. docs/daily.md describes the method."""
