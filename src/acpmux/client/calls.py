"""The blocking client's connection. Each topic's methods are a class on top of it."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from acpmux.client import shell
from acpmux.client.channel import Channel, Disconnected, deadline_in, remaining, timed_out, with_grace
from acpmux.client.connector import Connector
from acpmux.client.turn import CUT_SHORT, unacknowledged
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json

if TYPE_CHECKING:
    from acpmux.wire import results

Path = str | os.PathLike[str]
Prompt = str | list[Json]
"""Text, or ACP content blocks."""
Progress = Callable[["results.Progress"], None] | None

ATTEMPTS = 10


def absolute(path: Path) -> str:
    return os.path.abspath(os.path.expanduser(path))


def where(machine: str | None, cwd: Path | None) -> Json:
    """On another machine, a folder is a path there."""
    path = absolute if link.is_local(machine) else os.fspath
    return {"machine": machine, "cwd": None if cwd is None else path(cwd)}


class Calls:
    def __init__(self, home: Path | None = None, *, start: bool = True, env: Mapping[str, str] | None = None) -> None:
        """Connects at the first call, starting the daemon unless `start` is false.

        `env` is the variables of the chats that it starts on this machine, and defaults to this process's.
        """
        self._env = env
        self._dialer = Connector(home, start=start)
        self._channel: Channel | None = None
        self._channels: weakref.WeakSet[Channel] = weakref.WeakSet()
        self._closed = False
        self.deadline: float | None = None
        """While a turn is followed: when every call gives up, since a stalled link would hold one for longer."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()

    def close(self) -> None:
        """Close every connection, streams too. Chats go on."""
        self._closed = True
        for channel in list(self._channels):
            channel.close()

    def _open(self) -> Channel:
        if not self._closed:
            self._channels.add(channel := self._dialer.open())
        if self._closed:  # checked again, since another thread may have closed it meanwhile
            self.close()
            raise AcpmuxError("client.closed", "This client is closed.")
        return channel

    def call(
        self,
        method: str,
        params: Json | None = None,
        *,
        repeatable: bool = False,
        on_progress: Progress = None,
        timeout: float | None = None,
    ) -> Any:
        """Call any method of `acpmux daemon schema`. A repeatable one is sent again if the daemon or a link is lost."""
        attempts = 0
        cut: AcpmuxError | None = None
        deadline = with_grace(self.deadline) if timeout is None else deadline_in(timeout)
        while True:
            try:
                self._channel = self._channel or self._open()
            except AcpmuxError as error:
                raise error from cut
            attempts += 1
            try:
                if method in shell.NEEDED_BY and shell.is_taken_by(self._dialer.daemon):
                    self._channel.call(shell.METHOD, shell.describe(self._env), deadline=deadline)
                return self._channel.call(method, params or {}, on_progress, deadline)
            except TimeoutError:
                self._channel.close()  # which withdraws a call that still waits for a link
                self._channel = None
                raise timed_out() from None
            except Disconnected as lost:
                self._channel.close()
                self._channel = None
                if attempts == ATTEMPTS or (lost.sent and not repeatable):
                    raise
                cut = lost if lost.sent else cut
            except AcpmuxError as error:
                if cut and error.reason == "machine.unreachable":  # which would say that nothing was sent
                    if isinstance(cut, Disconnected):
                        raise error from cut
                    raise cut from None
                cut = error if error.reason == "machine.disconnected" else cut
                # A call that met a chat just as it moved did nothing.
                again = error.reason == "chat.transferred" or (error.reason == "machine.disconnected" and repeatable)
                if attempts == ATTEMPTS or not again:
                    raise

    def _repeat(self, name: str, /, **params: Any) -> Any:
        return self.call(f"_acpmux/{name}", params, repeatable=True)

    def _once(self, name: str, /, **params: Any) -> Any:
        return self.call(f"_acpmux/{name}", params)

    def _prompt(self, name: str, chat: str, prompt: Prompt, prompt_id: str | None, timeout: float | None) -> Any:
        blocks = [{"type": "text", "text": prompt}] if isinstance(prompt, str) else prompt
        prompt_id = os.urandom(8).hex() if prompt_id is None else prompt_id
        params = {"sessionId": chat, "prompt": blocks, "promptId": prompt_id}
        timeout = remaining(with_grace(deadline_in(timeout)))  # so that its fate is known
        try:
            return self.call(f"_acpmux/{name}", params, repeatable=True, timeout=timeout)
        except AcpmuxError as error:
            if error.reason in CUT_SHORT:
                raise unacknowledged(error.reason, prompt_id) from None
            if isinstance(lost := error.__cause__, AcpmuxError):  # only the retry failed so
                message = f"{error.message}\n{unacknowledged(lost.reason, prompt_id).message}"
                raise AcpmuxError(error.reason, message, retryable=error.retryable, promptId=prompt_id) from None
            raise
