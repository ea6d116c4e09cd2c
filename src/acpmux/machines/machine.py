"""One machine that this daemon dials: its link, kept up with backoff, and its chats."""

from __future__ import annotations

import asyncio
import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from acpmux.chats.chat import Watchers
from acpmux.chats.host import Host
from acpmux.machines.link import dialing
from acpmux.machines.link.lanes import Link
from acpmux.machines.link.route import unreachable
from acpmux.machines.mirror import Mirror
from acpmux.store.machines import MachineRecord, MachineRows
from acpmux.wire import framing, methods
from acpmux.wire.errors import AcpmuxError, advised
from acpmux.wire.framing import Json
from acpmux.wire.methods import Method
from acpmux.wire.results import Progress

log = logging.getLogger(__name__)

R = TypeVar("R")

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 60.0
_STEADY_SECONDS = 10


def pause_after(failures: int) -> float:
    """The seconds to wait before the next dial, after this many failures in a row."""
    return random.uniform(0.75, 1) * min(_LONGEST_PAUSE, _FIRST_PAUSE * 2.0 ** min(failures, 20))


class Machine:
    """Another daemon, as this one knows it: its stored record, its link, and the mirror of its chats."""

    def __init__(self, host: Host, rows: MachineRows, record: MachineRecord) -> None:
        self._host = host
        self.rows = rows
        self.record = record
        self.name = record.name
        self.removed = False
        self.mirror = Mirror(self, host.db, rows)
        self.watchers = Watchers()
        """The watchers that are told when the link comes or goes."""
        self.error: AcpmuxError | None = None
        self.unconfirmed: set[str] | None = None
        """The known chats that a new link has not listed yet. None once it has listed all of its chats."""
        self._link: Link | None = None
        self._task: asyncio.Task[None] | None = None
        self._asked = asyncio.Event()
        self._attempts = 0

    @property
    def link(self) -> Link | None:
        """The link, if it is up and the mirror is up to date."""
        return self._link if self._link and self.unconfirmed is None and not self._link.ended.done() else None

    @property
    def daemon_id(self) -> str | None:
        return self.record.linked["daemonId"] if self.record.linked else None

    def unreachable(self) -> AcpmuxError:
        if not self._task and not self.record.linked:
            way_out = f"`acpmux machine create {self.name}` goes on, and `acpmux machine destroy {self.name}` ends it."
            return unreachable(self.name, "its provider is at work or did not finish", way_out)
        why = self.error or unreachable(self.name, "the link is being made")
        return advised("machine.unreachable", why.problem, why.advice, retryable=True)

    def wrong_daemon(self) -> AcpmuxError:
        way_out = f"If that is right, run `acpmux machine rm {self.name} --force` and add it again."
        return unreachable(self.name, "another daemon answers there than the one added", way_out)

    @property
    def untried(self) -> bool:
        """Whether the first dial since this daemon started is still going on, so the mirror may be far out of date."""
        return bool(self._task and not self._attempts and not self.link and not self.error)

    def update(self, **fields: Any) -> None:
        """Change fields of the record, on disk first."""
        record = replace(self.record, **fields)
        if record != self.record:
            with self._host.db.transaction(synced=True):
                self.rows.save(record)
            self.record = record

    def begin(self, accept: Callable[[Machine], asyncio.Protocol]) -> None:
        """Start to keep the link up. `accept` serves each lane that the far end opens."""
        self._task = self._task or asyncio.create_task(self._keep_linked(lambda: accept(self)))

    async def end(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])
        self._task = None
        self.mirror.save()
        self.watchers.notify()

    def cut(self, why: str) -> None:
        if self._link:
            self._link.close(why)

    async def _keep_linked(self, accept: Callable[[], asyncio.Protocol]) -> None:
        failures = 0
        while True:
            began = time.monotonic()
            asked = self._asked.is_set()
            self._asked.clear()
            try:
                await self._serve(accept, asked)
            except AcpmuxError as error:
                if not self.error or self.error.message != error.message:
                    log.warning("%s", error.message)
                self.error = error
            except Exception as error:
                log.exception("The link to %s failed", self.name)
                self.error = unreachable(self.name, f"{error!r}. This is a bug; the daemon's log has more")
            steady = self._link and self.unconfirmed is None and time.monotonic() - began > _STEADY_SECONDS
            failures = 0 if steady else failures + 1
            self._link = None
            self._attempts += 1
            self.watchers.notify()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause_after(failures)):
                    await self._asked.wait()

    async def _serve(self, accept: Callable[[], asyncio.Protocol], asked: bool) -> None:
        """Dial, and run the link until it ends. It always raises, with the reason. `asked` says that a caller waits."""
        async with dialing.dial(self._host, self.name, self.record.route, asked=asked) as (remote, linked):
            if self.daemon_id not in (None, linked["daemonId"]):
                raise self.wrong_daemon()
            with suppress(AcpmuxError):  # A full disk here must not hide that machine.
                self.update(linked=linked)
            self.unconfirmed = set(self.mirror.chats)
            self.mirror.claims = {}
            link = self._link = Link(accept, self._host.config.last_good().link_timeout_seconds, dialed_by_us=True)
            link.ended.add_done_callback(lambda _: self.watchers.notify())
            try:
                link.data_received(remote.unread)
                await asyncio.get_running_loop().create_unix_connection(lambda: link, sock=remote.socket.dup())
                why = await asyncio.shield(link.ended)
            finally:
                self.error = unreachable(self.name, "the link was cut")
                link.close()
            raise unreachable(self.name, why or await remote.why_it_ended())

    def confirm(self) -> None:
        """Note that the new link has listed every chat, and drop from the mirror those that it has not."""
        self.mirror.drop(self.unconfirmed or ())
        self.unconfirmed = self.error = None
        self._asked.clear()
        self.watchers.notify()

    async def reach(self, seconds: float | None = None) -> Link:
        """Return the link. If it is down, it is dialed now, whatever the backoff. Raises `machine.unreachable`."""
        if not self.link and self._task:
            attempts = self._attempts
            self._asked.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds or self._host.config.last_good().link_timeout_seconds):
                    await self.watchers.until(
                        lambda: self.link or not self._task or (self._attempts > attempts and not self._asked.is_set())
                    )
        link = self.link
        if not link:
            raise self.unreachable()
        return link

    def can(self, capability: str) -> bool:
        return self.record.linked is not None and capability in self.record.linked["capabilities"]

    def check_capability(self, capability: str) -> None:
        if self.record.linked and not self.can(capability):
            advice = f"Run `acpmux machine update {self.name}`."
            raise advised("machine.outdated", f"The acpmux on {self.name} is too old for this.", advice)

    def disconnected(self) -> AcpmuxError:
        message = f"The link to {self.name} was cut before it answered. Check whether this took effect, then try again."
        return AcpmuxError("machine.disconnected", message, retryable=True)

    async def ask(
        self,
        method: Method[Any, R],
        params: Json,
        say: Callable[[str, int, int], None] | None = None,
        acting_for: Json | None = None,
    ) -> R:
        """Call a method there, for the person unless `acting_for` names another caller. `say` gets its progress."""
        link = await self.reach()
        self.check_capability(method.capability)
        responses: asyncio.Queue[Json | None] = asyncio.Queue()

        def take(frames: list[tuple[bytes, Json]]) -> None:
            for _, message in frames:
                if "method" not in message:
                    responses.put_nowait(message)
                elif say:
                    with suppress(msgspec.ValidationError, UnicodeError):
                        progress = msgspec.convert(message.get("params"), Progress)
                        say(progress["text"], progress["done"], progress["total"])

        lane = link.open(dialing.LaneClient(take, lambda: responses.put_nowait(None)))
        lane.write(
            framing.notification(methods.ACT_FOR.name, acting_for or {}) + framing.request(0, method.name, params)
        )
        try:
            return self.result_of(method, await responses.get())
        finally:
            lane.close()

    def result_of(self, method: Method[Any, R], response: Json | None) -> R:
        """The checked result in a response, or its error raised. None stands for a response that never came."""
        if response is None:
            raise self.disconnected()
        if "error" in response:
            raise dialing.their_error(self.name, response["error"])
        try:
            return msgspec.convert(response.get("result"), method.result)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise AcpmuxError(
                "machine.error", f"{self.name} gave an unreadable answer to {method.name}: {error}."
            ) from None
