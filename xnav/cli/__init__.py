"""The xnav command."""
