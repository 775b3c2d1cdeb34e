"""Presents runs in the Prometheus text format. Calls neither MXNet nor NVML."""
