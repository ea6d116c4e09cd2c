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
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json
from acpmux.wire.methods import Method
from acpmux.wire.results import Progress

log = logging.getLogger(__name__)

R = TypeVar("R")

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 60.0
_STEADY_SECONDS = 10


def pause_after(failures: int) -> float:
    return random.uniform(0.75, 1) * min(_LONGEST_PAUSE, _FIRST_PAUSE * 2.0 ** min(failures, 20))


class Machine:
    def __init__(self, host: Host, rows: MachineRows, record: MachineRecord) -> None:
        self._host = host
        self.rows = rows
        self.record = record
        self.name = record.name
        self.removed = False
        self.mirror = Mirror(self, host.db, rows)
        self.watchers = Watchers()
        """Told when the link comes or goes."""
        self.error: AcpmuxError | None = None
        self.unconfirmed: set[str] | None = None
        """Until a new link has listed every chat: the known ones that it has not."""
        self._link: Link | None = None
        self._task: asyncio.Task[None] | None = None
        self._asked = asyncio.Event()
        self._attempts = 0

    @property
    def link(self) -> Link | None:
        """The link, while it is up and the mirror is true."""
        return self._link if self._link and self.unconfirmed is None and not self._link.ended.done() else None

    @property
    def daemon_id(self) -> str | None:
        return self.record.linked["daemonId"] if self.record.linked else None

    def unreachable(self) -> AcpmuxError:
        if not self._task and not self.record.linked:
            way_out = f"`acpmux machine create {self.name}` goes on, and `acpmux machine destroy {self.name}` ends it"
            return unreachable(self.name, f"its provider is at work or did not finish. {way_out}")
        why = self.error or unreachable(self.name, "the link is being made")
        return AcpmuxError("machine.unreachable", why.message, retryable=True)

    def wrong_daemon(self) -> AcpmuxError:
        way_out = f"If that is right, run `acpmux machine rm {self.name} --force` and add it again"
        return unreachable(self.name, f"another daemon answers there than the one added. {way_out}")

    @property
    def untried(self) -> bool:
        """Its first dial since this daemon started has not ended, so the mirror may be far out of date."""
        return bool(self._task and not self._attempts and not self.link and not self.error)

    def update(self, **fields: Any) -> None:
        if (record := replace(self.record, **fields)) != self.record:
            with self._host.db.transaction(synced=True):
                self.rows.save(record)
            self.record = record

    def begin(self, accept: Callable[[Machine], asyncio.Protocol]) -> None:
        """`accept` serves each lane that the far end opens."""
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
            began, asked = time.monotonic(), self._asked.is_set()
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
            failures, self._link = 0 if steady else failures + 1, None
            self._attempts += 1
            self.watchers.notify()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause_after(failures)):
                    await self._asked.wait()

    async def _serve(self, accept: Callable[[], asyncio.Protocol], asked: bool) -> None:
        """Always ends by raising why."""
        async with dialing.dial(self._host, self.name, self.record.route, asked=asked) as (remote, linked):
            if self.daemon_id not in (None, linked["daemonId"]):
                raise self.wrong_daemon()
            with suppress(AcpmuxError):  # a full disk here must not hide that machine
                self.update(linked=linked)
            self.unconfirmed, self.mirror.claims = set(self.mirror.chats), {}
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
        """The new link has listed every chat."""
        self.mirror.drop(self.unconfirmed or ())
        self.unconfirmed = self.error = None
        self._asked.clear()
        self.watchers.notify()

    async def reach(self, seconds: float | None = None) -> Link:
        """The link. If it is down, it is dialed now, whatever the backoff."""
        if not self.link and self._task:
            attempts = self._attempts
            self._asked.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds or self._host.config.last_good().link_timeout_seconds):
                    await self.watchers.until(
                        lambda: self.link or not self._task or (self._attempts > attempts and not self._asked.is_set())
                    )
        if not (link := self.link):
            raise self.unreachable()
        return link

    def can(self, capability: str) -> bool:
        return self.record.linked is not None and capability in self.record.linked["capabilities"]

    def check_capability(self, capability: str) -> None:
        if self.record.linked and not self.can(capability):
            message = f"The acpmux on {self.name} is too old for this. Run `acpmux machine update {self.name}`."
            raise AcpmuxError("machine.outdated", message)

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
        """A call of this daemon's own, for the person unless another is named. `say` gets its progress."""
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
        """None is a response that never came."""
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
