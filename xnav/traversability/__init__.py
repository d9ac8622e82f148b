"""Learns from driving what ground is passable (Wild Visual Navigation)."""
