"""A progress bar on stderr, when that is a terminal."""

from __future__ import annotations

import os
import sys
import time
from typing import TYPE_CHECKING, Self

from acpmux.cli.command import Run
from acpmux.cli.output import display

if TYPE_CHECKING:
    from acpmux.wire.results import Progress

_WIDTH = 20
_KEEP_SECONDS = 0.6


class Bar:
    """Draws progress on one line, and erases that line when its `with` block ends."""

    def __init__(self, run: Run) -> None:
        self._visible = os.isatty(2) and not run.args.json and os.environ.get("TERM") != "dumb"
        self._measured_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if self._visible:
            columns = os.get_terminal_size(2).columns or 80
            print(f"\r\x1b[K{display.one_line(line, columns - 1)}", end="", file=sys.stderr, flush=True)

    def show(self, progress: Progress) -> None:
        if total := progress["total"]:
            self._measured_at = time.monotonic()
            share = max(0.0, min(1.0, progress["done"] / total))
            self._draw(f"{'█' * round(share * _WIDTH):░<{_WIDTH}} {share:.0%} {progress['text']}")
        # Both ends of a move report progress. A line with no total must not replace the bar of the end that has one.
        elif time.monotonic() > self._measured_at + _KEEP_SECONDS:
            self._draw(f"{progress['text']}…")
