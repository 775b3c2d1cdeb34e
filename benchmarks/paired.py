"""Means of paired rounds, with a 95% interval by Student's t."""

import statistics

_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18, 2.16, 2.14, 2.13)  # from 2 rounds up


def shown(values):
    mean = statistics.mean(values)
    if len(values) < 2:
        return f"{mean:.1f}"
    error = _T[min(len(values) - 2, len(_T) - 1)] * statistics.stdev(values) / len(values) ** 0.5
    return f"{mean:.1f} ± {error:.1f}"


def percent_of(parts, wholes):
    """One value a round, whose mean is the ratio of the means and whose spread is that ratio's, to first order."""
    whole = statistics.mean(wholes)
    ratio = statistics.mean(parts) / whole
    return [100 * (ratio + (part - ratio * own_whole) / whole) for part, own_whole in zip(parts, wholes)]
