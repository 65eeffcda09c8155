"""From whatever the user points at to `Records`, or to `Subjects` for one table."""
