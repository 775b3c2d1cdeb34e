"""Readings of a job from outside, by its process id. A sidecar can take none of them.

`watch --spool` takes them inside the job's image, so this runs on Python 3.6 too.
"""
