"""What a chat's record keeps of the events that want the person, and of its agent's usage."""

from __future__ import annotations

from msgspec import Struct


class Mark(Struct, frozen=True, omit_defaults=True):
    """An event that wants the person. It is dropped once they have dealt with it."""

    seq: int
    since: float
    message: str
    alert: str = "due"
    """`due`, `sent`, or `none` for one that is only listed."""


class Spent(Struct, frozen=True, omit_defaults=True):
    """The tokens and money that a chat has used so far, and how full its agent's context is."""

    tokens: dict[str, int] = {}
    context: tuple[int, int] | None = None
    cost: dict[str, float] = {}
    meter: tuple[str | None, str, float] | None = None
    """The agent's last running total: its session, the currency and the amount."""
    token_meter: dict[str, int] | None = None
    """The agent's last running totals of tokens. None for an agent that reports each turn's own."""
