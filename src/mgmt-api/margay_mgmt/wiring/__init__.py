"""The role that the draft gives each port."""
