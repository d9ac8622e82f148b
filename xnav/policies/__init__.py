"""Policy folders, and the policies shipped with xnav."""
