"""What a chat has changed in its folder since it began."""
