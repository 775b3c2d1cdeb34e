"""Drives MXNet's profiler. It is loaded only where that is the source."""
