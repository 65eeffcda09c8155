"""How a user's own tables are to be read: each reading is proved, or it is a question.

`study.infer` is the entry. It is the same for `init`, `check`, `cohort` and `run`. It changes nothing, and a saved
model has no need of it.
"""
