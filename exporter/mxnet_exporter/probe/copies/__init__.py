"""Counts the bytes that MXNet copies. The profiler times copies, but gives no sizes."""
