"""Gets metrics and pages to those who ask, or pushes them."""
