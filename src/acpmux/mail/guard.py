"""The guard against agents that only talk: a pair's counts and an event in, counts and a verdict out. Pure.

Invariants:

- Only a message that passes is counted, so holding one never brings the next nearer to being held.
- Progress by either chat ends a run of near-copies. Only the person or the passing of time lifts the cap.

A chain's counts travel in its messages, so a ring over any number of chats and machines needs no shared state.
"""

from __future__ import annotations

import itertools
from difflib import SequenceMatcher

from msgspec import Struct
from msgspec.structs import replace

from acpmux.store.config import GuardConfig
from acpmux.wire.methods.mail import Letter
from acpmux.wire.results import GuardReason

_SHORT_CHARS = 300


class Counts(Struct, frozen=True, omit_defaults=True):
    """What one chat keeps about another."""

    times: tuple[float, ...] = ()
    """When the latest messages between them were written, in either direction."""
    last: str = ""
    """The body that the other sent last."""
    copies: int = 0
    worked: tuple[int, int] = (0, 0)
    """The last progress of the other chat and of this one, at the time when `last` came."""


class Wrote(Struct, frozen=True):
    """This chat has written to the other one."""

    at: float


class Arrived(Struct, frozen=True):
    """A message from the other chat has come."""

    letter: Letter
    worked: int
    """The recipient's last progress."""


def likeness(first: str, second: str) -> float:
    """How alike two texts are, from 0 to 1. Letter case and spacing do not count."""
    words = first.casefold().split(), second.casefold().split()
    if min(map(len, words)) < 2 or max(len(first), len(second)) <= _SHORT_CHARS:
        ours, theirs = (" ".join(side)[:_SHORT_CHARS] for side in words)
        return SequenceMatcher(None, ours, theirs, autojunk=False).ratio()
    # SequenceMatcher takes quadratic time, so long texts are compared by their pairs of words.
    some, others = (set(itertools.pairwise(side)) for side in words)
    return 2 * len(some & others) / (len(some) + len(others))


def _counted(config: GuardConfig, times: tuple[float, ...], at: float) -> tuple[float, ...]:
    return (*times, at)[-config.cap_messages - 1 :]


def step(config: GuardConfig, counts: Counts, event: Wrote | Arrived) -> tuple[Counts, GuardReason | None]:
    """The counts after an event, and the reason to hold the message if there is one."""
    if isinstance(event, Wrote):
        return replace(counts, times=_counted(config, counts.times, event.at)), None
    letter = event.letter
    # The sender has counted fewer when the person has prompted it since.
    earlier = counts.times[max(0, len(counts.times) - letter.tally) :]
    idle = letter.worked <= counts.worked[0] and event.worked <= counts.worked[1]
    again = earlier and idle and likeness(counts.last, letter.body) >= config.likeness
    times = _counted(config, earlier, letter.at)
    copies = counts.copies + 1 if again else 1
    after = Counts(times, letter.body, copies, (letter.worked, event.worked))
    if letter.hops >= config.alternating:
        return counts, "alternating"
    if after.copies >= config.repeating:
        return counts, "repeating"
    recent = sum(letter.at - at < config.cap_seconds for at in times)
    if letter.length >= config.cap_chain or recent > config.cap_messages:
        return counts, "cap"
    return after, None
