"""Makes a chat of a session that the person began in an agent's own terminal.

The agent replays the session, and the replay is stored as ordinary turns.
"""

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
from acpmux.chats import creation, whereabouts
from acpmux.chats.chat import Chat
from acpmux.chats.lineage import staging
from acpmux.chats.lineage.outline import NewEvent
from acpmux.chats.lineage.staging import NewChatPlace, Staged
from acpmux.chats.process import real_session
from acpmux.chats.prompts import prefaces, queue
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


def _chats_by_session(place: NewChatPlace) -> dict[str | None, Chat]:
    """The chat that has each agent session. One that moved away counts, since it comes back to the memory it left."""
    return {chat.record.real_session: chat for chat in (*place.roster.away.values(), *place.roster.chats.values())}


async def _sessions_of(place: NewChatPlace, spec: Spec, *, named: bool) -> list[AgentSession] | AcpmuxError:
    """One agent's sessions, or why it could not list them.

    Unless the person `named` the agent, it is not downloaded or started if it shows no signs of use.
    """
    env = await place.host.listing_environment(await place.host.shell_of(place.shell))
    if not named and spec.carrier and not spec.own_folder(env | spec.env).exists():
        return []
    expected = named or bool(spec.carrier)
    try:
        how = await launch.resolve(spec, env, "/")
    except AcpmuxError as error:
        return error if expected else []
    try:
        seconds = place.host.config.last_good().start_timeout_seconds
        if how.downloads and not expected:
            return []
        return await sessions.listed(spec, how, seconds)
    except AcpmuxError as error:
        return error


def _kept(place: NewChatPlace, specs: list[Spec]) -> list[AgentSession]:
    """The sessions that a move set aside. Their agent may not list them, or only with another machine's folder."""
    return [
        {"agent": kept.agent, "agentSessionId": kept.id, "cwd": kept.cwd, "title": kept.title, "activeAt": kept.at}
        for kept in kept_sessions(place.host.db.connection).all()
        if any(spec.name == kept.agent for spec in specs)
    ]


async def _survey(place: NewChatPlace, agent: str | None) -> Adoptable:
    """Every session of one agent or of all, newest first, also those that are chats already."""
    config = place.host.config.read()
    specs = [catalog.find(config, agent)] if agent else list(catalog.specs(config).values())
    found: Adoptable = {"machine": LOCAL, "sessions": [], "problems": []}
    answers = await asyncio.gather(*(_sessions_of(place, spec, named=bool(agent)) for spec in specs))
    listed: list[AgentSession] = []
    seen = set()  # an agent that is configured under two names lists the same sessions twice
    for spec, answer in zip(specs, answers, strict=True):
        if isinstance(answer, AcpmuxError):
            found["problems"].append({"agent": spec.name, "error": answer.summary()})
        else:
            listed += [session for session in answer if (session["agentSessionId"], session["cwd"]) not in seen]
            seen |= {(session["agentSessionId"], session["cwd"]) for session in answer}
    kept = {session["agentSessionId"]: session for session in _kept(place, specs)}
    found["sessions"] = [*kept.values(), *(session for session in listed if session["agentSessionId"] not in kept)]
    found["sessions"].sort(key=lambda session: -(session["activeAt"] or 0))
    return found


async def adoptable(place: NewChatPlace, agent: str | None, cwd: str | None) -> Adoptable:
    """The sessions that can be adopted: acpmux did not make them, no chat has them, and their folder is in `cwd`."""
    found = await _survey(place, agent)
    taken = _chats_by_session(place).keys() | OwnSessions(place.host.db.connection).all()
    below = os.path.realpath(os.path.expanduser(cwd or "/"))
    found["sessions"] = [
        session
        for session in found["sessions"]
        if session["agentSessionId"] not in taken
        and os.path.isdir(session["cwd"])
        and PurePath(os.path.realpath(session["cwd"])).is_relative_to(below)
    ]
    return found


def _check_free(place: NewChatPlace, session: str) -> None:
    if chat := _chats_by_session(place).get(session):
        raise AcpmuxError("session.adopted", f"That session is a chat already: {chat.name}", sessionId=chat.id)


async def _find(place: NewChatPlace, asked: AdoptSession) -> AgentSession:
    """The session with the id that was asked for, or the only one whose id starts with that."""
    wanted = asked.agent_session_id
    _check_free(place, wanted)
    found = await _survey(place, asked.agent)
    prefix = wanted.lower()
    matches = [session for session in found["sessions"] if session["agentSessionId"].lower().startswith(prefix)]
    exact = [session for session in matches if session["agentSessionId"] == wanted]
    matches = exact or matches
    if len(matches) > 1:
        raise invalid(f"{len(matches)} sessions start with {wanted}. Give more of the id.")
    if matches:
        return matches[0]
    if asked.agent and asked.cwd:
        return {"agent": asked.agent, "agentSessionId": wanted, "cwd": asked.cwd, "title": None, "activeAt": None}
    problems = "".join(f"\n{problem['error']['message']}" for problem in found["problems"])
    advice = "`acpmux adopt` lists them. For one that its agent does not list, give the whole id, -m and --cwd."
    raise AcpmuxError("resource.not_found", f"No such session: {wanted}. {advice}{problems}")


class Replay:
    """Cuts a replay into turns, each of which begins with a run of the user's chunks."""

    def __init__(self, new: Staged, spec: Spec, at: float) -> None:
        self._new = new
        self._not_prompts = tuple(spec.not_prompts)
        self._at = at
        self._marks = spec.replay_marks
        self._entries: list[NewEvent] = []
        self._prompt: list[Json] = []
        self._message: object = None
        self._turn: str | None = None

    def take(self, kind: UpdateKind, frame: Json) -> None:
        """Take the next update that the agent replays."""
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
        """Remove the marks that the agent adds to a replayed reply. Returns False if nothing else was in it."""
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
    """The command that opens a chat's session in its agent's own terminal, if there is one."""
    spec = catalog.specs(config).get(record.agent)
    if not (spec and record.real_session and record.agent_has_memory) or not whereabouts.of(record).is_owned:
        return None
    return sessions.resume_command(spec, record.real_session, real_session.folder(record))


async def adopt(place: NewChatPlace, asked: AdoptSession) -> Chat:
    """Make a chat of an agent's session, and return it when its agent is ready."""
    host = place.host
    found = await _find(place, asked)
    session = found["agentSessionId"]
    _check_free(place, session)
    config = host.config.read()
    spec = catalog.find(config, found["agent"])
    cwd = creation.folder_for(found["cwd"], place.origin, spec)
    shell = await host.shell_of(place.shell)
    # Keep the variables by which the session was found. Otherwise its folder's direnv could name another place for
    # the agent's memory, where the session is not.
    listing = await host.listing_environment(shell)
    variables = Variables(shell, {name: listing.get(name) for name in chat_environment.memory_names(spec)})
    env = (await host.environment_for(variables, spec.name, cwd, None)).env
    how = await launch.resolve(spec, env, cwd, remote_origin=host.is_remote(place.origin))
    name = place.roster.free_name(spec.name, place.avoid_names) if asked.name is None else asked.name
    async with staging.staged(place, name) as new:
        host.variables.put(new.id, variables)
        replay = Replay(new, spec, found["activeAt"] or time.time())
        await sessions.replay(spec, how, session, cwd, config.start_timeout_seconds, replay.take)
        replay.finish()
        _check_free(place, session)  # another client may have adopted it during the replay
        record = Record(
            id=new.id,
            name=name,
            agent=spec.name,
            cwd=cwd,
            policy=asked.policy or policy_limit.default_policy(config, spec.name),
            created_at=time.time(),
            creation_key=asked.key,
            origin=place.origin,
            title=found["title"],
            agent_session=session,
            agent_has_memory=True,
            notice=prefaces.INTRODUCTION,
        )
        chat = await new.start(record, "chat.adopted", f"This began in {spec.title}'s own terminal, as {session}.")
    with host.db.transaction(synced=False):
        if session.isascii():  # SQLite takes no lone surrogate
            kept_sessions(host.db.connection).remove(session)
    return chat
