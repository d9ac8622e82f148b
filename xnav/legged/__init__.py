"""What legged tasks share: the simulated body, its ground, its sensors and reward terms."""
