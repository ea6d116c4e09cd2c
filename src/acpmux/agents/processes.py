"""Process trees: who descends from whom."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress

import psutil


def ancestry(pid: int) -> list[int] | None:
    """`pid` and its ancestors, nearest first, or None when they cannot be read."""
    for _ in range(3):  # an ancestor can exit during the walk, which gives its children a new parent
        with suppress(psutil.Error):
            chain = [pid]
            while chain[-1] > 1:
                chain.append(psutil.Process(chain[-1]).ppid())
            return chain if pid > 0 else None
    return None


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def descendants(root: psutil.Process) -> set[psutil.Process]:
    with suppress(psutil.Error):
        return set(filter(is_alive, root.children(recursive=True)))
    return set()


def session_of(process: psutil.Process) -> int | None:
    """A process's Unix session, or None if the process is gone."""
    with suppress(OSError):
        return os.getsid(process.pid)
    return None


def signal_all(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):  # psutil refuses a pid that another process has taken since
            process.send_signal(number)
