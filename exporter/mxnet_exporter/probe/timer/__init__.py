"""Times every call inside MXNet's engine. The C is under c/, and docs/internals.md explains it."""
