"""Which column is which, in each kind of table. Each module supplies the evidence that `Draft.choose` weighs."""
