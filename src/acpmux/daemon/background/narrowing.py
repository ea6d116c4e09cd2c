"""Passes a chat's narrower policy on to all its descendants, on whichever machine.

A descendant that is moving or out of reach cannot take the policy yet. So the policy is stored for each descendant, and
stays owed until that chat has it. A descendant whose agent cannot keep to the policy takes it too, and is stopped.
"""

from __future__ import annotations

import asyncio
import logging

from msgspec import Struct

from acpmux.agents.asking import limits
from acpmux.chats import settings
from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.requests import policies
from acpmux.daemon.tasks import Tasks
from acpmux.machines import directory
from acpmux.machines.dialer import Dialer
from acpmux.machines.directory import AnyChat
from acpmux.machines.families import Families, FamilyFields
from acpmux.machines.fleet import Fleet
from acpmux.machines.retries import Retries
from acpmux.store.record_table import RecordTable
from acpmux.wire import methods
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.results import Policy

log = logging.getLogger(__name__)


class Owed(Struct, frozen=True):
    """A policy that one chat has yet to take."""

    chat_id: str
    policy: Policy
    by_person: bool = True
    """Whether the person narrowed it. An agent's narrowing does not reach a chat that is taken over."""

    def joined(self, other: Owed) -> Owed:
        """Two debts to the same chat as one, with the narrower of their policies."""
        policy = other.policy if policies.is_wider(self.policy, other.policy) else self.policy
        return Owed(self.chat_id, policy, self.by_person or other.by_person)


def _was_moving(chat: AnyChat) -> bool:
    """Whether another machine last reported the chat as moving.

    This reads the report, because the chat's status is still "unreachable" while a new link lists it.
    """
    return not isinstance(chat, Chat) and chat.last_seen["status"] == "moving"


class Narrower:
    """Stores the policies that are owed, and delivers each as soon as its chat can take it."""

    def __init__(self, host: Host, fleet: Fleet, families: Families, tasks: Tasks) -> None:
        self._host = host
        self._fleet = fleet
        self._families = families
        self._tasks = tasks
        self._table = RecordTable(host.db.connection, "narrowings", Owed)
        self._owed = {owed.chat_id: owed for owed in self._table.all()}
        self._rounds: dict[str, asyncio.Task[AcpmuxError | None]] = {}
        self._retries = Retries(self._start)

    async def narrow(self, chats: list[AnyChat], policy: Policy, *, by_person: bool) -> list[AnyChat]:
        """Narrow these chats to a policy. Waits for those that can take it now, and returns the others."""
        due = []
        for chat in chats:
            shown = directory.shown(chat)
            may_be_wider = chat.status == "unreachable" or policies.is_wider(shown["policy"], policy)
            if may_be_wider and (by_person or not shown["held"]):
                due.append(chat)
        self._owe([Owed(chat.id, policy, by_person) for chat in due])
        for chat in due:
            self._start(chat.id)
        errors = await asyncio.gather(*(asyncio.shield(self._rounds[chat.id]) for chat in due))
        for chat, error in zip(due, errors, strict=True):
            if error and isinstance(chat, Chat) and not error.retryable:
                raise error
        return [chat for chat in due if chat.id in self._owed]

    def _owe(self, debts: list[Owed]) -> None:
        news = {debt.chat_id: debt.joined(self._owed.get(debt.chat_id, debt)) for debt in debts}
        if news:
            with self._host.db.transaction(synced=True):
                for chat_id, owed in news.items():
                    self._table.put(chat_id, owed)
            self._owed |= news

    def send_owed(self) -> None:
        for chat_id in self._owed:
            self._start(chat_id)

    def _start(self, chat_id: str) -> None:
        if chat_id in self._owed and chat_id not in self._rounds:
            self._rounds[chat_id] = asyncio.create_task(self._serve(chat_id))

    async def _serve(self, chat_id: str) -> AcpmuxError | None:
        """Deliver what one chat is owed. Returns the error that stopped it, after arranging a retry."""
        try:
            while (owed := self._owed.get(chat_id)) and await self._settle(owed):
                if self._owed[chat_id] == owed:
                    with self._host.db.transaction(synced=False):
                        self._table.remove(chat_id)
                    del self._owed[chat_id]
        except AcpmuxError as error:
            self._retries.failed(chat_id)
            return error
        finally:
            del self._rounds[chat_id]
        self._retries.forget(chat_id)
        return None

    async def _settle(self, owed: Owed) -> bool:
        """Try to give a chat its policy. Returns True if it is no longer owed, and False if it has to wait."""
        chat = self._families.directory.get(owed.chat_id)
        if not chat or directory.is_record(chat):
            return not self._fleet.addressee(owed.chat_id)  # if it moved, its new machine has yet to report it
        if not isinstance(chat, Chat) and isinstance(chat.machine, Dialer):
            return True  # that machine does it itself, when it hears of the parent's policy
        if chat.status in ("moving", "unreachable"):
            return False
        shown = directory.shown(chat)
        policy = owed.policy
        if policies.is_wider(shown["policy"], policy) and (owed.by_person or not shown["held"]):
            if isinstance(chat, Chat):
                await settings.set_policy(chat, self._host.config.last_good(), policy)
            else:
                params = {"sessionId": chat.id, "values": {"policy": policy}}
                parent = {"chatId": chat.parent, "policy": policy, "descendants": [chat.id]}
                acting_for = None if owed.by_person else parent
                try:
                    await chat.machine.ask(methods.SET, params, acting_for=acting_for)
                except AcpmuxError as error:
                    if error.reason != limits.REASON:
                        raise
                    # `orStop` is sent only when it is needed, because an older machine would refuse the parameter.
                    await chat.machine.ask(methods.SET, params | {"orStop": True}, acting_for=acting_for)
        return True

    def on_family_change(self, chat_id: str, before: FamilyFields | None) -> None:
        """Try again for a chat that has changed, and pass on a narrowing that a dialed machine reports.

        A dialed machine cannot reach the descendants that are on other machines or are leaving it, so this one does.
        """
        self._start(chat_id)
        families = self._families
        now = families.known.get(chat_id)
        if before and now and policies.is_wider(before.policy, now.policy) and self._fleet.chat(chat_id):
            below = (chat for chat in families.descendants(chat_id) if chat_id in families.recorded_line(chat))
            apart = [chat for chat in below if directory.machine_of(chat) != now.machine or _was_moving(chat)]
            self._tasks.start(self._pass_on(apart, now.policy))

    async def _pass_on(self, chats: list[AnyChat], policy: Policy) -> None:
        try:
            await self.narrow(chats, policy, by_person=False)
        except AcpmuxError as error:
            log.warning("A descendant's policy was not narrowed to %s: %s", policy, error.message)
