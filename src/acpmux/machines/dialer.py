"""A machine that dials this one, and what it has told of the relatives that this machine's chats have elsewhere."""

from __future__ import annotations

import re

from acpmux.machines import mirror
from acpmux.machines.link.lanes import Link
from acpmux.machines.machine import Machine
from acpmux.wire import link as names
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods.mail import Kin
from acpmux.wire.results import Chat


class Dialer(Machine):
    """A machine that dials this one. This daemon never dials it, and may make only the few calls that a dialed machine
    may."""

    def take_link(self, link: Link) -> None:
        self._link, self.unconfirmed = link, set(self.mirror.chats)
        link.ended.add_done_callback(lambda _: self.watchers.notify())

    def take_kin(self, kin: Kin) -> None:
        """Take the dialer's report of the relatives that have changed. The first report on a link lists all of them."""
        name = re.sub(r"[^\w-]", "-", kin.host.partition(".")[0])[:64].strip("-")
        self.name = name if name and not names.is_local(name) else self.name
        for chat in kin.changed:
            self._put(mirror.checked({"chat": chat, "requests": [], "key": None})["chat"])
        self.mirror.drop(kin.removed)
        self.update(name=self.name, chiefs=kin.chiefs, held_homes=kin.held_homes)
        if self.unconfirmed is not None:
            self.unconfirmed -= {chat["sessionId"] for chat in kin.changed}
            self.confirm()

    def refresh(self, chat: Chat) -> None:
        if chat["sessionId"] in self.mirror.chats:
            self._put(chat)

    def _put(self, chat: Chat) -> None:
        # Responses and reports come on different lanes, so an older summary of a chat can arrive after a newer one.
        known = self.mirror.chats.get(chat["sessionId"])
        is_unnumbered = not known or "unreachable" in (chat["status"], known.last_seen["status"])
        if is_unnumbered or (known and chat["lastSeq"] >= known.last_seen["lastSeq"]):
            self.mirror.put({"chat": chat, "requests": [], "key": None})

    def unreachable(self) -> AcpmuxError:
        message = f"{self.name} is not linked to this machine now. Only it can link, and it does when it is online."
        return AcpmuxError("machine.unreachable", message, retryable=True)
