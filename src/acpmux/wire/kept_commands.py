"""The commands for what a sync or an undo has kept, as results give them to the person."""

from __future__ import annotations

import shlex

from acpmux.wire import link


def _on(machine: str) -> list[str]:
    return [] if link.is_local(machine) else ["--machine", machine]


def restore(kept_id: str, machine: str) -> str:
    return shlex.join(["acpmux", "restore", kept_id, *_on(machine)])


def discard(kept_id: str, machine: str) -> str:
    return shlex.join(["acpmux", "gc", "--discard", kept_id, *_on(machine)])
