"""Turns each format into the same few records. Imports no MXNet and keeps no state between inputs."""
