"""One run of a set-up command. It outlives the daemon, and the next daemon finds it by its files."""

from __future__ import annotations

import fcntl
import os
import shutil
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

_TAIL_BYTES = 2000
_TAIL_LINES = 12
# The shell keeps the lock as its stdin, and does not pass it on. A server that the command leaves running would
# otherwise keep the lock, and the run would never seem to end.
_WRAPPER = 'status_file=$1; shift; (exec "$@") < /dev/null; echo $? > "$status_file"'


class SetupRun:
    """The files of a run: a lock that is taken while it lasts, its process group, its output and its exit status."""

    def __init__(self, files: Path) -> None:
        self._files = files
        self.output = files / "output"

    def start(self, command: list[str], folder: str, env: dict[str, str]) -> None:
        """Start the command in a session of its own. Raises OSError."""
        self.clear()
        self._files.mkdir(mode=0o700, parents=True)
        with open(self._files / "lock", "w") as lock, self.output.open("ab") as output:
            fcntl.flock(lock, fcntl.LOCK_EX)
            process = subprocess.Popen(
                ["/bin/sh", "-c", _WRAPPER, "set-up", self._files / "status", *command],
                cwd=folder,
                env=env | {"PWD": folder},
                stdin=lock,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        (self._files / "pid").write_text(str(process.pid))
        threading.Thread(target=process.wait, daemon=True).start()

    def is_running(self) -> bool:
        try:
            with open(self._files / "lock") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def _number(self, name: str) -> int | None:
        with suppress(FileNotFoundError, ValueError):
            return int((self._files / name).read_text())
        return None

    def status(self) -> int | None:
        """The exit status, or None if the run has not ended by itself."""
        return self._number("status")

    def last_lines(self) -> str:
        """The end of the output."""
        with suppress(FileNotFoundError), self.output.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            lines = file.read(_TAIL_BYTES).decode(errors="replace").strip().splitlines()
            return "\n".join(lines[-_TAIL_LINES:])
        return ""

    def kill(self) -> None:
        """End the run's processes."""
        group = self._number("pid")
        if group and self.is_running():  # while the lock is taken, the id cannot have gone to another process
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)

    def clear(self) -> None:
        shutil.rmtree(self._files, ignore_errors=True)
