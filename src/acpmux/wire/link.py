"""What both ends of a link, and the command that adds one, agree on."""

from __future__ import annotations

import re

from acpmux.wire.errors import invalid

LOCAL = "local"
"""The name of this machine."""
READY = "acpmux-link-ready"
"""What `acpmux link` prints first. Whatever came before it was a banner."""


def ssh(destination: str, *, may_ask: bool = False) -> list[str]:
    """The command line of the person's own ssh, with their config and host-key checks. One word may be appended."""
    if not re.fullmatch(r"[^-\s\x00][^\s\x00]*", destination):
        raise invalid(f"An ssh destination is a host or user@host, with options in ~/.ssh/config: {destination!r}")
    # A link must not take the ports that the config forwards, nor be a master whose end cuts the person's sessions.
    options = ["ClearAllForwardings=yes", "ControlMaster=no", "RemoteCommand=none", "ConnectTimeout=20"]
    # A link is always up and dials again by itself, so it forwards no keys or screen, and runs no LocalCommand.
    options += ["ForwardAgent=no", "ForwardX11=no", "PermitLocalCommand=no"]
    # With that log level ssh prints why it failed, whatever the config says, and no banner.
    options += [] if may_ask else ["BatchMode=yes", "LogLevel=ERROR"]
    return ["ssh", "-T", *(word for option in options for word in ("-o", option)), "--", destination]


def is_local(machine: str | None) -> bool:
    """Whether a machine's name, as it was typed, means this machine. None does too."""
    return machine is None or machine.casefold() == LOCAL


def in_words(machine: str) -> str:
    return "this machine" if machine == LOCAL else machine


def address(machine: str, name: str) -> str:
    """How a command names a chat."""
    return name if machine == LOCAL else f"{machine}/{name}"


AIMED_COMMANDS = (
    "login",
    "adopt",
    "sync pull",
    "agents",
    "gc",
    "web ls",
    "daemon restart",
    "daemon restore",
    "daemon start",
    "daemon install",
    "daemon backup",
)
"""The commands that a daemon suggests for its own machine. tests/test_advice.py compares them with the CLI's."""


def advice_for(machine: str, message: str) -> str:
    """Another daemon's message, with the commands that it suggests aimed at its machine.

    A daemon does not know what others call it, so it cannot write `--machine` itself. This is the one place that reads
    a message: a command in backticks counts as markup. A command that is aimed already stays as it is.
    """
    if machine == LOCAL:
        return message

    def aimed(found: re.Match[str]) -> str:
        command = found[1]
        return found[0] if "--machine" in command.split() else f"`{command} --machine {machine}`"

    return re.sub(rf"`(acpmux (?:{'|'.join(AIMED_COMMANDS)})(?: [^`]+)?)`", aimed, message)
