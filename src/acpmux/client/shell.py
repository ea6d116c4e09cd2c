"""Telling the daemon this process's variables, for the calls that start an agent on this machine."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from acpmux.wire.framing import Json

if TYPE_CHECKING:
    from acpmux.wire.results import Daemon

METHOD = "_acpmux/shell"


def is_taken_by(daemon: Daemon) -> bool:
    """Whether to send this daemon the shell's variables.

    A daemon of 0.1.0 cannot take them, and a chat that an agent starts gets its parent's instead.
    """
    return "environments-v1" in daemon["capabilities"] and not daemon["caller"]


def describe(env: Mapping[str, str] | None = None) -> Json:
    try:
        cwd = os.getcwd()
    except FileNotFoundError:  # the folder was deleted under the shell
        cwd = os.sep
    return {"env": dict(os.environ if env is None else env), "cwd": cwd, "hasTerminal": any(map(os.isatty, (0, 1, 2)))}
