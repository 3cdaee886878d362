"""The files that stream servers publish."""
