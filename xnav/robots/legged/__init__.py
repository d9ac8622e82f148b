"""Mesh-free legged robots and their servos."""
