"""Makes graphs of layers, with their times, from the timer's sites."""
