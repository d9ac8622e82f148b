"""The traversability commands."""
