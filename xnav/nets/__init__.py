"""Network blocks that know no task."""
