"""A module for each form that records come in."""
