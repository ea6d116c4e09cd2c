"""Making and removing the git worktree and the branch that a chat has for itself."""
