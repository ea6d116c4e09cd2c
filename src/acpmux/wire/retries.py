"""Which failed calls a client sends again. The web app gets the same rule from `make docs`."""

from acpmux.wire.framing import Json
from acpmux.wire.repeatable import REPEATABLE

ATTEMPTS = 10
"""How often a call is sent before its error is given to the caller."""
DID_NOTHING = ("chat.transferred",)
"""A call that failed for one of these reasons had no effect, so any call may be sent again."""
OUTCOME_UNKNOWN = ("daemon.disconnected", "machine.disconnected")
"""A call that failed for one of these reasons may have taken effect, so only a repeatable one is sent again."""


def is_repeatable(method: str, params: Json) -> bool:
    """Whether the method's entry allows a repeat of a call with these parameters."""
    if method not in REPEATABLE:
        return False
    needed = REPEATABLE[method]
    return needed is None or params.get(needed) is not None


def may_retry(reason: str, *, repeatable: bool) -> bool:
    """Whether a call that failed for this reason is sent again."""
    return reason in DID_NOTHING or (repeatable and reason in OUTCOME_UNKNOWN)
