"""Results as pages. Everything shown here was computed in `evaluation` or `scoring`."""
