"""The process that does one folder job.

Stdin is a socket. Its first byte carries the descriptor of the stream to the other worker, and a line then gives the
job. Closing stdin cancels the job. Each line on stdout is a `job.Report`.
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
from typing import assert_never

from acpmux.folders import failures
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.protocol.worker_stream import WorkerStream
from acpmux.folders.worker.job import Job, Progress, Receive, Report, Restore, Result, Send, Undo, decode

_REPORT_SECONDS = 0.25
_stdout_lock = threading.Lock()


class Cancelled(BaseException):
    """Raised in the main thread on SIGTERM. It is no Exception, so that only clean-up code sees it."""


def _cancel(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Cancelled


def _report(report: Report) -> None:
    with _stdout_lock, suppress(OSError):
        sys.stdout.buffer.write(json.dumps(report).encode() + b"\n")
        sys.stdout.buffer.flush()


def _watch(main_thread: int) -> None:
    """Report progress until stdin closes, and then cancel the job. This runs in a thread of its own."""
    # An apply blocks SIGTERM in the main thread. That protects it only if no other thread can take the signal.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    while True:
        done = min(progress.done, progress.total or progress.done)
        _report({"progress": Progress(progress.doing, done, progress.total)})
        if select([0], [], [], _REPORT_SECONDS)[0]:
            signal.pthread_kill(main_thread, signal.SIGTERM)
            return


def _do(job: Job, stream: WorkerStream | None) -> Result:
    # Each job imports only its own code, because imports are a large part of a small sync's time.
    match job:
        case Send():
            from acpmux.folders.sync.sender import send

            assert stream
            return send(job, stream)
        case Receive():
            from acpmux.folders.sync.receive_job import receive

            assert stream
            return receive(job, stream)
        case Undo():
            from acpmux.folders.sync.undo import undo

            return undo(job)
        case Restore():
            from acpmux.folders.kept.restoring import restore

            return restore(job)
        case _:
            assert_never(job)


def work(job: Job, stream: WorkerStream | None) -> Report:
    """Do the job, and return the last report. The other worker, if there is one, is told of a failure too."""
    try:
        return {"result": _do(job, stream)}
    except Exception as cause:
        error = failures.explain(cause)
        if stream:
            stream.fail(error)
        return {"error": error.to_wire()}


def main() -> None:
    gc.disable()  # A sync makes many objects and no cycles.
    if "--ahead" in sys.argv:  # A spare worker imports everything that a sync needs while it waits.
        import shutil  # noqa: F401
        import unicodedata  # noqa: F401

        import acpmux.folders.sync.receive_job
        import acpmux.folders.sync.sender  # noqa: F401
    descriptors = socket.recv_fds(socket.socket(fileno=os.dup(0)), 1, 1)[1]
    line = sys.stdin.buffer.readline()
    if not line.endswith(b"\n"):
        return
    stream = WorkerStream(socket.socket(fileno=descriptors[0])) if descriptors else None
    with suppress(Cancelled):
        signal.signal(signal.SIGTERM, _cancel)
        threading.Thread(target=_watch, args=(threading.get_ident(),), daemon=True).start()
        last = work(decode(line), stream)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _report(last)
    os._exit(0)  # A normal exit would free a large snapshot, which takes longer than some syncs.


if __name__ == "__main__":
    main()
