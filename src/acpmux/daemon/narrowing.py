"""A narrower policy reaches every descendant, on whichever machine.

One that is moving or out of reach cannot take it yet. So it is stored by chat, and stays owed until that chat has it.
One whose agent cannot be held to the policy takes it too, and is stopped.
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
    chat_id: str
    policy: Policy
    by_person: bool = True
    """An agent's does not reach a chat that the person has taken over."""

    def joined(self, other: Owed) -> Owed:
        policy = other.policy if policies.is_wider(self.policy, other.policy) else self.policy
        return Owed(self.chat_id, policy, self.by_person or other.by_person)


def _was_moving(chat: AnyChat) -> bool:
    """By its report, since a chat is still unreachable while a new link lists it."""
    return not isinstance(chat, Chat) and chat.last_seen["status"] == "moving"


class Narrower:
    def __init__(self, host: Host, fleet: Fleet, families: Families, tasks: Tasks) -> None:
        self._host = host
        self._fleet = fleet
        self._families = families
        self._tasks = tasks
        self._shelf = RecordTable(host.db.connection, "narrowings", Owed)
        self._owed = {each.chat_id: each for each in self._shelf.all()}
        self._rounds: dict[str, asyncio.Task[AcpmuxError | None]] = {}
        self._retries = Retries(self._start)

    def begin(self) -> None:
        for machine in self._fleet.machines.values():
            for chat_id, policy in machine.record.narrowings.items():
                self._owe([Owed(chat_id, policy)])
            machine.update(narrowings={})
        self.send_owed()

    async def narrow(self, chats: list[AnyChat], policy: Policy, *, by_person: bool) -> list[AnyChat]:
        """Returns once those that can take it now have it, with the others."""
        due = [
            chat
            for chat, shown in zip(chats, map(directory.shown, chats), strict=True)
            if (by_person or not shown["held"])
            and (chat.status == "unreachable" or policies.is_wider(shown["policy"], policy))
        ]
        self._owe([Owed(chat.id, policy, by_person) for chat in due])
        for chat in due:
            self._start(chat.id)
        errors = await asyncio.gather(*(asyncio.shield(self._rounds[chat.id]) for chat in due))
        for chat, error in zip(due, errors, strict=True):
            if error and isinstance(chat, Chat) and not error.retryable:
                raise error
        return [chat for chat in due if chat.id in self._owed]

    def _owe(self, debts: list[Owed]) -> None:
        if news := {each.chat_id: each.joined(self._owed.get(each.chat_id, each)) for each in debts}:
            with self._host.db.transaction(synced=True):
                for chat_id, owed in news.items():
                    self._shelf.put(chat_id, owed)
            self._owed |= news

    def send_owed(self) -> None:
        for chat_id in self._owed:
            self._start(chat_id)

    def _start(self, chat_id: str) -> None:
        if chat_id in self._owed and chat_id not in self._rounds:
            self._rounds[chat_id] = asyncio.create_task(self._serve(chat_id))

    async def _serve(self, chat_id: str) -> AcpmuxError | None:
        try:
            while (owed := self._owed.get(chat_id)) and await self._settle(owed):
                if self._owed[chat_id] == owed:
                    with self._host.db.transaction(synced=False):
                        self._shelf.remove(chat_id)
                    del self._owed[chat_id]
        except AcpmuxError as error:
            self._retries.failed(chat_id)
            return error
        finally:
            del self._rounds[chat_id]
        self._retries.forget(chat_id)
        return None

    async def _settle(self, owed: Owed) -> bool:
        """False while it must wait for the chat to change."""
        chat = self._families.directory.get(owed.chat_id)
        if not chat or directory.is_record(chat):
            return not self._fleet.addressee(owed.chat_id)  # which may not have reported it yet
        if not isinstance(chat, Chat) and isinstance(chat.machine, Dialer):
            return True  # that machine does it itself, when it hears of the parent's policy
        if chat.status in ("moving", "unreachable"):
            return False
        shown, policy = directory.shown(chat), owed.policy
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
                    # Only now, since an older machine would refuse the key.
                    await chat.machine.ask(methods.SET, params | {"orStop": True}, acting_for=acting_for)
        return True

    def on_family_change(self, chat_id: str, before: FamilyFields | None) -> None:
        """A dialed machine cannot reach the descendants that its chat has elsewhere, or soon will, so this one does."""
        self._start(chat_id)
        families, now = self._families, self._families.known.get(chat_id)
        if before and now and policies.is_wider(before.policy, now.policy) and self._fleet.chat(chat_id):
            below = (each for each in families.descendants(chat_id) if chat_id in families.recorded_line(each))
            apart = [each for each in below if directory.machine_of(each) != now.machine or _was_moving(each)]
            self._tasks.start(self._pass_on(apart, now.policy))

    async def _pass_on(self, chats: list[AnyChat], policy: Policy) -> None:
        try:
            await self.narrow(chats, policy, by_person=False)
        except AcpmuxError as error:
            log.warning("A descendant's policy was not narrowed to %s: %s", policy, error.message)
