"""Puts the timer's hooks into MXNet's engine. The C is under ../c/, and docs/internals.md explains it."""
