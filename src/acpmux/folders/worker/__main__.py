"""The process that does one folder job.

Stdin is a socket. Its first byte carries the descriptor of the stream to the other worker, a line of JSON then gives
the job, and its end cancels that. Lines on stdout give progress, and then a result or an error.
"""

from __future__ import annotations

import gc
import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from select import select
from typing import Any

from acpmux.folders import failures
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.worker_stream import WorkerStream

_REPORT_SECONDS = 0.25
_saying = threading.Lock()


class Cancelled(BaseException):
    pass


def _cancel(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Cancelled


def _say(message: dict[str, Any]) -> None:
    with _saying, suppress(OSError):
        sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
        sys.stdout.buffer.flush()


def _watch(main: int) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})  # so that an apply, which blocks it, is safe from it
    while True:
        _say({"progress": [progress.doing, min(progress.done, progress.total or progress.done), progress.total]})
        if select([0], [], [], _REPORT_SECONDS)[0]:
            signal.pthread_kill(main, signal.SIGTERM)
            return


def work(job: dict[str, Any], line: WorkerStream | None) -> dict[str, Any]:
    try:
        if job["type"] == "Restore":
            from acpmux.folders.kept.restoring import restore

            return {"result": restore(job)}
        if line is None:
            from acpmux.folders.sync.undo import undo

            return {"result": undo(job)}
        if job["type"] == "Send":
            from acpmux.folders.sync.sender import send

            return {"result": send(job, line)}
        from acpmux.folders.sync.receiver import receive

        return {"result": receive(job, line)}
    except Exception as cause:
        error = failures.explain(cause)
        if line:
            line.fail(error)
        return {"error": error.to_wire()}


def main() -> None:
    gc.disable()  # it makes many objects and no cycles
    if "--ahead" in sys.argv:
        import shutil  # noqa: F401
        import unicodedata  # noqa: F401

        import acpmux.folders.sync.receiver
        import acpmux.folders.sync.sender  # noqa: F401
    descriptors = socket.recv_fds(socket.socket(fileno=os.dup(0)), 1, 1)[1]
    if not (given := sys.stdin.buffer.readline()).endswith(b"\n"):
        return
    line = WorkerStream(socket.socket(fileno=descriptors[0])) if descriptors else None
    with suppress(Cancelled):
        signal.signal(signal.SIGTERM, _cancel)
        threading.Thread(target=_watch, args=(threading.get_ident(),), daemon=True).start()
        answer = work(json.loads(given), line)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _say(answer)
    os._exit(0)  # freeing a large snapshot takes longer than some syncs


if __name__ == "__main__":
    main()
