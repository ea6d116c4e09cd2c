"""Following a chat in the terminal for `send` and `attach`, and reading what the person types meanwhile."""
