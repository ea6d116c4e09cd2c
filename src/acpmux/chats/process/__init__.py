"""A chat's agent process: starting it, reading its output, and putting it to sleep."""
