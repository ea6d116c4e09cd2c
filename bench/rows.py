"""A entry of the table, and how its figures are taken."""

from __future__ import annotations

import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple


class Row(NamedTuple):
    figure: str
    measured: str
    target: str = ""
    holds: bool = True


def medians(rounds: int, *rivals: Callable[[], float]) -> list[float]:
    """The first round warms up, and does not count."""
    return [median(times[1:]) for times in zip(*([run() for run in rivals] for _ in range(rounds + 1)), strict=True)]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
