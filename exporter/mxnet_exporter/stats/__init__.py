"""Folds records into totals, histograms and baselines, in bounded memory. Does no I/O."""
