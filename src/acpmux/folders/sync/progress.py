"""What this worker is doing. A worker has one job, so there is one of these, which a thread reports."""

from __future__ import annotations


class _Progress:
    doing, done, total = "starting", 0, 0

    def begin(self, doing: str, total: int = 0) -> None:
        self.doing, self.done, self.total = doing, 0, total


progress = _Progress()
never_freed: list[object] = []
"""What the job holds until the worker exits. Freeing large snapshots first would hold up its answer."""
