"""Training, evaluating and exporting gaits."""
