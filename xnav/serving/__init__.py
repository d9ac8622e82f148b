"""Driving real robots: the Python object, the HTTP server and export."""
