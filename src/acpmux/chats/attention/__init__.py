"""What a chat needs of the person, what it has used, and its place in the search index."""
