"""The blocking client's connections to the daemon, and the sending of one call with its retries."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from acpmux.client import shell
from acpmux.client.channel import Channel, Disconnected, timed_out
from acpmux.client.connector import Connector
from acpmux.wire import retries
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json
from acpmux.wire.repeatable import NEEDS_SHELL

if TYPE_CHECKING:
    from acpmux.wire import results

Progress = Callable[["results.Progress"], None] | None


class Calls:
    """Keeps one connection for calls, makes it again when it is lost, and opens further ones for streams."""

    def __init__(self, connector: Connector, env: Mapping[str, str] | None) -> None:
        self._connector = connector
        self._env = env
        self._channel: Channel | None = None
        self._channels: weakref.WeakSet[Channel] = weakref.WeakSet()
        self._closed = False

    def close(self) -> None:
        self._closed = True
        for channel in list(self._channels):
            channel.close()

    def open(self) -> Channel:
        """Make a new connection, which `close` also closes."""
        if not self._closed:
            channel = self._connector.open()
            self._channels.add(channel)
        if self._closed:  # checked again, since another thread may have closed the client meanwhile
            self.close()
            raise AcpmuxError("client.closed", "This client is closed.")
        return channel

    def send(
        self, method: str, params: Json, *, repeatable: bool, on_progress: Progress, deadline: float | None
    ) -> Any:
        """Send a call and return its result, retrying as `wire/retries.py` allows."""
        attempts = 0
        # The last failure after which the call may have taken effect. A later error must not hide that.
        cut: AcpmuxError | None = None
        while True:
            try:
                self._channel = self._channel or self.open()
            except AcpmuxError as error:
                raise error from cut
            attempts += 1
            try:
                if method in NEEDS_SHELL and shell.is_taken_by(self._connector.daemon):
                    self._channel.call(shell.METHOD, shell.describe(self._env), deadline=deadline)
                return self._channel.call(method, params, on_progress, deadline)
            except TimeoutError:
                self._channel.close()  # closing the connection withdraws a call that still waits for a link
                self._channel = None
                raise timed_out() from None
            except Disconnected as lost:
                self._channel.close()
                self._channel = None
                may_retry = not lost.sent or retries.may_retry(lost.reason, repeatable=repeatable)
                if attempts == retries.ATTEMPTS or not may_retry:
                    raise
                if lost.sent:
                    cut = lost
            except AcpmuxError as error:
                if cut and error.reason == "machine.unreachable":  # that error alone would say that nothing was sent
                    if isinstance(cut, Disconnected):
                        raise error from cut
                    raise cut from None
                if error.reason in retries.OUTCOME_UNKNOWN:
                    cut = error
                if attempts == retries.ATTEMPTS or not retries.may_retry(error.reason, repeatable=repeatable):
                    raise
