"""What macOS refuses a daemon, in words that name the cause. Its own errors do not."""

from __future__ import annotations

import errno
import os
import sys

from acpmux.wire.errors import advised

IS_MAC = sys.platform == "darwin"

UNLOCK_KEYCHAIN = "Run `security unlock-keychain` on that Mac, and then `acpmux daemon restart` in the same terminal."
_SETTINGS = "System Settings > Privacy & Security"
ALLOW_NETWORK = (
    "If ssh gets there from your terminal, macOS's privacy controls keep the daemon off the local network."
    f" Allow Python in {_SETTINGS} > Local Network"
)


def check_privacy(folder: str) -> None:
    """Raise if macOS's privacy controls keep the daemon out of a folder. They give EPERM, and a file's mode EACCES."""
    if not IS_MAC:
        return
    try:
        os.scandir(folder).close()
    except OSError as error:
        if error.errno == errno.EPERM:
            python = os.path.realpath(sys.executable)
            problem = f"macOS's privacy controls keep acpmux out of {folder}."
            advice = (
                f"Give your terminal and {python} Full Disk Access in {_SETTINGS}, and run `acpmux daemon restart`."
                " Or keep the project outside Documents, Desktop, Downloads and iCloud Drive."
            )
            raise advised("folder.blocked", problem, advice) from None


def keychain_hint() -> str:
    """A sentence to append to an error which says that an agent is not logged in. It is empty except on macOS."""
    if not IS_MAC:
        return ""
    return f" If it is logged in, the keychain may be locked, as it is over ssh. {UNLOCK_KEYCHAIN}"


def may_block_network(complaint: str) -> bool:
    """Whether what ssh said is what it says when the privacy controls keep it off the local network."""
    return IS_MAC and os.strerror(errno.EHOSTUNREACH) in complaint
