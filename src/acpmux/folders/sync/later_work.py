"""What has been done since in a repository that a sync made. Taking that sync back must not lose it."""

from __future__ import annotations

from acpmux.folders import disk
from acpmux.folders.git import hooks, read_state, write_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.snapshot import NOTHING
from acpmux.git_runner import lines_of


def later_work(root: str, prefix: str, arrived: write_state.Transitions) -> list[str]:
    """The paths in its .git that are not as they arrived."""
    git = Git(f"{root}/{prefix}".rstrip("/"))
    now = write_state.transitions_between(NOTHING, read_state.read(git)[0])
    if now | {"config": {}} != arrived | {"config": {}}:
        return [f"{prefix}.git"]
    return [f"{prefix}.git/{part}" for part in unsynced_work(git)]


def unsynced_work(git: Git) -> list[str]:
    """What no snapshot shows in a git folder that a sync made. It arrived with none of this."""
    folder = git.own_folder
    parts = [name for name in ("worktrees", "modules") if disk.names_in(f"{folder}/{name}")]
    parts += [f"hooks/{name}" for name in hooks.own(folder)]
    visited = {commit for commit, message in read_state.reflog_entries(git) if message != write_state.REASON}
    commits = lines_of(git.existing(visited))
    if commits and git.run("rev-list", "--max-count=1", "--stdin", "--not", "--all", given=commits):
        parts.append("logs")
    return parts
