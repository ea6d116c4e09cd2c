"""What both ends of a link, and the command that adds one, agree on."""

from __future__ import annotations

import re

from acpmux.wire.errors import invalid

LOCAL = "local"
"""The name of this machine."""
READY = "acpmux-link-ready"
"""What `acpmux link` prints first. Whatever came before it was a banner."""


def ssh(destination: str, *, may_ask: bool = False) -> list[str]:
    """The person's own ssh, with their config and host-key checks. One word may follow it."""
    if not re.fullmatch(r"[^-\s\x00][^\s\x00]*", destination):
        raise invalid(f"An ssh destination is a host or user@host, with options in ~/.ssh/config: {destination!r}")
    # A link must not take the ports that the config forwards, nor be a master whose end cuts the person's sessions.
    options = ["ClearAllForwardings=yes", "ControlMaster=no", "RemoteCommand=none", "ConnectTimeout=20"]
    # It is always up and dials again by itself, so it lends no keys or screen, and runs no hook of a login.
    options += ["ForwardAgent=no", "ForwardX11=no", "PermitLocalCommand=no"]
    # With that log level ssh prints why it failed, whatever the config says, and no banner.
    options += [] if may_ask else ["BatchMode=yes", "LogLevel=ERROR"]
    return ["ssh", "-T", *(word for option in options for word in ("-o", option)), "--", destination]


def is_local(machine: str | None) -> bool:
    """For a name as it was typed. None is this machine too."""
    return machine is None or machine.casefold() == LOCAL


def in_words(machine: str) -> str:
    return "this machine" if machine == LOCAL else machine


def address(machine: str, name: str) -> str:
    """How a command names a chat."""
    return name if machine == LOCAL else f"{machine}/{name}"


def advice_for(machine: str, message: str) -> str:
    """Another daemon's message, with the commands that it suggests aimed at its machine."""
    if machine == LOCAL:
        return message
    return re.sub(
        r"`(acpmux (?:(?:login|adopt|sync pull) [^`]+|agents|daemon (?:restart|restore|start|install|backup)))`",
        rf"`\1 --machine {machine}`",
        message,
    )
