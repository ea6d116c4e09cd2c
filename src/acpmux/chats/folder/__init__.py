"""The folder that a chat works in: which one it may be, and changing it."""
