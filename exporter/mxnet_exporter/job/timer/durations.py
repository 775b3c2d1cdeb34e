"""The bins of our histograms, each about 10% wide. An edge is the most microseconds that its bin holds."""

_MANTISSAS = (10, 11, 12, 13, 15, 16, 18, 20, 22, 24, 27, 30, 33, 36, 39, 43, 47, 51, 56, 62, 68, 75, 82, 91)
EDGES = [*range(10), *(mantissa * 10**power for power in range(10) for mantissa in _MANTISSAS)]
LAST_EDGE = 1 << 62
