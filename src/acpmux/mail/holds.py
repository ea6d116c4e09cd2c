"""Mail that waits for the person: from a loop or a sandbox until `resume`, or from a manager until Hand back."""

from __future__ import annotations

from msgspec.structs import replace

from acpmux.chats import labels, managers
from acpmux.chats import turn_events as on
from acpmux.chats.attention import marking
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.mail import letters
from acpmux.store.chats import TAKEN_OVER as TAKEN_OVER
from acpmux.store.chats import Record
from acpmux.store.mail import MailEntry
from acpmux.wire.methods.mail import Letter

SANDBOXED = "sandboxed"
_WHY = {
    SANDBOXED: "it is sandboxed, and this chat could do for it what it may not do itself",
    "alternating": "the chats have been answering each other with no work in between",
    "repeating": "it has sent nearly the same message several times with no work in between",
    "cap": "the chats have written very many messages since the person last prompted them",
}


def advice(letter: Letter, reason: str) -> str:
    """What the sender of a held message is told."""
    if reason == TAKEN_OVER:
        why = f"The person has taken {letter.to_name} over"
        until = "they hand it back"
    elif reason == SANDBOXED:
        why = f"You are in a sandbox, and {letter.to_name} is outside it"
        until = "the person lets it through"
    else:
        why = f"The guard sees a loop ({reason})"
        until = "the person lets it through"
    return f"{why}, so it is held until {until}. It is stored: do not send it again, or in other words."


def is_taken_over(change: Change) -> bool:
    return managers.TAKE_OVER_TAG in change.record.tags


def is_from_manager(chat: Chat, change: Change, letter: Letter) -> bool:
    """Whether a take-over holds this message."""
    if not is_taken_over(change) or letter.by_person or not letter.sender:
        return False
    chief = chat.chiefs.get(letter.sender, letter.chief)
    is_chief = managers.presides(chief, managers.group_of(change.record.tags))
    return is_chief or letter.sender in (chat.parent, change.record.delegator)


def guard_reason(record: Record, sender: str) -> str | None:
    """Why this sender's mail is held, apart from a take-over. None if it is not."""
    return next((reason for reason in record.holds.get(sender, ()) if reason != TAKEN_OVER), None)


def count(chat: Chat, change: Change, entry: MailEntry, by: int = 1) -> None:
    """Keep the record's tally of held mail, which a list reads, and tell the person when the guard begins to hold."""
    if entry.state != "held":
        return
    sender = str(entry.letter.sender)
    reason = str(entry.reason)
    if by > 0 and reason in _WHY and not guard_reason(change.record, sender):
        cause = f"Mail from {entry.letter.sender_name} is held: {_WHY[reason]}."
        text = f"{cause} `acpmux inbox {chat.name} --held` shows it, and `acpmux resume {chat.name}` lets it through."
        seq = change.log("mail_held", {"reason": reason, "message": text, "from": sender})
        marking.mark_held(change, seq, cause)
        change.note("mail.held", text)
    tally = dict(change.record.holds.get(sender, {}))
    tally[reason] = tally.get(reason, 0) + by
    holds = change.record.holds | {sender: {why: number for why, number in tally.items() if number > 0}}
    change.update(holds={who: reasons for who, reasons in holds.items() if reasons})


def _let_through(chat: Chat, change: Change, entries: list[MailEntry]) -> None:
    for entry in entries:
        count(chat, change, entry, -1)
        # The person has looked, so its chain and its pair start anew.
        letter = replace(entry.letter, hops=0, length=0)
        change.settle(replace(entry, letter=letter), "queued")
        change.queue_mail(letter, letters.envelope(letter), at_once=entry is entries[-1])
    if entries:
        change.writes.append(chat.rows.mail.reset_counts)


def release(chat: Chat, change: Change, sender: str | None = None, *, on_purpose: bool = False) -> None:
    """Queue what the guard holds, from one sender or from all.

    Mail from a sandbox is queued only `on_purpose`, since a person who prompts a chat has not agreed to that mail.
    """
    if change.record.holds:
        staying = (TAKEN_OVER,) if on_purpose else (TAKEN_OVER, SANDBOXED)
        held = (entry for entry in chat.rows.mail.held() if entry.reason not in staying)
        _let_through(chat, change, [entry for entry in held if sender in (None, entry.letter.sender)])


def release_now(chat: Chat, sender: str | None = None, *, on_purpose: bool = False) -> None:
    """Run `release` as a change of its own."""
    if chat.record.guarded and chat.whereabouts.accepts("change"):
        with chat.change() as change:
            release(chat, change, sender, on_purpose=on_purpose)


def _hold_managers_mail(chat: Chat, change: Change) -> None:
    queued = (chat.rows.mail.get(prompt.prompt_id, sent=False) for prompt in change.state.queue)
    guarded = (entry for entry in chat.rows.mail.held() if entry.reason not in (TAKEN_OVER, SANDBOXED))
    for entry in [*filter(None, queued), *guarded]:
        if is_from_manager(chat, change, entry.letter):
            count(chat, change, entry, -1)
            count(chat, change, change.settle(entry, "held", TAKEN_OVER))
            change.apply(on.Dequeued(entry.letter.id))


def tag(chat: Chat, add: dict[str, str], remove: list[str]) -> None:
    """Change tags, and with them what a take-over holds."""
    with chat.change() as change:
        labels.tag(change, add, remove)
        if is_taken_over(change) != managers.is_taken_over(chat):
            change.log("hold_changed", {"held": is_taken_over(change)})
        if is_taken_over(change):
            _hold_managers_mail(chat, change)
        elif change.record.holds:
            _let_through(chat, change, [entry for entry in chat.rows.mail.held() if entry.reason == TAKEN_OVER])
