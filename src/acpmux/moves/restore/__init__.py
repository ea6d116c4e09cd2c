"""Settling which machine has each chat, after a store was restored from an older copy."""
