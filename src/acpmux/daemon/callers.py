"""Who is on a connection, and what they may do. The kernel, the link or a sign-in decides: never a parameter."""

from __future__ import annotations

import hmac
import os
import socket
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from acpmux.agents import processes
from acpmux.agents.keeper import peer_pid
from acpmux.chats.chat import Chat
from acpmux.chats.family import Parent
from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.machines.directory import AnyChat, Directory
from acpmux.machines.machine import Machine
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import Access, Method


@dataclass(frozen=True)
class Person:
    """The user: any process of theirs that neither an agent nor the daemon started."""


@dataclass(frozen=True)
class SignedIn(Person):
    """The person, in a browser."""


@dataclass(frozen=True)
class Scoped:
    """A browser that was signed in for one chat and its descendants."""

    chat_id: str | None
    """None when the browser is on the machine that dialed, which passes on only calls about those chats."""


@dataclass(frozen=True)
class Agent:
    """An agent on this machine, or a process that it started."""

    chat: Chat


@dataclass(frozen=True)
class DistantAgent:
    """An agent on the dialing machine, as that machine names it."""

    chat: Parent
    descendants: frozenset[str]
    """The ids of the agent's descendants, as far as the dialing machine knows them."""


@dataclass(frozen=True)
class DialedMachine:
    """A machine that this one dialed. It is trusted less than this one, and may only act for one of its chats."""

    machine: Machine
    chat_id: str | None = None
    """The chat on that machine for which it acts, once it has named one."""


@dataclass(frozen=True)
class Stranger:
    """A caller that could not be identified, and may call nothing."""

    why: str


Caller = Person | Scoped | Agent | DistantAgent | DialedMachine | Stranger


def refused(message: str) -> AcpmuxError:
    return AcpmuxError("caller.refused", message)


def identify(connection: socket.socket, roster: Roster, terminals: Container[int]) -> Caller:
    """Say who is on a socket, from the ancestors of its process. `terminals` has the pids of the person's shells."""
    try:
        ancestry = processes.ancestry(peer_pid(connection))
    except OSError:
        ancestry = None
    if ancestry is None:
        return Stranger("The daemon cannot tell whose process this is.")
    keepers = dict(roster.keepers())
    for pid in ancestry:
        if pid in keepers:
            return Agent(keepers[pid])
    if os.getpid() in ancestry and not any(pid in terminals for pid in ancestry):
        return Stranger("The daemon started this process, and not for a chat.")
    return Person()


def showing_key(caller: Caller, key: str, host: Host, roster: Roster) -> Caller:
    """Who a caller is after it shows a chat's key. The key turns the person into that agent, and changes no other."""
    if not isinstance(caller, Person):
        return caller
    chat = roster.chats.get(key.partition(".")[0])
    if chat and key.isascii() and hmac.compare_digest(key, host.chat_key(chat.id)):
        return Agent(chat)
    return Stranger("ACPMUX_CHAT_KEY is not that of any chat here.")


def check_method(caller: Caller, method: Method[Any, Any], *, over_link: bool) -> None:
    """Refuse a call that the method's entry does not allow this caller.

    `reaches` then limits which chats it may name.
    """
    if method.refusal and not isinstance(caller, Person):
        raise AcpmuxError(*method.refusal)
    if method.access is Access.LINK:
        if not over_link or (method.dialed_only and not isinstance(caller, DialedMachine)):
            raise refused(f"Only a linked machine may call this: {method.name}")
    elif isinstance(caller, Stranger):
        raise refused(caller.why)
    elif isinstance(caller, Scoped):
        if not method.scoped:
            raise refused(f"This browser is signed in for one chat, and may not call this: {method.name}")
    elif isinstance(caller, SignedIn) and method.no_browser:
        raise refused(method.no_browser)
    elif isinstance(caller, DialedMachine) and not (caller.chat_id and method.dialed):
        raise refused(f"A machine that this one dialed may not call this: {method.name}")
    elif method.access is Access.PERSON and not isinstance(caller, Person):
        raise refused(f"Only the person may do this, and an agent is calling: {method.name}")
    elif method.no_sandbox and _is_sandboxed(caller):
        raise refused(method.no_sandbox)


def _is_sandboxed(caller: Caller) -> bool:
    if isinstance(caller, Agent):
        return caller.chat.record.sandboxed
    return isinstance(caller, DistantAgent) and caller.chat.sandboxed


def reaches(caller: Caller, access: Access, chat: AnyChat, directory: Directory) -> bool:
    """Whether a caller may name this chat in a call to a method with this access."""
    match caller:
        case Scoped(chat_id):
            return chat_id in (None, chat.id) or chat_id in directory.ancestors(chat)
        case Agent(own):
            if chat is own:
                return access is not Access.DESCENDANTS
            return own.id in directory.ancestors(chat)
        case DistantAgent(own, descendants):
            return any(ancestor == own.id or ancestor in descendants for ancestor in directory.ancestors(chat))
    return isinstance(caller, Person)
