"""Runs a folder job in a worker process. This is all of the sync engine that the daemon imports."""

from __future__ import annotations

import asyncio
import json
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from acpmux.folders.worker import pool
from acpmux.folders.worker.job import (
    Job,
    Progress,
    Receive,
    Received,
    Restore,
    Restored,
    Result,
    Send,
    Sent,
    Undo,
    Undone,
    encode,
)
from acpmux.folders.worker.pool import Spare, Worker
from acpmux.wire.errors import AcpmuxError

OnProgress = Callable[[Progress], None]
_Result = TypeVar("_Result", bound=Result)


async def send(
    job: Send, stream: socket.socket, env: dict[str, str], on_progress: OnProgress, spare: Spare | None = None
) -> Sent:
    """Send a folder. `stream` leads to the receiving worker, and `env` is this worker's environment."""
    worker = await (spare or Spare()).take(env)
    return await _run(worker, job, Sent, stream, on_progress)


async def receive(
    job: Receive, stream: socket.socket, env: dict[str, str], on_progress: OnProgress, spare: Spare | None = None
) -> Received:
    """Receive a folder. `stream` leads to the sending worker, and `env` is this worker's environment."""
    worker = await (spare or Spare()).take(env)
    return await _run(worker, job, Received, stream, on_progress)


async def undo(job: Undo, env: dict[str, str]) -> Undone:
    return await _run(await pool.start(env), job, Undone)


async def restore(job: Restore, env: dict[str, str]) -> Restored:
    return await _run(await pool.start(env), job, Restored)


async def _run(
    worker: Worker,
    job: Job,
    result_type: type[_Result],
    stream: socket.socket | None = None,
    on_progress: OnProgress = lambda _: None,
) -> _Result:
    """Give the job to the worker, and return its result once the process has ended. Raises the worker's error."""
    process = worker.process
    assert process.stdout
    last: dict[str, Any] = {}
    try:
        with suppress(ConnectionError):  # A worker that has died is reported below.
            socket.send_fds(worker.control, [b" "], [stream.fileno()] if stream else [])
            await asyncio.get_running_loop().sock_sendall(worker.control, encode(job))
        while not last and (line := await process.stdout.readline()).endswith(b"\n"):
            report = json.loads(line)
            if "progress" in report:
                on_progress(Progress(*report["progress"]))
            else:
                last = report
    finally:
        worker.control.close()
        await _wait(process)
    if "error" in last:
        raise AcpmuxError.from_wire(last["error"])
    if not last:
        message = f"The sync's worker ended early, with status {process.returncode}. Run it again to finish."
        raise AcpmuxError("sync.failed", message, retryable=True)
    return msgspec.convert(last["result"], result_type)


async def _wait(worker: asyncio.subprocess.Process) -> None:
    """Wait for the process to end, even through a cancel. A worker that is told to end first finishes its apply."""
    ended = asyncio.ensure_future(worker.wait())
    try:
        await asyncio.shield(ended)
    except asyncio.CancelledError:
        while not ended.done():
            with suppress(asyncio.CancelledError):
                await asyncio.shield(ended)
        raise
