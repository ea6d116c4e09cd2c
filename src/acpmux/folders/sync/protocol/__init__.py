"""What the two workers of a sync say to each other, and the checks on what arrives."""
