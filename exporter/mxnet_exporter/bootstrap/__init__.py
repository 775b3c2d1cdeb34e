"""Starts the probe in the interpreters under `mxnet-exporter watch`."""
