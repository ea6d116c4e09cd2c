"""Continuing a session that the person began in an agent's own terminal. Its replay becomes ordinary turns."""

from __future__ import annotations

import asyncio
import os
import re
import time
from pathlib import PurePath
from typing import Any

from acpmux.agents import catalog, launch, sessions
from acpmux.agents.catalog import Spec
from acpmux.agents.environment import chat_environment
from acpmux.chats import creation, queue, whereabouts
from acpmux.chats.chat import Chat
from acpmux.chats.lineage import staging
from acpmux.chats.lineage.outline import NewEvent
from acpmux.chats.lineage.staging import NewChatPlace, Staged
from acpmux.chats.process import mcp_server, real_session
from acpmux.chats.requests import policy_limit
from acpmux.store.chats import Record
from acpmux.store.config import Config
from acpmux.store.kept_sessions import kept_sessions
from acpmux.store.own_sessions import OwnSessions
from acpmux.store.variables import Variables
from acpmux.wire.acp import UpdateKind
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.events import TurnEnded, TurnStarted
from acpmux.wire.framing import Json, dig
from acpmux.wire.link import LOCAL
from acpmux.wire.methods.lineage import Adoptable, AdoptSession, AgentSession
from acpmux.wire.text import update_of

_BATCH = 200


def _holders(site: NewChatPlace) -> dict[str | None, Chat]:
    """A chat that moved away counts, since it comes back to the memory that it left."""
    return {chat.record.real_session: chat for chat in (*site.roster.away.values(), *site.roster.chats.values())}


async def _sessions_of(site: NewChatPlace, spec: Spec, *, named: bool) -> list[AgentSession] | AcpmuxError:
    """An agent that nobody named is not downloaded or started unless it shows signs of use."""
    env = await site.host.listing_environment(await site.host.shell_of(site.shell))
    if not named and spec.carrier and not spec.own_folder(env | spec.env).exists():
        return []
    expected = named or bool(spec.carrier)
    try:
        how = await launch.resolve(spec, env, "/")
    except AcpmuxError as error:
        return error if expected else []
    try:
        seconds = site.host.config.last_good().start_timeout_seconds
        return await sessions.listed(spec, how, seconds) if expected or not how.downloads else []
    except AcpmuxError as error:
        return error


def _kept(site: NewChatPlace, specs: list[Spec]) -> list[AgentSession]:
    """Those that a move set aside. Their agent may not list them, or only with a folder of another machine."""
    return [
        {"agent": each.agent, "agentSessionId": each.id, "cwd": each.cwd, "title": each.title, "activeAt": each.at}
        for each in kept_sessions(site.host.db.connection).all()
        if any(spec.name == each.agent for spec in specs)
    ]


async def _survey(site: NewChatPlace, agent: str | None) -> Adoptable:
    config = site.host.config.read()
    specs = [catalog.find(config, agent)] if agent else list(catalog.specs(config).values())
    found: Adoptable = {"machine": LOCAL, "sessions": [], "problems": []}
    answers = await asyncio.gather(*(_sessions_of(site, spec, named=bool(agent)) for spec in specs))
    seen = set()  # two names for one agent share a store
    for spec, answer in zip(specs, answers, strict=True):
        if isinstance(answer, AcpmuxError):
            found["problems"].append({"agent": spec.name, "error": answer.summary()})
        else:
            found["sessions"] += [each for each in answer if (each["agentSessionId"], each["cwd"]) not in seen]
            seen |= {(each["agentSessionId"], each["cwd"]) for each in answer}
    kept = {each["agentSessionId"]: each for each in _kept(site, specs)}
    found["sessions"] = [*kept.values(), *(each for each in found["sessions"] if each["agentSessionId"] not in kept)]
    found["sessions"].sort(key=lambda each: -(each["activeAt"] or 0))
    return found


async def adoptable(site: NewChatPlace, agent: str | None, cwd: str | None) -> Adoptable:
    found = await _survey(site, agent)
    held = _holders(site).keys() | OwnSessions(site.host.db.connection).all()
    below = os.path.realpath(os.path.expanduser(cwd or "/"))
    found["sessions"] = [
        each
        for each in found["sessions"]
        if each["agentSessionId"] not in held
        and os.path.isdir(each["cwd"])
        and PurePath(os.path.realpath(each["cwd"])).is_relative_to(below)
    ]
    return found


def _check_free(site: NewChatPlace, session: str) -> None:
    if chat := _holders(site).get(session):
        raise AcpmuxError("session.adopted", f"That session is a chat already: {chat.name}", sessionId=chat.id)


async def _find(site: NewChatPlace, asked: AdoptSession) -> AgentSession:
    wanted = asked.agent_session_id
    _check_free(site, wanted)
    found = await _survey(site, asked.agent)
    matches = [each for each in found["sessions"] if each["agentSessionId"].lower().startswith(wanted.lower())]
    matches = [each for each in matches if each["agentSessionId"] == wanted] or matches
    if len(matches) > 1:
        raise invalid(f"{len(matches)} sessions start with {wanted}. Give more of the id.")
    if matches:
        return matches[0]
    if asked.agent and asked.cwd:
        return {"agent": asked.agent, "agentSessionId": wanted, "cwd": asked.cwd, "title": None, "activeAt": None}
    problems = "".join(f"\n{each['error']['message']}" for each in found["problems"])
    advice = "`acpmux adopt` lists them. For one that its agent does not list, give the whole id, -m and --cwd."
    raise AcpmuxError("resource.not_found", f"No such session: {wanted}. {advice}{problems}")


class Replay:
    """Cuts a replay into turns, each of which begins with a run of the user's chunks."""

    def __init__(self, new: Staged, spec: Spec, at: float) -> None:
        self._new, self._not_prompts, self._at = new, tuple(spec.not_prompts), at
        self._marks = spec.replay_marks
        self._entries: list[NewEvent] = []
        self._prompt: list[Json] = []
        self._message: object = None
        self._turn: str | None = None

    def take(self, kind: UpdateKind, frame: Json) -> None:
        update = update_of(frame)
        if kind != "user_message_chunk":
            self._begin_turn()
            if kind != "agent_message_chunk" or self._unmark(update.get("content")):
                self._entries.append((kind, frame))
        elif isinstance(dig(update, "content", "type"), str):
            if update.get("messageId") != self._message:
                self._begin_turn()
            self._message = update.get("messageId")
            if not str(update["content"].get("text")).startswith(self._not_prompts):
                self._prompt.append(update["content"])
        if len(self._entries) >= _BATCH:
            self._store()

    def _unmark(self, content: Any) -> bool:
        """False if nothing else is in it."""
        if not (self._marks and isinstance(dig(content, "text"), str)):
            return True
        content["text"] = re.sub(self._marks, "", content["text"])
        return bool(content["text"])

    def _begin_turn(self) -> None:
        if self._prompt:
            self._end_turn()
            self._turn = queue.new_id()
            self._entries.append(("turn_started", TurnStarted(promptId=self._turn, sender=None, prompt=self._prompt)))
            self._prompt = []

    def _end_turn(self) -> None:
        if self._turn:
            ending = TurnEnded(promptId=self._turn, status="completed", stopReason="end_turn", error=None)
            self._entries.append(("turn_ended", ending))

    def _store(self) -> None:
        self._new.add(self._entries, self._at)
        self._entries = []

    def finish(self) -> None:
        self._begin_turn()
        self._end_turn()
        self._store()


def resume_command(config: Config, record: Record) -> str | None:
    """The other way: what opens a chat's session in its agent's own terminal."""
    spec = catalog.specs(config).get(record.agent)
    if not (spec and record.real_session and record.agent_has_memory) or not whereabouts.of(record).is_owned:
        return None
    return sessions.resume_command(spec, record.real_session, real_session.folder(record))


async def adopt(site: NewChatPlace, asked: AdoptSession) -> Chat:
    found, host = await _find(site, asked), site.host
    _check_free(site, session := found["agentSessionId"])
    config = host.config.read()
    spec = catalog.find(config, found["agent"])
    cwd = creation.folder_for(found["cwd"], site.origin, spec)
    shell = await host.shell_of(site.shell)
    # The session was found by this shell's variables, and its own folder's direnv may name another place for memory.
    listing = await host.listing_environment(shell)
    variables = Variables(shell, {name: listing.get(name) for name in chat_environment.memory_names(spec)})
    env = (await host.environment_for(variables, spec.name, cwd, None)).env
    how = await launch.resolve(spec, env, cwd, remote_origin=host.is_remote(site.origin))
    name = site.roster.free_name(spec.name, site.avoid_names) if asked.name is None else asked.name
    async with staging.staged(site, name) as new:
        host.variables.put(new.id, variables)
        replay = Replay(new, spec, found["activeAt"] or time.time())
        await sessions.replay(spec, how, session, cwd, config.start_timeout_seconds, replay.take)
        replay.finish()
        _check_free(site, session)
        record = Record(
            id=new.id,
            name=name,
            agent=spec.name,
            cwd=cwd,
            policy=asked.policy or policy_limit.default_policy(config, spec.name),
            created_at=time.time(),
            creation_key=asked.key,
            origin=site.origin,
            title=found["title"],
            agent_session=session,
            agent_has_memory=True,
            notice=mcp_server.INTRODUCTION,
        )
        chat = await new.start(record, "chat.adopted", f"This began in {spec.title}'s own terminal, as {session}.")
    with host.db.transaction(synced=False):
        if session.isascii():  # SQLite takes no lone surrogate
            kept_sessions(host.db.connection).remove(session)
    return chat
