"""Noticing a store that is damaged or older than it was, and restoring it from a backup."""
