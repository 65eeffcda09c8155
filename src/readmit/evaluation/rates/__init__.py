"""Risk-standardised readmission rates by group, after CMS. docs/rates.md gives the method."""
