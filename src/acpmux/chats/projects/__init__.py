"""A project's own file, the person's trust in it, and the set-up of its new folders."""
