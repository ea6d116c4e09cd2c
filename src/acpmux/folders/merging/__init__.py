"""Combines the work of a folder's two sides as git would. `folders/sync/plan.py` is the way in."""
