"""Judges a permission request by the person's rules and the chat's policy."""
