"""Removing copies and worktrees, once their contents are known to be saved elsewhere."""
