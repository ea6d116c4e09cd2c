"""What makes an agent ask before it acts, and which policies hold for one that cannot be made to."""
