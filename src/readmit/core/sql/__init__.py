"""The filters that users write in SQL. sqlglot is slow to import, so these modules are imported once there is one."""


def columns_in(where: str | None, setting: str) -> list[str]:
    """Returns the columns that a filter names. `setting` names the filter in errors."""
    if not where:
        return []
    from readmit.core.sql.parsing import columns_of, parse

    return columns_of(parse(where, setting))
