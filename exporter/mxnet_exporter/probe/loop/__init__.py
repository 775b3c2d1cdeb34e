"""Follows the program: hooks record spans, and a pure builder makes steps of them."""
