"""Each paper's experiments, by its own protocol. docs/replication.md says what reproduces."""
