"""Folds records into totals, histograms and graphs, in bounded memory. Does no I/O."""
