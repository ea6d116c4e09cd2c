"""Whether a home has a systemd user service or a launchd agent. It asks no manager and runs no program."""

from __future__ import annotations

import hashlib
import os
import socket
import sys
from contextlib import suppress
from typing import Literal

from acpmux.wire.home import Home

State = Literal["installed", "available", "unavailable"]


def name(home: Home) -> str:
    return f"acpmux-{hashlib.sha256(os.fsencode(home.state)).hexdigest()[:12]}"


def definition(home: Home) -> str:
    """The path of the service's plist or unit file.

    The unit is kept with the store, and systemd links it into its own folder, which this shell's XDG may not name.
    """
    if sys.platform == "darwin":
        return os.path.expanduser(f"~/Library/LaunchAgents/{name(home)}.plist")
    return os.path.join(home.state, f"{name(home)}.service")


def runtime_folder() -> str:
    """Where systemd's user manager listens. Cron and su do not set the variable."""
    return os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"


def _has_manager() -> bool:
    with suppress(OSError):
        if sys.platform == "darwin":
            # The domain that runs launch agents exists only while the user is logged in at the screen.
            return os.stat("/dev/console").st_uid == os.getuid()
        path = os.path.join(runtime_folder(), "systemd", "private")
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            # su can leave another user's XDG_RUNTIME_DIR behind, and a killed manager its socket.
            return os.stat(path).st_uid == os.getuid() and probe.connect_ex(path) == 0
    return False


def state(home: Home) -> State:
    """Whether a home's service is installed, could be, or cannot be. With no manager running, it is unavailable."""
    if not _has_manager():
        return "unavailable"
    return "installed" if os.path.exists(definition(home)) else "available"
