"""Turning the daemon's results and events into text for a terminal."""
