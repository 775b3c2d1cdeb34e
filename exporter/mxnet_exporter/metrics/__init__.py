"""Presents snapshots as Prometheus metrics. Calls neither MXNet nor NVML."""
