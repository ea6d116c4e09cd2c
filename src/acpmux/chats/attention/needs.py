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
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.results import Alert, Need, Why


def needs(chat: results.Chat, marks: Mapping[str, Mark]) -> list[Need]:
    """The most pressing first. The summary decides what holds, so a chat from before marks is not left out."""
    found: list[Need] = []

    def add(why: Why, command: str, message: str | None = None) -> None:
        mark = marks.get(why) or Mark(0, chat["activeAt"], "")
        said = mark.message if message is None else marking.brief(message)
        found.append({"why": why, "since": mark.since, "message": said, "command": command})

    status = chat["status"]
    if status == "waiting":
        add("waiting", "pending")
    if status == "failed" and chat["error"]:
        add("failed", "resume", chat["error"]["message"])
    if held := chat.get("heldMail"):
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
    """Complete a summary."""
    shown["usage"] = usage.shown(record.spent)
    is_owned = whereabouts.of(record).is_owned
    shown["unread"] = is_owned and "finished" in record.marks
    shown["needs"] = next(iter(needs(shown, record.marks)), None) if is_owned else None
    if record.alert_error:
        shown["alertError"] = record.alert_error


def alerts(chat: Chat, state: str) -> list[Alert]:
    """Those in this state that still hold. A reply waits until the queue is done."""
    if not chat.whereabouts.is_owned:
        return []
    holds: dict[Why, bool] = {
        "waiting": True,
        # A restore puts every chat in doubt at once, and the machines clear those that have no queue.
        "failed": bool(chat.state.queue) if chat.state.doubted else not chat.state.closed,
        "held": bool(chat.record.guarded),
        "finished": not chat.state.busy and not chat.state.failure,
    }
    marks = [(why, mark) for why in holds if holds[why] and (mark := chat.record.marks.get(why))]
    return [{"why": why, "seq": mark.seq, "message": mark.message} for why, mark in marks if mark.alert == state]


def mark_read(chat: Chat, seq: int | None = None) -> None:
    if (mark := chat.record.marks.get("finished")) and (seq is None or mark.seq <= seq):
        with chat.change(synced=False) as change:
            marking.drop(change, "finished")


def note_reading(chat: Chat, seq: int | None = None) -> None:
    """For a call that shows a reply. A move or a full disk must not keep the person from reading."""
    with suppress(AcpmuxError):
        mark_read(chat, seq)


def lose_watcher(chat: Chat, last_heard: float) -> None:
    """A laptop that goes to sleep seems to watch until its link times out. A turn that ended meanwhile is unread."""
    turn = next(chat.rows.prompts.turns(), None)
    if not turn or not turn.last_seq or "finished" in chat.record.marks:
        return
    ended = chat.rows.log.get(turn.last_seq)
    if (
        ended.kind == "turn_ended"
        and ended.at > last_heard
        and not any(each.by_person for each in chat.feed.subscriptions)
    ):
        with suppress(AcpmuxError), chat.change(synced=False) as change:
            marking.mark_ending(change, chat.rows, ended)


def watch(chat: Chat, subscription: Subscription) -> None:
    """The person is at the other end of this new subscription."""
    subscription.by_person = True
    if (mark := chat.record.marks.get("finished")) and subscription.cursor < mark.seq:
        note_reading(chat)
