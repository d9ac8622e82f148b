"""Learning machinery that knows no task."""
