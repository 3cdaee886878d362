"""This node's share of the traffic among several: its state, draining and rejoining."""
