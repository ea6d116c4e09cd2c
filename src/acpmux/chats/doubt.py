"""A chat whose store was restored from an older copy: pausing it, and fitting it to a newer copy elsewhere.

Such a chat is in doubt, since it may have moved or done its queued work after the copy was made.
moves/restore/recovery.py decides when each of these functions is called.
"""

from __future__ import annotations

from msgspec.structs import replace

from acpmux.chats import freezing, turn, whereabouts
from acpmux.chats import turn_events as on
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.roster import Roster
from acpmux.store.chats import pack
from acpmux.store.prompts import WholePrompt
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.events import Kind

REASON = "chat.in_doubt"
_LANDMARKS = 100
_WORK: tuple[Kind, ...] = ("prompt_queued", "turn_started", "steer_sent")
_RESTORED = "The store was restored from an older copy. What was said after that copy may be missing above."


def doubted(message: str) -> on.Doubted:
    """The event that puts a chat in doubt, with `message` as the reason that the person sees."""
    return on.Doubted(AcpmuxError(REASON, message, retryable=True).summary())


def pause(chat: Chat, message: str) -> None:
    """Put a chat in doubt. It runs nothing until `lift` is called, or the person resumes it."""
    with chat.change(synced=False, of_move=True) as change:
        if not chat.state.doubted:
            change.note("store.restored", _RESTORED)
        change.apply(doubted(message))
        if chat.whereabouts.is_frozen:  # its move has ended since, one way or the other
            freezing.thaw(chat, change)


def explain(chat: Chat, message: str) -> None:
    """Replace the reason that a chat in doubt shows."""
    if chat.state.failure and chat.state.failure["message"] != message:
        chat.apply(doubted(message))


def lift(chat: Chat) -> None:
    """End a chat's doubt, so that it runs again."""
    chat.apply(on.DoubtLifted())


def last_work(chat: Chat) -> int:
    """The number of the last event that gave the chat work. A copy with none of its own can be cut short."""
    event = next(chat.rows.log.scan(1, chat.progress.last_seq, _WORK, backwards=True), None)
    return event.seq if event else 0


def landmarks(chat: Chat) -> list[tuple[int, float]]:
    """The numbers and times of some late events, by which another machine finds where two logs part."""
    last = chat.progress.last_seq
    work = last_work(chat)
    events = [*chat.rows.log.scan(work, work), *chat.rows.log.scan(max(1, last - _LANDMARKS), last)]
    return [(event.seq, event.at) for event in events]


def shared_until(chat: Chat, theirs: list[tuple[int, float]]) -> int:
    """The last of another copy's `landmarks` that this log has too, or 0.

    A log only grows, so two that have an event with the same number and time are the same up to there.
    """
    same = (seq for seq, at in theirs if any(event.at == at for event in chat.rows.log.scan(seq, seq)))
    return max(same, default=0)


def _prompts_until(chat: Chat, seq: int) -> list[WholePrompt]:
    """The chat's prompts as of the event `seq`. One that was running then has an unknown outcome."""
    kept: list[WholePrompt] = []
    for row in chat.rows.prompts.export():
        if row.last_seq and row.last_seq <= seq:
            kept.append(row)
        elif row.first_seq and row.first_seq <= seq:
            kept.append(row._replace(status="outcome_unknown", last_seq=None, content=None))
    return kept


def become_record(roster: Roster, chat: Chat, yielded: whereabouts.Yielded, shared: int) -> None:
    """Keep only a record of a chat, as if it had moved to its true owner.

    Its log is cut after `shared`, where the owner's begins to differ, since a move back only appends to it.
    """
    record = replace(whereabouts.step(chat.record, yielded), marks={})
    state = turn.State()
    progress = replace(chat.progress, state=pack(state), last_seq=shared)
    with chat.db.transaction(synced=True):
        chat.rows.prompts.replace_all(_prompts_until(chat, shared))
        chat.rows.log.truncate(shared)
        chat.rows.save_progress(progress)
        chat.rows.save_record(record)
    chat.record = record
    chat.state = state
    chat.progress = progress
    chat.feed.last_seq = shared
    roster.file_away(chat)


def revive(roster: Roster, kept: Chat, epoch: int, message: str) -> None:
    """Own a chat again of which only a record was kept. It is in doubt, since its queued prompts may have run."""
    name = kept.name if roster.is_free(kept.name) else roster.free_name(kept.name, ())
    record = replace(whereabouts.step(kept.record, whereabouts.Revived(epoch)), name=name)
    change = Change(kept.rows, record, replace(kept.state, frozen=False), kept.progress, synced=True)
    change.note("store.restored", message)
    change.apply(doubted(message))
    if whereabouts.of(record).is_frozen:
        freezing.thaw(kept, change)
    change.log_status()
    with kept.db.transaction(synced=True):
        kept.rows.log.truncate(kept.progress.last_seq)
        change.write(everything=True)
    roster.arrive(kept.rows)
