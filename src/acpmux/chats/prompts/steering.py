"""A prompt that joins the running turn, by the `_session/steering` extension.

Such a prompt is stored together with its frame, so it is sent exactly once, even across a restart. Until the agent
answers, the prompt has a row but no place in the queue. It is queued only if the agent says that it did not take it.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import partial

from acpmux.agents.reports import faults
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.prompts import queue
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig
from acpmux.wire.methods.steer import Steered

RPC_PREFIX = "steer-"
_ANSWER_SECONDS = 10
# Without this option, an agent whose turn has just ended would start a new turn. No request would wait on that turn, so
# nobody would hear of its end.
_ONLY_IN_A_TURN = {"steering": {"idleBehavior": "promptRequired"}}
_REFUSALS = (-32600, -32601, -32602)
"""JSON-RPC's codes for a request that was not carried out: invalid request, no such method, invalid params."""


def _obstacle(chat: Chat) -> str | None:
    """Why a prompt cannot join a turn now, or None if it can."""
    if not chat.offer.data.get("steering"):
        return f"{chat.record.agent} cannot be steered"
    if not chat.whereabouts.accepts("work"):
        return f"{chat.name} is being moved"
    if not chat.state.turn or chat.state.phase != "ready":
        return "No turn is running"
    if chat.state.requests and chat.offer.data.get("losesSteerOnDenial"):
        return f"{chat.record.agent} would lose it if the open request were denied"
    if chat.state.turn.cancelling:
        return "The turn is being cancelled"
    return None


def can_steer(chat: Chat) -> bool:
    """Whether a prompt would be sent into the running turn now, and not queued."""
    return _obstacle(chat) is None


def _is_unanswered(chat: Chat, prompt_id: str) -> bool:
    """Whether a steering prompt waits for the agent's answer: its row says queued, but the queue lacks it."""
    seen = chat.rows.prompts.get(prompt_id) if chat.state.serving else None
    if not seen or seen.status != "queued":
        return False
    return all(queued.prompt_id != prompt_id for queued in chat.state.queue)


def _send(chat: Chat, prompt_id: str, content: list[Json]) -> None:
    params = {"sessionId": chat.record.agent_session, "prompt": content, "_meta": _ONLY_IN_A_TURN}
    with chat.change() as change:
        seq = change.log("steer_sent", {"promptId": prompt_id})
        change.writes.append(partial(chat.rows.prompts.add, prompt_id, None, content, seq))
        change.tell_agent(framing.request(RPC_PREFIX + prompt_id, "_session/steering", params))
        change.touch()


def begin(chat: Chat, content: list[Json], prompt_id: str | None) -> tuple[str, str | None]:
    """Store a steering prompt, and send it or else queue it. Return its id, and the reason if it was queued."""
    prompt_id = prompt_id or queue.new_id()
    obstacle = _obstacle(chat)
    # `queue.accept` also handles an id that was seen before, and refuses the id of a message.
    if obstacle or chat.rows.prompts.get(prompt_id) or prompt_id.startswith("msg_"):
        queue.accept(chat, content, prompt_id)
    else:
        queue.check_room(chat)
        _send(chat, prompt_id, queue.checked(chat, content))
    return prompt_id, obstacle


async def outcome(chat: Chat, prompt_id: str, obstacle: str | None) -> Steered:
    """Wait a while for the agent to say what became of a steering prompt, and describe that."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_ANSWER_SECONDS):
            await chat.watchers.until(lambda: not _is_unanswered(chat, prompt_id))
    prompt = chat.rows.prompts.get(prompt_id)
    if not prompt:
        raise AcpmuxError("chat.not_found", f"The chat was removed: {chat.name}")
    joined = None
    ending = chat.rows.log.get(prompt.last_seq) if prompt.last_seq else None
    if ending and ending.kind == "steered":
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


def _is_settled_in(change: Change, prompt_id: str) -> bool:
    """Whether this change already has an answer for the prompt. A second answer must not queue it."""
    for event in change.events:
        if (event.kind == "steered" or event.kind == "prompt_queued") and event.data["promptId"] == prompt_id:
            return True
    return False


def take_answer(chat: Chat, change: Change, response: Json) -> None:
    """Act on the agent's response to `_session/steering`: the prompt was taken, is to be queued, or may be lost."""
    prompt_id = response["id"].removeprefix(RPC_PREFIX)
    said = dig(response, "result", "outcome")
    if not _is_unanswered(chat, prompt_id) or _is_settled_in(change, prompt_id):
        return
    content = chat.rows.prompts.waiting(prompt_id).content
    agent = change.record.agent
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
    """End a steering prompt that may or may not have reached the model. It is never sent again."""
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
    """Give up the steering prompts that got no answer. Call this when the agent has ended and its output is read."""
    rows = chat.rows.prompts.export() if chat.offer.data.get("steering") else []
    unanswered = [(row.id, row.content) for row in rows if row.content and _is_unanswered(chat, row.id)]

    def close(change: Change) -> None:
        for prompt_id, content in unanswered:
            _give_up(change, prompt_id, content, f"{chat.record.agent} ended before it answered.")

    if unanswered:
        await chat.change_until_stored(close)
