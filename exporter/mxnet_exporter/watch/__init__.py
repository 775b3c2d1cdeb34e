"""Runs a command, and stands between it and whoever started us as if we were not there."""
