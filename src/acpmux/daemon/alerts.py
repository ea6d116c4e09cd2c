"""Telling the person, once, of each event that wants them.

A chat's own machine raises an alert: it notes that in the chat's mark, which moves with the chat, and runs the command.
It shows the alert on its desktop, and so does each machine that dials it, which remembers what it has shown.
"""

from __future__ import annotations

import asyncio
import logging
import socket
import time
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from acpmux.chats.attention import marking, needs
from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.daemon import alert_programs
from acpmux.daemon.changes import ChatChanges
from acpmux.daemon.tasks import Tasks
from acpmux.machines import directory
from acpmux.machines.directory import AnyChat, Directory
from acpmux.moves.mover import Mover
from acpmux.store.config import AlertsConfig
from acpmux.store.record_table import RecordTable
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.results import Alert
from acpmux.wire.text import visible

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 0.2
_MOST_AT_ONCE = 3
_HEADLINES = {
    "waiting": "waits for you",
    "failed": "failed",
    "move": "is not where you sent it",
    "held": "has mail held",
    "finished": "finished",
}


class Told(Struct, frozen=True):
    """What this machine has said of a chat."""

    chat_id: str
    shown: dict[str, int] = {}
    """The last event on the desktop, for each why."""
    move_id: str | None = None
    """The last move that stopped, which only the machine that drove it knows."""


def _headline(chat: AnyChat, alert: Alert) -> str:
    return f"{link.address(directory.machine_of(chat), chat.name)} {_HEADLINES[alert['why']]}"


def _body(alert: Alert) -> str:
    return visible(marking.brief(alert["message"]))


class Alerter:
    def __init__(self, host: Host, chats: Directory, mover: Mover, changes: ChatChanges, tasks: Tasks) -> None:
        self._host = host
        self._directory = chats
        self._mover = mover
        self._tasks = tasks
        self._shelf = RecordTable(self._host.db.connection, "alerts", Told)
        self._told = {each.chat_id: each for each in self._shelf.all()}
        self._stalled: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._changes = changes.track(chat.id for chat in chats)

    def sweep_soon(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        self._timer = None
        news: list[tuple[AnyChat, Alert]] = []
        for chat in filter(None, map(self._directory.get, sorted(self._changes.take()))):
            try:
                for alert in self._raise(chat):
                    news.append((chat, alert))
                    self._tasks.start(self._run_command(chat, alert))
                news += [(chat, alert) for alert in self._raised_elsewhere(chat)]
            except AcpmuxError:  # the disk is full, and the next change tries again
                self._changes.add(chat.id)
        if news:
            self._tasks.start(self._show(news))

    def _config(self) -> AlertsConfig:
        return self._host.config.last_good().alerts

    def _raise(self, chat: AnyChat) -> Iterator[Alert]:
        if isinstance(chat, Chat):
            yield from self._stall(chat)
            yield from self._due(chat)
        mover, told = self._mover, self._told_of(chat)
        if (move := mover.stopped(chat.id)) and move.id != told.move_id and (stop := mover.unheard_stop(chat.id)):
            self._keep(replace(told, move_id=move.id))
            yield {"why": "move", "seq": 0, "message": stop.message}

    def _due(self, chat: Chat) -> Iterator[Alert]:
        if not chat.whereabouts.accepts("change"):  # its alerts are sent by the machine where it goes on
            return
        for alert in needs.alerts(chat, "due"):
            mark = chat.record.marks[alert["why"]]
            if 0 <= time.time() - mark.since < self._config().delay_seconds:
                self._changes.add(chat.id)
                self.sweep_soon()
                continue
            self._note_shown(chat, alert)  # for when the chat has moved, and is reported with this alert
            with chat.change() as change:
                marking.put(change, alert["why"], replace(mark, alert="sent"))
            yield alert

    def _stall(self, chat: Chat) -> Iterator[Alert]:
        """A full disk leaves no mark, and no record of its alert."""
        if not chat.error or chat.error is chat.state.failure:
            self._stalled.discard(chat.id)
        elif chat.id not in self._stalled:
            self._stalled.add(chat.id)
            yield {"why": "failed", "seq": chat.progress.last_seq, "message": chat.error["message"]}

    def _raised_elsewhere(self, chat: AnyChat) -> Iterator[Alert]:
        if not isinstance(chat, Chat) and chat.machine.link:  # what is only remembered of a machine may be over
            for alert in chat.report.get("alerts", ()):
                if alert["seq"] > self._told_of(chat).shown.get(alert["why"], 0):
                    self._note_shown(chat, alert)
                    yield alert

    def _told_of(self, chat: AnyChat) -> Told:
        return self._told.get(chat.id) or Told(chat.id)

    def _note_shown(self, chat: AnyChat, alert: Alert) -> None:
        told = self._told_of(chat)
        self._keep(replace(told, shown=told.shown | {alert["why"]: alert["seq"]}))

    def _keep(self, told: Told) -> None:
        with self._host.db.transaction(synced=False):
            self._shelf.put(told.chat_id, told)
        self._told[told.chat_id] = told

    async def _show(self, news: list[tuple[AnyChat, Alert]]) -> None:
        config, env = self._config(), await self._host.environment.get()
        notices = [(_headline(chat, alert), _body(alert)) for chat, alert in news]
        if len(notices) > _MOST_AT_ONCE:
            notices = [
                (f"{len(notices)} alerts from your chats", marking.brief(", ".join(each for each, _ in notices)))
            ]
        for title, body in notices if config.desktop else ():
            command = alert_programs.desktop_command(title, body, env["PATH"])
            if command and (problem := await alert_programs.run(command, env, "", config.timeout_seconds)):
                log.warning("A desktop notification failed: %s", visible(problem))

    async def _run_command(self, chat: AnyChat, alert: Alert) -> None:
        config, problem = self._config(), None
        if not config.command:
            try:
                self._host.config.read()
            except AcpmuxError as error:  # the line that cannot be read may hide one
                problem = f"none could be read. {error.message}"
                log.warning("No alert command ran for %s: %s", chat.name, visible(error.message))
        else:
            text = ": ".join(filter(None, [_headline(chat, alert), _body(alert)]))
            facts = {"TEXT": text, "WHY": alert["why"], "CHAT": chat.name, "SESSION_ID": chat.id}
            facts["HOST"] = socket.gethostname()
            env = await self._host.environment.get() | {f"ACPMUX_ALERT_{key}": value for key, value in facts.items()}
            if problem := await alert_programs.run(config.command, env, text, config.timeout_seconds):
                log.warning("The alert command for %s failed: %s", chat.name, visible(problem))
        if isinstance(chat, Chat) and (problem or chat.record.alert_error):
            with suppress(AcpmuxError), chat.change(synced=False) as change:
                change.update(alert_error=problem)
                if problem:
                    change.note("alert.failed", f"The alert command failed: {problem}")
