"""Wrappers round MXNet's Python. table.py lists them all."""
