"""Robot bodies and the physics that moves them."""
