"""Whether this machine has a chat: a pure state machine, read from the chat's record and stored in it.

    here --Froze--> freezing --Sealed--> sealed --Released--> forwarding --Forwarded--> away
      ^                 |                  |                      |                      |
      +-----Thawed------+------------------+                      |                      |
      +-----Adopted-----------------------------------------------+----------------------+---- arriving

- here: this machine owns the chat, and no move has stopped it.
- freezing: a move waits for the running turn and then for the agent to end. No further turn begins.
- sealed: the log is complete and is being copied. A new prompt waits outside the log, and follows the chat.
- forwarding: another machine owns the chat, but has not yet confirmed that it has the prompts that waited.
- away: another machine owns the chat. This one keeps its record and its log from before.
- arriving: the chat has never been here, and a move is copying its log. A chat that comes back stays away meanwhile.

Invariants:

- This machine owns the chat in `here`, `freezing` and `sealed`, and nothing runs it in any other state.
- A chat is released only when sealed, so the destination has the whole log.
- The epoch counts the chat's moves. Adopted raises it by one, and a record that stays behind keeps the old one.
- A prompt waits only in `sealed` and `forwarding`. Whoever applies an event that leaves those states first queues the
  waiting prompts, passes them on, or tells the person that they were dropped.

Only this module reads or sets `Record.freeze` and `Record.away`, apart from the repair of a damaged store, which lies
in a lower layer. Being in doubt after a restore is not a state here: such a chat is `here`, with a failure that pauses
it (see `doubt`). The turn machine has a flag of its own, `frozen`, which `freezing` sets with Froze and Thawed.
"""

from __future__ import annotations

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from acpmux.store.chats import Away, Freeze, Record

State = Literal["here", "freezing", "sealed", "forwarding", "away", "arriving"]

Act = Literal["work", "change", "prompt", "removal"]
"""What can be asked of a chat.

- work: anything that needs its agent from now on, such as a turn, a steer, a fork or a change of folder.
- change: a write to its log, queue or settings, by anyone but its move.
- prompt: taking a prompt, which may have to wait.
- removal: deleting what this machine has of it.
"""

_ACCEPTS: dict[State, tuple[Act, ...]] = {
    "here": ("work", "change", "prompt", "removal"),
    "freezing": ("change", "prompt"),
    "sealed": ("prompt",),
    "forwarding": (),
    "away": ("removal",),
    "arriving": ("removal",),
}
_OWNED: tuple[State, ...] = ("here", "freezing", "sealed")
_NEVER_HERE = Away(None)


class Whereabouts(Struct, frozen=True):
    """A chat's state, with what is known of its move."""

    state: State
    move: Freeze | None = None
    """The move that froze it, in `freezing`, `sealed` and `forwarding`."""
    went_to: str | None = None
    """The id of the daemon that it left for, in `forwarding` and `away`."""
    machine_name: str = ""
    """What the person calls that daemon's machine."""
    root: str | None = None
    """The folder of this machine that left with it."""

    @property
    def is_owned(self) -> bool:
        """Whether the chat is this machine's. If not, this machine has only a record of it."""
        return self.state in _OWNED

    @property
    def is_frozen(self) -> bool:
        """Whether the chat is still this machine's, and a move has stopped it."""
        return self.state in ("freezing", "sealed")

    @property
    def waiting_prompts(self) -> list[str]:
        """The ids of the prompts that came after the log was sealed."""
        return self.move.late_prompts if self.move else []

    def accepts(self, act: Act) -> bool:
        return act in _ACCEPTS[self.state]


_HERE = Whereabouts("here")
_ARRIVING = Whereabouts("arriving")


def of(record: Record) -> Whereabouts:
    freeze = record.freeze
    away = record.away
    if away is None:
        if freeze is None:
            return _HERE
        return Whereabouts("sealed" if freeze.sealed else "freezing", freeze)
    if away.daemon_id is None:
        return _ARRIVING
    return Whereabouts("forwarding" if freeze else "away", freeze, away.daemon_id, away.host, away.root)


def placeholder(chat_id: str, name: str) -> Record:
    """The record of an `arriving` chat, which gives its log a place until its own record comes."""
    return Record(chat_id, name, "", "", "deny-all", 0, away=_NEVER_HERE)


class Froze(Struct, frozen=True):
    """A move to the daemon `destination` has stopped the chat. `root` is the folder that travels with it."""

    move_id: str
    destination: str
    root: str
    at: float


class Sealed(Struct, frozen=True):
    """The chat's agent has ended, so its log is complete."""

    at: float


class PromptKept(Struct, frozen=True):
    """A prompt came that the sealed log cannot take."""

    prompt_id: str


class Thawed(Struct, frozen=True):
    """The move will never finish, and the chat goes on here."""


class Released(Struct, frozen=True):
    """The destination, which the person calls `machine_name`, has adopted the chat."""

    machine_name: str


class Forwarded(Struct, frozen=True):
    """The prompts that waited have reached the chat's owner, or the chat has been removed there."""


class Adopted(Struct, frozen=True):
    """This machine has taken the chat, which had the epoch `source_epoch` on the machine that it left."""

    source_epoch: int


class Yielded(Struct, frozen=True):
    """After this machine's store was restored, the chat has turned out to be another daemon's."""

    daemon_id: str
    machine_name: str
    root: str | None
    epoch: int


class Revived(Struct, frozen=True):
    """The chat's owner was restored and has lost it. If prompts still wait here, Thawed must follow."""

    epoch: int


class StartedAnew(Struct, frozen=True):
    """The chat's history goes on here under a new id, whatever became of the old one."""


Event = Froze | Sealed | PromptKept | Thawed | Released | Forwarded | Adopted | Yielded | Revived | StartedAnew


class ImpossibleEvent(Exception):
    """An event came in a state that does not allow it, which is a bug in the caller."""


def step(record: Record, event: Event) -> Record:
    """The record after the event. The caller stores it."""
    now = of(record)
    move = now.move
    match event:
        case Froze(move_id, destination, root, at) if now.state == "here":
            return replace(record, freeze=Freeze(move_id, destination, root, at))
        case Sealed(at) if move and now.state == "freezing":
            return replace(record, freeze=replace(move, sealed=True, at=at))
        case PromptKept(prompt_id) if move and now.state == "sealed":
            return replace(record, freeze=replace(move, late_prompts=[*move.late_prompts, prompt_id]))
        case Thawed() if now.is_frozen:
            return replace(record, freeze=None)
        case Released(machine_name) if move and now.state == "sealed":
            return replace(record, away=Away(move.destination, machine_name, move.root))
        case Forwarded() if now.state == "forwarding":
            return replace(record, freeze=None)
        case Adopted(source_epoch) if not now.is_owned:
            return replace(record, freeze=None, away=None, epoch=source_epoch + 1)
        case Yielded(daemon_id, machine_name, root, epoch) if now.is_owned:
            return replace(record, freeze=None, away=Away(daemon_id, machine_name, root), epoch=epoch)
        case Revived(epoch) if now.went_to:
            return replace(record, away=None, epoch=epoch)
        case StartedAnew():
            return replace(record, freeze=None, away=None, epoch=0)
    raise ImpossibleEvent(f"{event} came for a chat that is {now.state}.")
