"""Changes that go through a fleet one node at a time. Nodes meet only in the database."""
