"""Folds the windows of a running job, and publishes immutable snapshots of it."""
