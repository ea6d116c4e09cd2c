"""A prompt on its way to the agent: the queue, joining a running turn, and the text that is put before it."""
