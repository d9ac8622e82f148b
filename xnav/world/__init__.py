"""Scenes, the camera and geodesic distances."""
