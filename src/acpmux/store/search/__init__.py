"""The full-text index of the chats' logs."""
