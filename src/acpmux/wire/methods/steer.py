"""The entry of the method table that puts a prompt into a running turn."""

from acpmux.wire.params import Send
from acpmux.wire.results import Accepted
from acpmux.wire.table import Access, Repeat, add


class Steered(Accepted):
    joined: str | None
    """The `promptId` of the turn that it went into, which logs a `steered` event. None when it was queued instead."""
    why: str | None
    """Why it could not join the turn that runs, in a sentence for the person."""


STEER = add(
    "_acpmux/steer",
    Send,
    Steered,
    Access.PERSON,
    "Put a prompt into the running turn, or else queue it. A repeated id sends nothing.",
    "steer-v1",
    repeat=Repeat.WITH_PROMPT_ID,
)
