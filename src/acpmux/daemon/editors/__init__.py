"""Shows chats to a standard ACP client, such as an editor. viewer.py is the place to start."""
