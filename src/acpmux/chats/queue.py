"""Accepting prompts, and editing the ones that wait."""

from __future__ import annotations

import os
import re

import msgspec

from acpmux.chats import freezing
from acpmux.chats import turn_events as on
from acpmux.chats.chat import Chat
from acpmux.store.prompts import Prompt, is_own
from acpmux.wire import acp, limits, results
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.framing import Json
from acpmux.wire.text import prompt_text


def new_id() -> str:
    return os.urandom(8).hex()


def _for_agent(chat: Chat, block: Json) -> Json:
    kind, resource = block["type"], block.get("resource", {})
    needs = {"image": "image", "audio": "audio", "resource": "embeddedContext"}.get(kind)
    if not needs or chat.offer.can("promptCapabilities", needs):
        return block
    if kind == "resource" and resource.get("text") is not None:
        return {"type": "text", "text": f"{resource['uri']}:\n{resource['text']}"}
    raise invalid(f"{chat.record.agent} does not take {'binary files' if kind == 'resource' else kind} in a prompt.")


class _Content(msgspec.Struct):
    """msgspec keeps what it has worked out about a struct, and not about a bare list."""

    prompt: list[acp.ContentBlock]


def checked(chat: Chat, content: list[Json]) -> list[Json]:
    try:
        blocks = msgspec.convert({"prompt": content}, _Content).prompt
    except (msgspec.ValidationError, UnicodeError) as error:
        raise invalid(f"The prompt is not ACP content: {error}.") from None
    if all(isinstance(block, acp.Text) and not block.text.strip() for block in blocks):
        raise invalid("The prompt is empty.")
    return [_for_agent(chat, block) for block in content]


def waiting_ids(chat: Chat) -> list[str]:
    """Those in the queue, and then those that came while it was frozen."""
    return [each.prompt_id for each in chat.state.queue] + chat.whereabouts.waiting_prompts


def check_room(chat: Chat) -> None:
    chat.state.check_undoubted()
    if len(chat.state.queue) + len(chat.whereabouts.waiting_prompts) >= limits.QUEUED_PROMPTS:
        message = f"{chat.record.name} is at the limit of {limits.QUEUED_PROMPTS} queued prompts. Wait, or remove some."
        raise AcpmuxError("limit.queue", message, retryable=True)


def accept(chat: Chat, content: list[Json], prompt_id: str | None) -> Prompt:
    """Store a prompt of the person's. An id that the chat has seen stores nothing, and gives the earlier prompt."""
    if re.fullmatch(r"msg_[0-9a-f]{24}", prompt_id or ""):
        raise invalid(f"That is the id of a message. Give the prompt another: {prompt_id}")
    if is_own(prompt_id or ""):
        raise invalid(f"Such ids are for turns that the agent begins. Give the prompt another: {prompt_id}")
    if prompt_id and (seen := chat.rows.prompts.get(prompt_id)):
        return seen
    check_room(chat)
    prompt_id = prompt_id or new_id()
    chat.check_accepts("prompt")
    if not chat.whereabouts.accepts("change"):
        return freezing.keep_for_later(chat, prompt_id, None, checked(chat, content))
    with chat.change() as change:
        # An agent whose folder was renamed would make the old one again. Its next start says what to do instead.
        if not os.path.isdir(chat.record.cwd):
            change.apply(on.IdleExpired())
        change.accept(prompt_id, None, checked(chat, content))
    running = chat.state.turn is not None and chat.state.turn.prompt_id == prompt_id
    return Prompt(prompt_id, "running" if running else "queued", None, change.events[0].seq)


def ahead_of(chat: Chat, prompt_id: str) -> int:
    """How many turns must end before this prompt's begins."""
    places = (
        place for place, each in enumerate(chat.state.queue, bool(chat.state.turn)) if each.prompt_id == prompt_id
    )
    return int(next(places, 0))


def listed(chat: Chat) -> results.Queue:
    queue: list[results.QueuedPrompt] = []
    for prompt_id in waiting_ids(chat):
        sender, content = chat.rows.prompts.waiting(prompt_id)
        queue.append({"promptId": prompt_id, "prompt": prompt_text(content), "sender": sender})
        if mail := chat.rows.mail.get(prompt_id, sent=False):
            who = "acpmux" if mail.letter.kind == "notice" else mail.letter.sender_name or "the person"
            queue[-1]["prompt"] = f"[mail from {who}] {mail.letter.body}"
    return {"sessionId": chat.id, "paused": chat.state.paused, "queue": queue}


def _waiting(chat: Chat, prompt_id: str) -> str:
    chat.check_accepts("change")
    if any(each.prompt_id == prompt_id for each in chat.state.queue):
        return prompt_id
    seen = chat.rows.prompts.get(prompt_id)
    why = f"it is {seen.status}" if seen else f"`acpmux queue {chat.record.name}` lists the ids"
    raise AcpmuxError("resource.not_found", f"Prompt {prompt_id} is not in the queue: {why}.")


def remove(chat: Chat, prompt_id: str) -> None:
    chat.apply(on.Dequeued(_waiting(chat, prompt_id)))


def move(chat: Chat, prompt_id: str, position: int) -> None:
    with chat.change() as change:
        change.apply(on.Reordered(_waiting(chat, prompt_id), position - 1))
        change.log("queue_reordered", {"queue": [each.prompt_id for each in change.state.queue]})
