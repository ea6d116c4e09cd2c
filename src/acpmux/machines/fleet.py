"""The other machines that this daemon is linked to, and how much of their reports it believes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import Struct

from acpmux.chats import labels
from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.machines import mirror
from acpmux.machines.dialer import Dialer
from acpmux.machines.holders import Holders
from acpmux.machines.link.lanes import Link
from acpmux.machines.machine import Machine
from acpmux.machines.mirror import RemoteChat
from acpmux.store.database import StoreUnavailable
from acpmux.store.machines import DialTarget, MachineRecord, MachineRows
from acpmux.store.record_table import RecordTable
from acpmux.wire import link, params
from acpmux.wire.errors import AcpmuxError, did_you_mean, invalid
from acpmux.wire.results import Linked, Reported
from acpmux.wire.signals import Signal


class ForwardingAddress(Struct, frozen=True):
    """The daemon that a chat last moved to, and whose child the chat was then."""

    chat_id: str
    daemon_id: str
    epoch: int
    parent: str | None


class Fleet:
    """The machines that this daemon dials, in the order in which they were added, and those that dial it.

    Each machine reports its own chats. A report counts only if no other machine is known to have that chat.
    """

    def __init__(self, host: Host, roster: Roster) -> None:
        self._host = host
        self._roster = roster
        self.machines: dict[str, Machine] = {}
        self.dialers: dict[str, Dialer] = {}
        """The machines that dial this one, by their daemons' ids."""
        self.busy: set[str] = set()
        """The names that are being added, updated or removed."""
        self.holders = Holders(host.db)
        self.chat_changed: Signal[str] = Signal()
        """The chat with this id, which is another machine's, may have changed."""
        self.chat_moved: Signal[str] = Signal()
        """The chat with this id is now on another machine than it was."""
        self.chat_gone: Signal[Machine] = Signal()
        """This linked machine has reported that one of its chats was removed or has moved away."""
        self.linking: Signal[[]] = Signal()
        """A machine has listed its chats on a new link, and the calls that waited for that link are about to go."""
        self.linked: Signal[[]] = Signal()
        """A new link to a machine is ready for use."""
        self._destinations: dict[str, str] = {}
        """For each chat, the id of the daemon that this one last set out to move it to."""
        self._address_table = RecordTable(host.db.connection, "addresses", ForwardingAddress)
        self._addresses = {address.chat_id: address for address in self._address_table.all()}
        for rows, record in MachineRows.all(host.db.connection):
            self._enrol(rows, record)

    def _enrol(self, rows: MachineRows, record: MachineRecord) -> Machine:
        machine: Machine
        if record.dials_us and record.linked:
            machine = self.dialers[record.linked["daemonId"]] = Dialer(self._host, rows, record)
        else:
            machine = self.machines[record.name.casefold()] = Machine(self._host, rows, record)
        machine.mirror.changed.connect(self.chat_changed.emit)
        machine.watchers.add(lambda: self._link_changed(machine))
        return machine

    def _link_changed(self, machine: Machine) -> None:
        for chat_id in list(machine.mirror.chats):
            self.chat_changed.emit(chat_id)
        self._roster.watchers.notify()

    def dialed_by(self, greeting: params.OpenLink, link: Link) -> None:
        """Take a link that another daemon has opened to this one."""
        linked: Linked = {
            "daemonId": greeting.daemon_id,
            "build": greeting.version,
            "capabilities": greeting.capabilities,
            "ownership": {"kind": "unverified", "why": None},
        }
        with suppress(StoreUnavailable):  # on a full disk, mail for that machine waits for its next link
            if greeting.daemon_id not in self.dialers:
                self.add(MachineRecord("dialer", DialTarget(), linked=linked, dials_us=True))
            self.dialers[greeting.daemon_id].take_link(link)
            self.dialers[greeting.daemon_id].update(linked=linked)

    def relatives(self) -> Iterator[RemoteChat]:
        """The chats that the machines which dial this one have told of."""
        for dialer in self.dialers.values():
            yield from dialer.mirror.chats.values()

    def relative(self, chat_id: str) -> RemoteChat | None:
        """A chat that a machine which dials this one has told of."""
        return next(filter(None, (dialer.mirror.chats.get(chat_id) for dialer in self.dialers.values())), None)

    def begin(self, accept: Callable[[Machine], asyncio.Protocol]) -> None:
        """Dial the machines. `accept` makes what serves a lane that one of them opens back to this daemon."""
        self._accept = accept
        self._began = asyncio.get_running_loop().time()
        # A crash may have come between storing a chat's move and storing its new address.
        for chat in (*self._roster.chats.values(), *self._roster.away.values()):
            if chat.whereabouts.went_to or chat.record.epoch:
                self.on_local_move(chat)
        for machine in self.machines.values():
            if machine.record.linked:
                self.dial(machine)

    @property
    def is_starting(self) -> bool:
        """Whether some machine has yet to be dialed for the first time."""
        return any(machine.untried for machine in self.machines.values())

    async def first_dials(self, seconds: float) -> None:
        """Wait until each machine has been tried once, but at most until the daemon is `seconds` old."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._began + seconds):
                await self._roster.watchers.until(lambda: not self.is_starting)

    def dial(self, machine: Machine) -> None:
        machine.begin(self._accept)

    async def end(self) -> None:
        await asyncio.gather(*(machine.end() for machine in (*self.machines.values(), *self.dialers.values())))

    def get(self, name: str) -> Machine | None:
        return self.machines.get(name.casefold())

    def with_id(self, daemon_id: str) -> Machine | None:
        return next((machine for machine in self.machines.values() if machine.daemon_id == daemon_id), None)

    def find(self, name: str) -> Machine:
        if machine := self.get(name):
            return machine
        hint = did_you_mean(name, list(self.machines)) if self.machines else "`acpmux machine add` adds one."
        raise AcpmuxError("machine.not_found", f"No machine is named {name}. {hint}")

    def check_name(self, name: str) -> None:
        labels.check_name(name)
        if link.is_local(name):
            raise invalid(f"{link.LOCAL} is this machine's name. Choose another.")

    def add(self, record: MachineRecord) -> Machine:
        with self._host.db.transaction(synced=True):
            rows = MachineRows.create(self._host.db.connection, record)
        return self._enrol(rows, record)

    async def remove(self, machine: Machine) -> None:
        with self._host.db.transaction(synced=True):
            machine.rows.remove()
        machine.removed = True
        del self.machines[machine.name.casefold()]
        machine.mirror.drop(list(machine.mirror.chats))
        await machine.end()

    def chats(self) -> Iterator[RemoteChat]:
        for machine in self.machines.values():
            yield from machine.mirror.chats.values()

    def chat(self, chat_id: str) -> RemoteChat | None:
        return next(filter(None, (machine.mirror.chats.get(chat_id) for machine in self.machines.values())), None)

    def take_report(self, machine: Machine, report: params.Report) -> None:
        """Take what a dialed machine says: a chat has changed, a chat is gone, or its first listing is complete."""
        if report.changed is not None:
            try:
                self._take_chat(machine, mirror.checked(report.changed))
            except AcpmuxError as error:  # otherwise the mirror would go on showing an old status as true
                machine.cut(f"it reported a chat wrongly: {error.message}")
                raise
        if report.removed:
            self._take_removal(machine, report.removed, report.moved_to, report.epoch)
        if report.complete:
            self.linking.emit()
            machine.confirm()
            self.linked.emit()
        self._roster.watchers.notify()

    def _take_removal(self, machine: Machine, chat_id: str, moved_to: str | None, epoch: int) -> None:
        machine.mirror.claims.pop(chat_id, None)
        if moved_to and (chat_id in machine.mirror.chats or self.addressee(chat_id) is machine):
            self.readdress(chat_id, moved_to, epoch)
            machine.mirror.claims.pop(chat_id, None)
        self._forget_start(machine, chat_id)
        machine.mirror.drop([chat_id])
        if moved_to and (chat_id in self._addresses or chat_id in self._roster.tombstones):
            self.holders.add(chat_id, str(machine.daemon_id))
        if machine.link:
            self.chat_gone.emit(machine)

    def _is_elsewhere(self, chat_id: str, machine: Machine) -> bool:
        others = (other for other in self.machines.values() if other is not machine)
        return chat_id in self._roster.chats or any(chat_id in other.mirror.chats for other in others)

    def _take_chat(self, machine: Machine, report: Reported) -> None:
        """Put a reported chat in its machine's mirror, or keep it as a mere claim if it belongs elsewhere."""
        chat = report["chat"]
        chat_id = chat["sessionId"]
        if self._is_elsewhere(chat_id, machine) or self.addressee(chat_id) not in (None, machine):
            machine.mirror.claims[chat_id] = report
            return
        address = self._addresses.get(chat_id)
        is_new = chat_id not in machine.mirror.chats
        recorded = address.parent if address else machine.record.starts.get(report["key"] or "")
        for kinship in ("spawnedBy", "startedBy"):
            parent = chat[kinship]
            if parent and parent != recorded and self._is_elsewhere(parent, machine):
                chat[kinship] = None
        machine.mirror.put(report)
        if machine.unconfirmed:
            machine.unconfirmed.discard(chat_id)
        if address and is_new:
            self.chat_moved.emit(chat_id)

    def addressee(self, chat_id: str) -> Machine | None:
        """The machine that a chat last moved to, if this one dials it."""
        address = self._addresses.get(chat_id)
        return self.with_id(address.daemon_id) if address else None

    def epoch_of(self, chat_id: str) -> int:
        """How often a chat has moved, as far as this machine knows."""
        address = self._addresses.get(chat_id)
        return address.epoch if address else 0

    def sent_to(self, machine: Machine) -> list[str]:
        """The ids of the chats that last moved to a machine."""
        return [address.chat_id for address in self._addresses.values() if address.daemon_id == machine.daemon_id]

    def bound_for(self, machine: Machine) -> list[str]:
        """The ids of the chats that this daemon last set out to move to a machine."""
        return [chat_id for chat_id, daemon_id in self._destinations.items() if daemon_id == machine.daemon_id]

    def on_local_move(self, chat: Chat) -> None:
        """Record the new address of a chat that has arrived on this machine or has left it."""
        if went_to := chat.whereabouts.went_to:
            self.readdress(chat.id, went_to, chat.record.epoch + 1)
        else:
            self.readdress(chat.id, self._host.db.meta("daemon_id"), chat.record.epoch)

    def note_destination(self, chat_id: str, daemon_id: str) -> None:
        """Record where this daemon is moving a chat to, so that it can be listed there before that machine says so."""
        self._destinations[chat_id] = daemon_id

    def readdress(self, chat_id: str, daemon_id: str, epoch: int) -> None:
        """Record that a chat has moved to a daemon. From now on only that daemon's reports of it count."""
        before = self._addresses.get(chat_id)
        if before and before.epoch > epoch:
            return
        known = self.chat(chat_id) or self._roster.chats.get(chat_id) or self._roster.away.get(chat_id)
        left = before.daemon_id if before else None
        if isinstance(known, RemoteChat):
            left = known.machine.daemon_id
        if left and left != daemon_id and self.with_id(left):
            self.holders.add(chat_id, left)
        source = known or before  # no mirror has the chat between the two machines' reports
        self._record(ForwardingAddress(chat_id, daemon_id, epoch, source.parent if source else None))
        self._record_relatives(chat_id, known)
        for machine in self.machines.values():
            if machine.daemon_id != daemon_id:
                machine.mirror.drop([chat_id])
        holder = self.with_id(daemon_id)
        if holder and (claim := holder.mirror.claims.pop(chat_id, None)):
            self._take_chat(holder, claim)
        elif holder and isinstance(known, RemoteChat) and self._destinations.get(chat_id) == daemon_id:
            self._presume(holder, known)
        self.chat_moved.emit(chat_id)
        self._roster.watchers.notify()

    def _record_relatives(self, chat_id: str, known: Chat | RemoteChat | None) -> None:
        """Record the parent links of a chat that moves, because they are about to cross machines.

        A machine's word for a parent on another machine counts only if this daemon has a record of it.
        """
        if isinstance(known, RemoteChat):
            parent = self.chat(known.parent or "")
            if parent and parent.machine is known.machine and parent.id not in self._addresses:
                self._record(ForwardingAddress(parent.id, str(parent.machine.daemon_id), 0, parent.parent))
        for child in self.chats():
            if child.parent == chat_id and child.id not in self._addresses:
                self._record(ForwardingAddress(child.id, str(child.machine.daemon_id), 0, chat_id))

    def _presume(self, holder: Machine, chat: RemoteChat) -> None:
        """List a chat as last seen at a machine that cannot report it yet, or it would be listed nowhere."""
        if not holder.link and chat.id not in holder.mirror.chats:
            holder.mirror.put(chat.report)
            if holder.unconfirmed is not None:
                holder.unconfirmed.add(chat.id)

    def _record(self, address: ForwardingAddress) -> None:
        if address != self._addresses.get(address.chat_id):
            self._addresses[address.chat_id] = address
            # If it cannot be stored, the machines' reports bring it back after a restart.
            with suppress(StoreUnavailable), self._host.db.transaction(synced=False):
                self._address_table.put(address.chat_id, address)

    def disown(self, chat_id: str) -> None:
        """Stop listing a chat whose machine is given up. If that comes back, so does the chat."""
        for machine in self.machines.values():
            machine.mirror.drop([chat_id])
            machine.mirror.save()

    def _forget_start(self, machine: Machine, chat_id: str) -> None:
        """Delete the record of which agent started a chat on that machine, now that the chat is gone."""
        chat = machine.mirror.chats.get(chat_id)
        if chat and chat.report["key"] in machine.record.starts:
            kept = {key: parent for key, parent in machine.record.starts.items() if key != chat.report["key"]}
            machine.mirror.drop([chat_id])
            machine.update(starts=kept)
