"""The directory through which window records reach a sidecar. docs/internals.md gives its layout."""
