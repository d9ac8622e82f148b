"""Training, evaluating and exporting parkour."""
