"""The care team's work: its store, users, calls, audit trail, and the trial of whether calling helps."""
