"""The saved model, and everything that uses it on new records."""
