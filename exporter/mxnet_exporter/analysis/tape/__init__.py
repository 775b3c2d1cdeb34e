"""The tape as its reader sees it: readings, their events, and a copy of the timer's tables."""
