"""Whether a process on this machine ends when its user logs out. systemd decides that by the process's cgroup."""

from __future__ import annotations

import os
import pwd
import re
import subprocess
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

Fate = Literal["stays", "ends_with_its_login", "ends_with_the_last_login"]

_SECONDS = 10


class Logind:
    """Asks systemd's login manager what a logout does to this user's processes. Its methods block."""

    def __init__(self, env: dict[str, str]) -> None:
        self._env = env
        self.user = str(os.getuid())
        with suppress(KeyError):
            self.user = pwd.getpwuid(os.getuid()).pw_name

    @cached_property
    def _kills(self) -> bool:
        """Whether logind ends this user's processes at logout.

        logind is asked, and logind.conf is not read, since the default is each distribution's choice.
        """
        said = ""
        with suppress(OSError, subprocess.TimeoutExpired):
            # With no user named, show-user shows the manager's own settings.
            command = ["loginctl", "--no-pager", "show-user"]
            said = os.fsdecode(subprocess.run(command, env=self._env, capture_output=True, timeout=_SECONDS).stdout)
        settings = {key: value.split() for key, value in re.findall(r"^(Kill\w+)=(.*)$", said, re.MULTILINE)}
        if self.user in settings.get("KillExcludeUsers", ["root"]):
            return False
        if only := settings.get("KillOnlyUsers"):
            return self.user in only
        return settings.get("KillUserProcesses") == ["yes"]

    def fate(self, pid: int) -> Fate:
        groups = ""
        with suppress(OSError):
            groups = Path(f"/proc/{pid}/cgroup").read_text(errors="replace")
        if re.search(r"/session-\w+\.scope$", groups, re.MULTILINE):
            return "ends_with_its_login" if self._kills else "stays"
        if re.search(r"/user@\d+\.service/", groups) and not os.path.exists(f"/var/lib/systemd/linger/{self.user}"):
            return "ends_with_the_last_login"
        return "stays"
