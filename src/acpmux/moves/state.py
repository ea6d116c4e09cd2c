"""The states of a move at the daemon that drives it, and what a new command does about a move that is unfinished. Pure.

A move that succeeds takes the actions check, precopy, freeze, stage, adopt and release, in that order. One that stops
takes back what it did: discard at the destination, and thaw at the source. If the answer to adopt is lost, the action
verdict asks the destination which of the two it is.

Invariants:

- The source is thawed only if adopt was never sent, or the destination has said that it never will adopt.
- The source is released only after the destination has adopted.
- Each state is stored before its action is sent, and every action can be sent again. So a new daemon needs only the
  stored state to go on.

A stopped move never goes forward again. Its retry is a new move, since the destination's "never" is for good.
"""

from __future__ import annotations

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from acpmux.wire.results import Error

Action = Literal["check", "precopy", "freeze", "stage", "adopt", "verdict", "release", "thaw", "discard"]

FORWARD: tuple[Action, ...] = ("check", "precopy", "freeze", "stage", "adopt", "release")
BEFORE_ADOPT = FORWARD[: FORWARD.index("adopt")]


class State(Struct, frozen=True, omit_defaults=True):
    """How far a move has got. It is over when `todo` is empty."""

    todo: tuple[Action, ...] = ("check",)
    """The actions that are under way or owed. If there are two they go to different ends, and neither waits."""
    adopted: bool = False
    stop: Error | None = None
    """Why the move no longer goes forward."""

    @property
    def may_be_frozen(self) -> bool:
        """Whether the chats may be frozen at the source, so that they run nowhere."""
        return not {"freeze", "stage", "adopt", "verdict", "thaw"}.isdisjoint(self.todo)

    @property
    def can_call_off(self) -> bool:
        """Whether the move goes forward, and the destination has not yet been asked to adopt."""
        return any(action in BEFORE_ADOPT for action in self.todo)

    @property
    def affects_chats(self) -> bool:
        """Whether the move has more left to do than to clear away what it staged."""
        return self.todo not in ((), ("discard",))


def awaiting_verdict(why: Error) -> State:
    """The state of a move that the destination may or may not have adopted."""
    return State(("verdict",), stop=why)


class Done(Struct, frozen=True):
    """An action has succeeded."""

    action: Action


class Failed(Struct, frozen=True):
    """An action has failed, and may or may not have taken effect. A restart of the driver counts as this."""

    action: Action
    error: Error


class Judged(Struct, frozen=True):
    """The destination has said whether it adopted the chats. If it has not, it never will."""

    adopted: bool


class Abandoned(Struct, frozen=True):
    """The chat went on at the source as a new chat, so only the destination is owed anything."""


Event = Done | Failed | Judged | Abandoned


def step(state: State, event: Event) -> State:
    """The state after the event. An event about an action that is not owed changes nothing."""
    match event:
        case Done(action) if action in state.todo and action in FORWARD[:-1]:
            return State((FORWARD[FORWARD.index(action) + 1],), adopted=action == "adopt")
        case Done(action) if action in state.todo and action != "verdict":
            return replace(state, todo=tuple(owed for owed in state.todo if owed != action))
        case Failed("check" | "precopy" as action, error) if action in state.todo:
            return State(("discard",), stop=error)
        case Failed("freeze" | "stage" as action, error) if action in state.todo:
            return State(("thaw", "discard"), stop=error)
        case Failed("adopt", error) if "adopt" in state.todo:
            return awaiting_verdict(error)
        case Judged(adopted=True) if "verdict" in state.todo:
            return State(("release",), adopted=True)
        case Judged(adopted=False) if "verdict" in state.todo:
            return replace(state, todo=("thaw",))
        case Abandoned():
            return State(() if state.adopted else ("discard",))
    return state


class Wish(Struct, frozen=True):
    """What a new command asks for, in terms of the chat's earlier move."""

    to_destination: bool
    """The command sends the chat where the earlier move does."""
    to_source: bool
    """The command sends the chat where the earlier move began."""
    dry_run: bool


Decision = Literal["ignore", "refuse", "join", "call_off", "retry", "report"]
"""What a new command does about the chat's earlier move.

- ignore: plan the command's own move, as if there were no other.
- refuse: answer that a move is in progress.
- join: wait for the earlier move, and give its outcome.
- call_off: stop the earlier move, and wait until it has been taken back.
- retry: try again what the earlier move still owes, and wait for that.
- report: change nothing, and say how the earlier move stands.
"""


def decide(state: State, wish: Wish, *, is_running: bool) -> Decision:
    """`is_running` says whether the earlier move's driver is at work now."""
    if not state.todo:
        return "ignore"
    if is_running and not state.stop:  # it is going forward
        if wish.dry_run:
            return "refuse"
        if wish.to_destination:
            return "join"
        if wish.to_source and state.can_call_off:
            return "call_off"
        return "refuse"
    if wish.dry_run:
        return "report" if state.may_be_frozen else "ignore"
    if wish.to_destination or state.affects_chats:
        return "retry"
    return "ignore"  # what is left to clear away is on a machine that this command does not need


def answers_command(state: State, wish: Wish) -> bool:
    """After call_off or retry: whether the earlier move's outcome is the command's. If not, the command goes on."""
    if state.may_be_frozen:
        return True
    if not state.adopted:
        return False
    # A source that has not been released still counts the chat as its own, so it cannot take the chat back yet.
    # A move to any third machine is free to begin.
    return wish.to_destination or (wish.to_source and bool(state.todo))
