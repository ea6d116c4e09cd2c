"""What a chat needs of the person, and how a reply comes to be read."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from acpmux.chats import whereabouts
from acpmux.chats.attention import marking, usage
from acpmux.chats.chat import Chat
from acpmux.chats.feed import Subscription
from acpmux.store.chats import Record
from acpmux.store.marks import Mark
from acpmux.wire import results
from acpmux.wire.errors import SETUP_FAILED, AcpmuxError
from acpmux.wire.results import Alert, Need, Why


def needs(chat: results.Chat, marks: Mapping[str, Mark]) -> list[Need]:
    """All that a chat needs of the person, the most pressing first.

    The summary decides which needs there are, and the marks only add their time and text. So a need is listed even if
    it has no mark.
    """
    found: list[Need] = []

    def add(why: Why, command: str, message: str | None = None) -> None:
        mark = marks.get(why) or Mark(0, chat["activeAt"], "")
        said = mark.message if message is None else marking.brief(message)
        found.append({"why": why, "since": mark.since, "message": said, "command": command})

    status = chat["status"]
    if status == "waiting":
        add("waiting", "pending")
    if status == "failed" and chat["error"]:
        command = "setup" if chat["error"]["reason"] == SETUP_FAILED else "resume"
        add("failed", command, chat["error"]["message"])
    held = chat.get("heldMail")
    if held:
        messages = "1 message" if held == 1 else f"{held} messages"
        if chat.get("heldFrom"):
            add("held", "inbox", f"The guard holds {messages}, until `acpmux resume`.")
        else:
            add("held", "hand-back", f"You took it over, which holds {messages}.")
    if status == "closed" and chat["queued"]:
        add("stopped", "resume", f"{chat['queued']} queued")
    if chat.get("unread") and status != "running":
        add("finished", "last")
    return found


def describe(shown: results.Chat, record: Record) -> None:
    """Add to a chat's summary its usage, whether it is unread, and its most pressing need."""
    shown["usage"] = usage.shown(record.spent)
    is_owned = whereabouts.of(record).is_owned
    shown["unread"] = is_owned and "finished" in record.marks
    shown["needs"] = next(iter(needs(shown, record.marks)), None) if is_owned else None
    if record.alert_error:
        shown["alertError"] = record.alert_error


def alerts(chat: Chat, state: str) -> list[Alert]:
    """The chat's alerts that are in the given state and still true. A reply's waits until the queue is done."""
    if not chat.whereabouts.is_owned:
        return []
    still_true: dict[Why, bool] = {
        "waiting": True,
        # A restore puts every chat in doubt at once. Only a chat with a queue needs the person for that: linked
        # machines clear the others.
        "failed": bool(chat.state.queue) if chat.state.doubted else not chat.state.closed,
        "held": bool(chat.record.guarded),
        "finished": not chat.state.busy and not chat.state.failure,
    }
    found: list[Alert] = []
    for why, is_true in still_true.items():
        mark = chat.record.marks.get(why)
        if is_true and mark and mark.alert == state:
            found.append({"why": why, "seq": mark.seq, "message": mark.message})
    return found


def mark_read(chat: Chat, seq: int | None = None) -> None:
    """Mark the last reply as read. With `seq`, do so only if its turn had ended by that event."""
    mark = chat.record.marks.get("finished")
    if mark and (seq is None or mark.seq <= seq):
        with chat.change(synced=False) as change:
            marking.drop(change, "finished")


def note_reading(chat: Chat, seq: int | None = None) -> None:
    """Mark the reply as read if that is possible. A move or a full disk must not keep the person from reading it."""
    with suppress(AcpmuxError):
        mark_read(chat, seq)


def lose_watcher(chat: Chat, last_heard: float) -> None:
    """Mark a turn unread if it ended after its watcher was last heard from.

    A laptop that goes to sleep seems to watch until its link times out.
    """
    turn = next(chat.rows.prompts.turns(), None)
    if not turn or not turn.last_seq or "finished" in chat.record.marks:
        return
    ended = chat.rows.log.get(turn.last_seq)
    if ended.kind == "turn_ended" and ended.at > last_heard and not chat.feed.is_watched:
        with suppress(AcpmuxError), chat.change(synced=False) as change:
            marking.mark_ending(change, chat.rows, ended)


def watch(chat: Chat, subscription: Subscription) -> None:
    """Note that the person follows a new subscription. An unread reply that it replays counts as read."""
    subscription.by_person = True
    mark = chat.record.marks.get("finished")
    if mark and subscription.cursor < mark.seq:
        note_reading(chat)
