"""Chats that begin with a history, because they were adopted, forked or imported, and the export of a chat."""
