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
    """A content block in a form that the agent takes. An embedded text file becomes plain text if need be."""
    kind = block["type"]
    resource = block.get("resource", {})
    capability = {"image": "image", "audio": "audio", "resource": "embeddedContext"}.get(kind)
    if not capability or chat.offer.can("promptCapabilities", capability):
        return block
    if kind == "resource" and resource.get("text") is not None:
        return {"type": "text", "text": f"{resource['uri']}:\n{resource['text']}"}
    what = "binary files" if kind == "resource" else kind
    raise invalid(f"{chat.record.agent} does not take {what} in a prompt.")


class _Content(msgspec.Struct):
    """A wrapper that makes checks faster, since msgspec caches what it works out for a struct and not for a list."""

    prompt: list[acp.ContentBlock]


def checked(chat: Chat, content: list[Json]) -> list[Json]:
    """A prompt's content as it is sent to the agent. Empty, malformed or unsupported content is refused."""
    try:
        blocks = msgspec.convert({"prompt": content}, _Content).prompt
    except (msgspec.ValidationError, UnicodeError) as error:
        raise invalid(f"The prompt is not ACP content: {error}.") from None
    if all(isinstance(block, acp.Text) and not block.text.strip() for block in blocks):
        raise invalid("The prompt is empty.")
    return [_for_agent(chat, block) for block in content]


def waiting_ids(chat: Chat) -> list[str]:
    """The ids of the prompts in the queue, and then of those that wait for a move to end."""
    return [queued.prompt_id for queued in chat.state.queue] + chat.whereabouts.waiting_prompts


def check_room(chat: Chat) -> None:
    """Refuse a new prompt if the queue is full, or the chat is in doubt after a restore."""
    chat.state.check_undoubted()
    if len(chat.state.queue) + len(chat.whereabouts.waiting_prompts) >= limits.QUEUED_PROMPTS:
        message = f"{chat.record.name} is at the limit of {limits.QUEUED_PROMPTS} queued prompts. Wait, or remove some."
        raise AcpmuxError("limit.queue", message, retryable=True)


def accept(chat: Chat, content: list[Json], prompt_id: str | None) -> Prompt:
    """Store a prompt from the person. If the chat has seen the id, store nothing and return the earlier prompt."""
    if re.fullmatch(r"msg_[0-9a-f]{24}", prompt_id or ""):
        raise invalid(f"That is the id of a message. Give the prompt another: {prompt_id}")
    if is_own(prompt_id or ""):
        raise invalid(f"Such ids are for turns that the agent begins. Give the prompt another: {prompt_id}")
    seen = chat.rows.prompts.get(prompt_id) if prompt_id else None
    if seen:
        return seen
    check_room(chat)
    prompt_id = prompt_id or new_id()
    chat.check_accepts("prompt")
    if not chat.whereabouts.accepts("change"):
        return freezing.keep_for_later(chat, prompt_id, None, checked(chat, content))
    with chat.change() as change:
        # End an idle agent whose folder is gone, or it would make the folder again. Its next start then fails with an
        # error that gives the way out.
        if not os.path.isdir(chat.record.cwd):
            change.apply(on.IdleExpired())
        change.accept(prompt_id, None, checked(chat, content))
    running = chat.state.turn is not None and chat.state.turn.prompt_id == prompt_id
    return Prompt(prompt_id, "running" if running else "queued", None, change.events[0].seq)


def ahead_of(chat: Chat, prompt_id: str) -> int:
    """How many turns must end before this prompt's begins."""
    running = 1 if chat.state.turn else 0
    for place, queued in enumerate(chat.state.queue):
        if queued.prompt_id == prompt_id:
            return running + place
    return 0


def listed(chat: Chat) -> results.Queue:
    """The waiting prompts, as `acpmux queue` shows them."""
    queue: list[results.QueuedPrompt] = []
    for prompt_id in waiting_ids(chat):
        sender, content = chat.rows.prompts.waiting(prompt_id)
        has_attachment = any(block.get("type") != "text" for block in content)
        queue.append(
            {"promptId": prompt_id, "prompt": prompt_text(content), "sender": sender, "hasAttachment": has_attachment}
        )
        mail = chat.rows.mail.get(prompt_id, sent=False)
        if mail:
            who = "acpmux" if mail.letter.kind == "notice" else mail.letter.sender_name or "the person"
            queue[-1]["prompt"] = f"[mail from {who}] {mail.letter.body}"
    return {"sessionId": chat.id, "paused": chat.state.paused, "queue": queue}


def _waiting(chat: Chat, prompt_id: str) -> str:
    """Return the id if that prompt is in the queue and may be changed now. Otherwise refuse."""
    chat.check_accepts("change")
    if any(queued.prompt_id == prompt_id for queued in chat.state.queue):
        return prompt_id
    seen = chat.rows.prompts.get(prompt_id)
    why = f"it is {seen.status}" if seen else f"`acpmux queue {chat.record.name}` lists the ids"
    raise AcpmuxError("resource.not_found", f"Prompt {prompt_id} is not in the queue: {why}.")


def remove(chat: Chat, prompt_id: str) -> None:
    chat.apply(on.Dequeued(_waiting(chat, prompt_id)))


def move(chat: Chat, prompt_id: str, position: int) -> None:
    """Put a queued prompt at another position, counted from 1."""
    with chat.change() as change:
        change.apply(on.Reordered(_waiting(chat, prompt_id), position - 1))
        change.log("queue_reordered", {"queue": [queued.prompt_id for queued in change.state.queue]})
