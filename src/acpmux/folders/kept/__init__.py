"""What a sync or an undo takes out of a folder: finding it, keeping it, and putting it back."""
