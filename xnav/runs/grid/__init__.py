"""`xnav grid`: many runs of one task, side by side."""
