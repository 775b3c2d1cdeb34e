"""Learns the running network, by running one step an operator at a time."""
