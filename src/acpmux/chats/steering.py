"""A prompt that joins the running turn, by the `_session/steering` extension.

It is stored together with its frame, so it goes out once whichever daemon gets to send it. Until the agent answers it
has a row, but no place in the queue. It takes one only if the agent says that it left the prompt untouched.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import partial

from acpmux.agents.reports import faults
from acpmux.chats import queue
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig
from acpmux.wire.methods.steer import Steered

RPC_PREFIX = "steer-"
_ANSWER_SECONDS = 10
# Or an agent whose turn has just ended would start one that no request waits on, and whose end nobody would hear of.
_ONLY_IN_A_TURN = {"steering": {"idleBehavior": "promptRequired"}}
_REFUSALS = (-32600, -32601, -32602)


def _obstacle(chat: Chat) -> str | None:
    if not chat.offer.data.get("steering"):
        return f"{chat.record.agent} cannot be steered"
    if not chat.whereabouts.accepts("work"):
        return f"{chat.name} is being moved"
    if not chat.state.turn or chat.state.phase != "ready":
        return "No turn is running"
    if chat.state.requests and chat.offer.data.get("losesSteerOnDenial"):
        return f"{chat.record.agent} would lose it if the open request were denied"
    return "The turn is being cancelled" if chat.state.turn.cancelling else None


def _is_unanswered(chat: Chat, prompt_id: str) -> bool:
    seen = chat.rows.prompts.get(prompt_id) if chat.state.serving else None
    return bool(seen and seen.status == "queued" and all(each.prompt_id != prompt_id for each in chat.state.queue))


def _send(chat: Chat, prompt_id: str, content: list[Json]) -> None:
    params = {"sessionId": chat.record.agent_session, "prompt": content, "_meta": _ONLY_IN_A_TURN}
    with chat.change() as change:
        seq = change.log("steer_sent", {"promptId": prompt_id})
        change.writes.append(partial(chat.rows.prompts.add, prompt_id, None, content, seq))
        change.tell_agent(framing.request(RPC_PREFIX + prompt_id, "_session/steering", params))
        change.touch()


def begin(chat: Chat, content: list[Json], prompt_id: str | None) -> tuple[str, str | None]:
    """Store a prompt. Gives its id, and why it had to be queued, if it had."""
    prompt_id, obstacle = prompt_id or queue.new_id(), _obstacle(chat)
    if obstacle or chat.rows.prompts.get(prompt_id) or prompt_id.startswith("msg_"):  # which are mail's
        queue.accept(chat, content, prompt_id)
    else:
        queue.check_room(chat)
        _send(chat, prompt_id, queue.checked(chat, content))
    return prompt_id, obstacle


async def outcome(chat: Chat, prompt_id: str, obstacle: str | None) -> Steered:
    """Once the agent has said what became of it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_ANSWER_SECONDS):
            await chat.watchers.until(lambda: not _is_unanswered(chat, prompt_id))
    if not (prompt := chat.rows.prompts.get(prompt_id)):
        raise AcpmuxError("chat.not_found", f"The chat was removed: {chat.name}")
    joined = None
    if prompt.last_seq and (ending := chat.rows.log.get(prompt.last_seq)).kind == "steered":
        joined = ending.data["turnId"]
        why = None if joined else dig(ending.data, "error", "message") or _too_late(chat.record.agent)
    elif _is_unanswered(chat, prompt_id):
        why = f"{chat.record.agent} has not yet said whether it takes the prompt."
    else:
        why = f"{obstacle or 'The turn could not take it'}, so the prompt gets a turn of its own."
    return {
        "sessionId": chat.id,
        "promptId": prompt_id,
        "status": prompt.status,
        "ahead": queue.ahead_of(chat, prompt_id),
        "seq": prompt.queued_seq,
        "joined": joined,
        "why": why,
    }


def _too_late(agent: str) -> str:
    return f"The turn had just ended, and {agent} works on the prompt outside any turn. `acpmux attach` shows that."


def take_answer(chat: Chat, change: Change, response: Json) -> None:
    prompt_id, said = response["id"].removeprefix(RPC_PREFIX), dig(response, "result", "outcome")
    taken = (each.data["promptId"] for each in change.events if each.kind == "steered" or each.kind == "prompt_queued")
    if not _is_unanswered(chat, prompt_id) or prompt_id in taken:  # a second answer must not queue it
        return
    content, agent = chat.rows.prompts.waiting(prompt_id).content, change.record.agent
    if said == "promptRequired" or dig(response, "error", "code") in _REFUSALS:
        change.writes.append(partial(chat.rows.prompts.forget, prompt_id))
        change.accept(prompt_id, None, content)
    elif said in ("injected", "startedNewTurn"):
        turn = change.state.turn if said == "injected" else None
        turn_id = turn.prompt_id if turn else None
        change.end_steering({"promptId": prompt_id, "status": "completed", "prompt": content, "turnId": turn_id})
        change.touch()
    else:
        cause = faults.from_error(agent, response.get("error") or str(said), change.record.mcp_servers)
        _give_up(change, prompt_id, content, cause.message)


def _give_up(change: Change, prompt_id: str, content: list[Json], cause: str) -> None:
    error = AcpmuxError(
        "steer.unconfirmed", f"{cause} It may not have got the steering prompt, which is not sent again."
    )
    change.end_steering(
        {
            "promptId": prompt_id,
            "status": "outcome_unknown",
            "prompt": content,
            "turnId": None,
            "error": error.summary(),
        }
    )
    change.note(error.reason, error.message)


async def close_unanswered(chat: Chat) -> None:
    """Once the agent has ended, and all its output is read."""
    rows = chat.rows.prompts.export() if chat.offer.data.get("steering") else []
    if left := [(row.id, row.content) for row in rows if row.content and _is_unanswered(chat, row.id)]:

        def close(change: Change) -> None:
            for prompt_id, content in left:
                _give_up(change, prompt_id, content, f"{chat.record.agent} ended before it answered.")

        await chat.change_until_stored(close)
