"""The method that searches the chats of this machine and of all those that it dials, at the same time."""

from __future__ import annotations

import asyncio

from acpmux.chats.attention.indexer import CATCH_UP_SECONDS
from acpmux.daemon.context import Context, Handlers
from acpmux.machines.machine import Machine
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import attention as methods
from acpmux.wire.methods.attention import Found, Hit

handlers = Handlers()

_ANSWER_SECONDS = CATCH_UP_SECONDS + 3


def _lacking(machine: str, error: AcpmuxError) -> Found:
    """A result with no hits, which says why that machine's are missing."""
    return {"hits": [], "more": False, "unreachable": [{"machine": machine, "error": error.summary()}]}


def _incomplete(machine: str) -> AcpmuxError:
    where = "This machine" if machine == link.LOCAL else machine
    return AcpmuxError("search.incomplete", f"{where} is still indexing, so hits may be missing.", retryable=True)


async def _here(ctx: Context, p: methods.Search, scope: set[str] | None) -> Found:
    try:
        matches, whole = await ctx.services.indexer.search(p.words, scope, p.limit + 1)
    except AcpmuxError as error:
        return _lacking(link.LOCAL, error)
    hits: list[Hit] = [
        {
            "sessionId": chat.id,
            "name": chat.name,
            "machine": link.LOCAL,
            "kind": match.kind if match.kind in ("prompt", "reply") else "message",
            "seq": match.seq,
            "at": match.at,
            "messageId": match.message_id,
            "sent": match.kind == "sent",
            "snippet": match.snippet,
        }
        for match in matches
        if (chat := ctx.roster.chats.get(match.chat_id))
    ]
    lacks = [] if whole else _lacking(link.LOCAL, _incomplete(link.LOCAL))["unreachable"]
    return {"hits": hits, "more": False, "unreachable": lacks}


async def _there(machine: Machine, p: methods.Search, scope: set[str] | None) -> Found:
    if not machine.link and not machine.untried:  # a machine that is down delays nothing
        return _lacking(machine.name, machine.unreachable())
    chats = [chat_id for chat_id in scope or () if chat_id in machine.mirror.chats]
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            found = await machine.ask(methods.SEARCH, {"words": p.words, "chats": chats, "limit": p.limit})
    except TimeoutError:
        message = f"{machine.name} did not answer within {_ANSWER_SECONDS} s, so its chats were not searched."
        return _lacking(machine.name, AcpmuxError("timeout", message, retryable=True))
    except AcpmuxError as error:
        return _lacking(machine.name, _failed(machine, error.reason, error.message))
    # A machine is believed only about its own chats. That also leaves out the second copy of a chat that is moving.
    found["hits"] = [
        {**hit, "name": chat.name, "machine": machine.name}
        for hit in found["hits"]
        if (chat := machine.mirror.chats.get(hit["sessionId"])) and (scope is None or chat.id in scope)
    ]
    reported = (outage["error"] for outage in found["unreachable"])
    errors = (_failed(machine, error["reason"], error["message"]) for error in reported)
    found["unreachable"] = [{"machine": machine.name, "error": error.summary()} for error in errors]
    return found


def _failed(machine: Machine, reason: str, message: str) -> AcpmuxError:
    if reason == "search.incomplete":
        return _incomplete(machine.name)
    return AcpmuxError(reason, f"{machine.name} was not searched. {message}", retryable=reason != "machine.outdated")


def _once_each(hits: list[Hit]) -> list[Hit]:
    """The hits, newest first, without the sender's copy of a message whose recipient's copy was found too."""
    received = {hit["messageId"] for hit in hits if not hit["sent"]}
    kept = {
        (hit["sessionId"], hit["seq"]): hit for hit in hits[::-1] if not (hit["sent"] and hit["messageId"] in received)
    }
    return sorted(kept.values(), key=lambda hit: (hit["at"], hit["seq"]), reverse=True)


def _scope(ctx: Context, p: methods.Search) -> set[str] | None:
    """The ids of the chats to search, or None for all of them."""
    if p.chats:
        return {ctx.any_chat(reference).id for reference in p.chats}
    return None if ctx.by_person else {chat.id for chat in ctx.directory if ctx.reaches(chat)}


@handlers.add(methods.SEARCH)
async def search(ctx: Context, p: methods.Search) -> Found:
    if not p.words.strip():
        raise invalid("Give at least one word to search for.")
    if len(p.words) > methods.QUERY_CHARS:
        raise AcpmuxError("limit.search", f"A search is at most {methods.QUERY_CHARS} characters.")
    scope = _scope(ctx, p)
    fleet = ctx.directory.fleet
    machines = fleet.machines.values() if fleet else ()
    asked = [machine for machine in machines if scope is None or not scope.isdisjoint(machine.mirror.chats)]
    answers = await asyncio.gather(_here(ctx, p, scope), *(_there(machine, p, scope) for machine in asked))
    hits = _once_each([hit for answer in answers for hit in answer["hits"]])
    return {
        "hits": hits[: p.limit],
        "more": len(hits) > p.limit or any(answer["more"] for answer in answers),
        "unreachable": [outage for answer in answers for outage in answer["unreachable"]],
    }
