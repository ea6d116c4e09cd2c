"""What the daemon knows of one client for as long as it is connected. dispatch.py answers the client's calls."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from acpmux.chats.attention import needs
from acpmux.chats.requests.open_requests import REMEMBER
from acpmux.daemon import callers
from acpmux.daemon.editors.viewer import Editor
from acpmux.daemon.services import Services
from acpmux.daemon.subscriptions import Subscriptions
from acpmux.daemon.terminal import Terminal
from acpmux.machines.directory import Directory
from acpmux.machines.link.lanes import Lane
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig
from acpmux.wire.methods import ALLOW
from acpmux.wire.methods.environment import FromShell
from acpmux.wire.peer import Call, Inner, Peer

Dispatch = Callable[["Connection", Call, str, Any], None]
"""Answers one call, given its method's name and its parameters."""


class Connection:
    """One client: a process on the socket, a browser, or a lane of a link. Its `Peer` tells it what arrives."""

    def __init__(
        self,
        services: Services,
        dispatch: Dispatch,
        peer: Peer,
        caller: callers.Caller,
        *,
        over_link: bool = False,
        origin: str | None = None,
        directory: Directory | None = None,
    ) -> None:
        self.services = services
        self._dispatch = dispatch
        self.peer = peer
        self.caller = caller
        self.over_link = over_link
        self.greeted = over_link
        """Whether the client has introduced itself. A link has done so for all its lanes."""
        self.origin = origin
        """The id of the daemon that dialed this one, if this is a lane of its link."""
        if directory is None:
            directory = Directory(services.roster, None if over_link else services.fleet)
        self.directory = directory
        """The chats that this client can name."""
        self.default_agent: str | None = None
        self.shell: FromShell | None = None
        """The variables of the client's shell, if it has sent them."""
        self.editor = Editor(peer)
        self.subscriptions = Subscriptions(
            peer, self.editor, directory, services.fleet, self.called, over_link=over_link
        )
        self.terminal: Terminal | None = None
        self.bundles: dict[str, IO[bytes]] = {}
        """The client's export and import, by purpose. They have no name on disk, so no crash leaves them there."""
        self._cleanups: list[Callable[[], object]] = []

    def accept_lane(self, daemon_id: str) -> Peer:
        """Serve a lane of the link into which the dialing daemon has turned this connection."""
        nobody = callers.Stranger("The machine that dialed has named no caller.")
        return Peer(
            lambda peer: Connection(self.services, self._dispatch, peer, nobody, over_link=True, origin=daemon_id)
        )

    def on_close(self, cleanup: Callable[[], object]) -> None:
        """Have something run when the client has gone."""
        self._cleanups.append(cleanup)

    def called(self, call: Call, name: str, params: Any) -> None:
        self._dispatch(self, call, name, params)

    def answered(self, message: Json) -> None:
        """Take the client's response to an agent's request. Only the person's answer counts."""
        if not isinstance(self.caller, callers.Person):
            return
        if dig(message, "result", "outcome", "optionId") == REMEMBER["optionId"] and not self.over_link:
            self.services.tasks.start(self._allow_always(message))
        else:
            self._pass_on(message)

    def _pass_on(self, message: Json) -> None:
        self.editor.answered(message)
        self.subscriptions.pass_on_answer(message)

    async def _allow_always(self, message: Json) -> None:
        """An editor's "Always allow" adds a rule, which this machine keeps wherever the chat is."""
        chat_id, _, request_id = str(message.get("id")).partition(":")
        call = Inner(self.peer, {"sessionId": chat_id, "requestId": request_id, "always": True})
        self.called(call, ALLOW.name, call.params)
        with suppress(AcpmuxError):  # the request is then still open, and the editor's answer decides it
            await call.result()
        self._pass_on(message)

    def closed(self) -> None:
        self.editor.close()
        self.subscriptions.close()
        self._note_cut_link()
        while self.bundles:
            _, bundle = self.bundles.popitem()
            bundle.close()
        while self._cleanups:
            cleanup = self._cleanups.pop()
            cleanup()

    def _note_cut_link(self) -> None:
        """If the person was watching over a link that was cut, they have not seen what happened since the cut."""
        lane = self.peer.transport
        if not isinstance(lane, Lane) or not lane.cut_since or not isinstance(self.caller, callers.Person):
            return
        for chat_id in self.subscriptions.local_chat_ids():
            if chat := self.services.roster.chats.get(chat_id):
                needs.lose_watcher(chat, lane.cut_since)
