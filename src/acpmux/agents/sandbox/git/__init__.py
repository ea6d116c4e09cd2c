"""The private git folders that a sandbox sees, and how its work reaches the real repositories."""
