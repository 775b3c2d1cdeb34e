"""Tapes, checkpoints and the reader's requests. docs/internals.md gives the layout."""
