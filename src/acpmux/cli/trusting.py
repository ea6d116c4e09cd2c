"""Asking the person on a terminal whether to trust a project's file."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from acpmux.cli import questions
from acpmux.cli.command import Run
from acpmux.cli.output import describe, project_text
from acpmux.client import AcpmuxError

if TYPE_CHECKING:
    from acpmux.wire.methods.projects import ProjectFile
    from acpmux.wire.results import Chat


def is_agreed(run: Run, file: ProjectFile) -> bool:
    """Show the file, and ask."""
    run.warn(project_text.content(file), "bold")
    edited = "It has been edited since you trusted it. " if file["state"] == "changed" else ""
    return questions.agrees(run, f"{edited}Its commands will run as you, and its rules answer for you. Trust it?")


def offer(run: Run, folder: str) -> None:
    """Before a chat starts from a folder, ask about its project's file if that is not trusted."""
    if not questions.can_ask(run):
        return
    file = None
    with suppress(AcpmuxError):  # an agent is refused, and starting the chat names a missing folder better
        file = run.client.project_file(folder)
    if not file or file["state"] == "trusted":
        return
    run.warn(file["problem"] or "")
    if file["text"] is not None and not file["problem"] and is_agreed(run, file):
        run.client.trust(file["text"], folder)


def remind(run: Run, chat: Chat) -> None:
    """Say so if a chat has started with its project's file not trusted."""
    if "untrustedFile" in chat:
        way = f"`acpmux trust --chat {describe.address(chat)}` shows it"
        run.warn(f"{chat['untrustedFile']} is not trusted, so its set-up and rules are not in effect. {way}.")
