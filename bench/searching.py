"""Search over 1,000,000 events, and what building their index does to chats that work meanwhile."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from acpmux.store.search import search_index
from bench import figures, paths, wordy_agent
from bench.rows import Row, medians, timed
from tests.mux import Mux

EVENTS = 1_000_000
_CHATS = 10
_FLOOD = 30_000
_SHORT_FLOOD = 5_000
_QUERIES = {
    "the commonest word": "the",
    "four common words": " ".join(wordy_agent.COMMON),
    "a rare word": "word9000",
    "a common and a rare word": "the word9000",
    "common words side by side": "file.file.test.and",
}


def fill(mux: Mux) -> None:
    with open(mux.paths.config, "a") as config:
        config.write(f"[agents.wordy]\ncommand = {json.dumps([sys.executable, '-I', wordy_agent.__file__])}\n")
    for number in range(_CHATS):
        mux.client.submit(chat := mux.new(f"chat-{number}", agent="wordy"), str(EVENTS // _CHATS))
        mux.client.wait(chat)


def _is_whole(mux: Mux) -> bool:
    return not mux.client.search("the")["unreachable"]


def _finish_index(mux: Mux) -> None:
    while not _is_whole(mux):
        pass


def _forget_index(mux: Mux) -> None:
    mux.run("daemon", "stop")
    search_index.delete(str(mux.home / "search.db"))
    mux.run("daemon", "start")
    while not Path(mux.home, "search.db").exists():
        time.sleep(0.05)


def queries(mux: Mux) -> Iterator[Row]:
    def find(words: str, *chats: str) -> None:
        assert mux.client.search(words, chats=chats)["hits"]

    def find_new() -> float:
        mux.say("chat-0", "100")
        return timed(partial(find, "the"))

    ways = {name: partial(timed, partial(find, words)) for name, words in _QUERIES.items()}
    ways["the commonest, in the oldest chat"] = partial(timed, partial(find, "the", "chat-0"))
    ways["just after a turn"] = find_new
    for name, seconds in zip(ways, medians(20, *ways.values()), strict=True):
        yield Row(f"Search: {name}", f"{1000 * seconds:.1f} ms", "at most 100 ms", seconds <= 0.1)


def _streaming(mux: Mux) -> list[float]:
    """Chunks a second through direct pipes and through the daemon."""
    with paths.direct(mux.folder) as pipes, paths.through_daemon(mux) as daemon:
        return [_FLOOD / each for each in medians(3, partial(pipes.turn, _FLOOD), partial(daemon.turn, _FLOOD))]


def searching(mux: Mux) -> Iterator[Row]:
    fill(mux)
    _forget_index(mux)
    yield Row(f"While {EVENTS:,} events are being indexed:", "")
    yield from figures.turns(mux)
    limit, ours = _streaming(mux)
    assert not _is_whole(mux), "The index was built before those figures were taken."
    rest = timed(partial(_finish_index, mux))
    with paths.through_acpx(mux) as acpx:
        # The same turns as in `streaming`, so that the two figures compare.
        _, peer = (size / medians(3, partial(acpx.turn, size))[0] for size in (_SHORT_FLOOD, _FLOOD))
    yield Row("Chunks a second, relayed and stored", f"{ours:,.0f}")
    yield Row("  against acpx", f"{ours / peer:.0f}x", "at least 30x", ours >= 30 * peer)
    yield Row("  against direct pipes", f"1/{limit / ours:.1f}", "at least 1/8", ours >= limit / 8)
    yield Row("  against the same with the index built", f"{ours / _streaming(mux)[1]:.2f}x")
    _finish_index(mux)
    size = os.path.getsize(mux.home / "search.db")
    yield Row("Building the rest of the index", f"{rest:.0f} s")
    yield Row("  its size, to the store's", f"{size >> 20} MiB, {size / os.path.getsize(mux.paths.store):.2f}x")
    yield from queries(mux)
