"""Laboratory tests and vital signs: what each measures, its units, and its ranges."""
