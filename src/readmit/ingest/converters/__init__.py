"""A converter for each kind of table, from its cells to typed columns. They follow the settings and the schema."""
