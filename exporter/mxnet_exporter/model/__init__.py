"""The records that pass between the other packages. Imports nothing else of ours."""
