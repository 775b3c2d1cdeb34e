"""Steps and totals in, verdicts and diagnoses out. Does no I/O."""
