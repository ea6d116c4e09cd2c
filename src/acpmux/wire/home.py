"""Where one daemon's files are. Paths are strings, since pathlib is slow to import and every command needs these."""

from __future__ import annotations

import os
import stat
import sys

from acpmux.wire.errors import AcpmuxError

# A socket's path holds 104 bytes on macOS, and its name takes up to 16 of them.
_LONGEST_SOCKET_FOLDER = 86


class Home:
    """The paths of one daemon's files. They are in `ACPMUX_HOME`, or in the platform's folders when that is unset."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        chosen = folder or os.environ.get("ACPMUX_HOME")
        self.chosen = os.path.realpath(os.path.expanduser(chosen)) if chosen else None
        if self.chosen:
            config = self.state = self.chosen
        else:
            import platformdirs

            config = platformdirs.user_config_dir("acpmux")
            self.state = os.path.realpath(platformdirs.user_state_dir("acpmux"))
        self.config = os.path.join(config, "config.toml")
        self.store = os.path.join(self.state, "store.db")
        self.last_write = os.path.join(self.state, "last-write")
        self.backups = os.path.join(self.state, "backups")
        self.log = os.path.join(self.state, "daemon.log")
        self.lock = os.path.join(self.state, "daemon.lock")
        self.start_lock = os.path.join(self.state, "start.lock")
        self.stop_mark = os.path.join(self.state, "stopped")
        self.keepers = os.path.join(self.state, "keepers")
        self.folders = os.path.join(self.state, "folders")
        self.bin = os.path.join(self.state, "bin")
        self.sockets = _socket_folder(self.state)
        self.socket = os.path.join(self.sockets, "daemon")

    def prepare(self) -> None:
        """Make the folders, private to the user."""
        try:
            for folder in (self.state, self.keepers, self.bin, self.sockets):
                os.makedirs(folder, mode=0o700, exist_ok=True)
            found = os.lstat(self.sockets)
        except OSError as error:
            message = f"Cannot use {error.filename}: {error.strerror}. Set ACPMUX_HOME to a folder that you can write."
            raise AcpmuxError("home.unusable", message) from None
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
            raise AcpmuxError("home.unusable", f"Others can write the socket folder. Remove it: {self.sockets}")

    def write_shim(self) -> None:
        """Write `bin/acpmux`, a script that runs this very build, for the agents' PATH and for a service to run."""
        import shlex
        from pathlib import Path

        shim = Path(self.bin, "acpmux")
        script = os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m acpmux "$@"\n')
        if not shim.exists() or shim.read_bytes() != script:
            draft = shim.with_name(f".acpmux-{os.getpid()}")
            draft.write_bytes(script)
            draft.chmod(0o700)
            draft.replace(shim)


def _socket_folder(state: str) -> str:
    folder = os.path.join(state, "run")
    if len(os.fsencode(folder)) <= _LONGEST_SOCKET_FOLDER:
        return folder
    import hashlib

    # The fallback is not in TMPDIR, which differs between shells, or in XDG_RUNTIME_DIR, which goes at logout.
    return f"/tmp/acpmux-{os.getuid()}-{hashlib.sha256(os.fsencode(state)).hexdigest()[:16]}"
