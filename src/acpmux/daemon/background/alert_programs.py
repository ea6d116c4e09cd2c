"""Running the programs that carry an alert. The text is an argument, a variable or stdin, never part of a script."""

from __future__ import annotations

import asyncio
import html
import os
import shutil
import signal
import sys
import tempfile

from acpmux.chats.attention.marking import brief

_TAIL_BYTES = 1000
_APPLE_SCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"


def desktop_command(title: str, body: str, path: str) -> list[str] | None:
    """The command that shows a desktop notification, or None on a machine that has no program for that."""
    if sys.platform == "darwin":
        command = ["osascript", "-e", _APPLE_SCRIPT, "--", title, body]
    else:  # notify-send interprets markup and backslashes in the body
        command = ["notify-send", "--app-name=acpmux", "--", title, html.escape(body, False).replace("\\", "\\\\")]
    return command if shutil.which(command[0], path=path) else None


async def run(command: list[str], env: dict[str, str], text: str, seconds: float) -> str | None:
    """Run a command with `text` on its stdin, for at most `seconds`. Returns what went wrong, or None."""
    try:
        return await _run(command, env, text, seconds)
    except OSError as error:
        return f"{command[0]} could not be run: {error.strerror}."


async def _run(command: list[str], env: dict[str, str], text: str, seconds: float) -> str | None:
    # The output goes to a file, because a process that the command leaves running would keep a pipe open.
    with tempfile.TemporaryFile() as output:
        process = await asyncio.create_subprocess_exec(
            *map(os.path.expanduser, command),
            env=env,
            stdin=asyncio.subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            async with asyncio.timeout(seconds):
                await process.communicate(f"{text}\n".encode())
        except TimeoutError:
            os.killpg(process.pid, signal.SIGKILL)
            return f"{command[0]} was ended after {seconds:g} s (alerts.timeout_seconds)."
        if not process.returncode:
            return None
        size = output.seek(0, os.SEEK_END)
        output.seek(max(0, size - _TAIL_BYTES))
        last_line = output.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"{command[0]} exited with status {process.returncode}. {brief(last_line)}".strip()
