"""Drives MXNet's profiler and engine."""
