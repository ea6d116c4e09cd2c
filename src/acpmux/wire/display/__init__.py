"""What the CLI, the terminal UI and the web app show alike: rows, actions, a request's choices and tool calls."""
