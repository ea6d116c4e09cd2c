"""Copying a folder between two machines. `receiver.py` leads a sync, and `sender.py` answers it."""
