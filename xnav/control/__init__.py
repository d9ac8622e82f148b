"""Path tracking by model-predictive control."""
