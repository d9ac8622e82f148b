"""The training loop, checkpoints and reports."""
