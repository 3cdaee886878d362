"""Good and bad traffic on every engine while things go wrong, as `make soak` runs it."""
