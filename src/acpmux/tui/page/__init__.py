"""The page of the open chat: its transcript, its requests and the composer."""
