"""The care team's work: the daily list, its tasks and calls, its users, and the trial of whether calling helps.

Start with `programme`, which leads from a day's records to the list.
"""
