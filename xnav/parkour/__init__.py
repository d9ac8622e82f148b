"""Extreme Parkour: a teacher that knows the terrain, and a student that sees it."""
