"""Changing what a session's files say about their place, for agents that would go on working in the old folder."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from acpmux.wire.framing import Json


def _edited(line: bytes, edit: Callable[[Json], Json]) -> bytes:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):  # a crash cut it short
        return line
    if not isinstance(record, dict):
        return line
    changes = edit(record)
    if all(record.get(key) == value for key, value in changes.items()):
        return line
    text = json.dumps(record | changes, ensure_ascii=False, separators=(",", ":"))
    # Half of a surrogate pair has no UTF-8, and comes out as the JSON escape that it came in as.
    return text.encode(errors="backslashreplace") + b"\n"


def edit_records(file: Path, edit: Callable[[Json], Json]) -> None:
    """Lay what `edit` returns over each record of a JSON Lines file. A line that it does not change keeps its bytes."""
    edited = file.with_suffix(".edited")
    with file.open("rb") as lines, edited.open("wb") as output:
        output.writelines(_edited(line, edit) for line in lines)
    edited.replace(file)
