"""One root for the fleet, and a CA under it for each node. No key passes through here."""
