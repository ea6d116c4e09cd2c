"""Runs a folder job in a worker process. This is all of the sync engine that the daemon imports."""

from __future__ import annotations

import asyncio
import json
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from acpmux.folders.worker import pool
from acpmux.folders.worker.job import Job, Progress, Receive, Received, Restore, Restored, Send, Sent, Undo, Undone
from acpmux.folders.worker.pool import Spare, Worker
from acpmux.wire.errors import AcpmuxError

OnProgress = Callable[[Progress], None]


async def send(
    job: Send, stream: socket.socket, env: dict[str, str], on_progress: OnProgress, spare: Spare | None = None
) -> Sent:
    return msgspec.convert(await _run(job, stream, await (spare or Spare()).take(env), on_progress), Sent)


async def receive(
    job: Receive, stream: socket.socket, env: dict[str, str], on_progress: OnProgress, spare: Spare | None = None
) -> Received:
    return msgspec.convert(await _run(job, stream, await (spare or Spare()).take(env), on_progress), Received)


async def undo(job: Undo, env: dict[str, str]) -> Undone:
    return msgspec.convert(await _run(job, None, await pool.start(env), lambda _: None), Undone)


async def restore(job: Restore, env: dict[str, str]) -> Restored:
    return msgspec.convert(await _run(job, None, await pool.start(env), lambda _: None), Restored)


async def _run(job: Job, stream: socket.socket | None, started: Worker, on_progress: OnProgress) -> Any:
    worker, control, _ = started
    assert worker.stdout
    answer: dict[str, Any] = {}
    try:
        with suppress(ConnectionError):  # a worker that has died is reported below
            socket.send_fds(control, [b" "], [stream.fileno()] if stream else [])
            await asyncio.get_running_loop().sock_sendall(
                control, json.dumps(msgspec.to_builtins(job)).encode() + b"\n"
            )
        while not answer and (line := await worker.stdout.readline()).endswith(b"\n"):
            if "progress" in (said := json.loads(line)):
                on_progress(Progress(*said["progress"]))
            else:
                answer = said
    finally:
        control.close()
        await _wait(worker)
    if "error" in answer:
        raise AcpmuxError.from_wire(answer["error"])
    if not answer:
        message = f"The sync's worker ended early, with status {worker.returncode}. Run it again to finish."
        raise AcpmuxError("sync.failed", message, retryable=True)
    return answer["result"]


async def _wait(worker: asyncio.subprocess.Process) -> None:
    """A worker that is told to end first finishes its apply, so not even a second cancel leaves it behind."""
    ended = asyncio.ensure_future(worker.wait())
    try:
        await asyncio.shield(ended)
    except asyncio.CancelledError:
        while not ended.done():
            with suppress(asyncio.CancelledError):
                await asyncio.shield(ended)
        raise
