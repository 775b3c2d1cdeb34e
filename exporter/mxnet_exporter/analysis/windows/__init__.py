"""Makes windows of the readings of one tape."""
