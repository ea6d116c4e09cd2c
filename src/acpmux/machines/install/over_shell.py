"""Setting another machine up through its shell: finding what it lacks, and putting this build there."""

from __future__ import annotations

import asyncio
import shlex
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from acpmux.machines.install import build, far_script
from acpmux.machines.link import route
from acpmux.machines.link.route import RemoteCommand
from acpmux.store.machines import DialTarget
from acpmux.wire import framing, link
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import BadFrame, Json

_SECONDS = 600
_LOGIN_SECONDS = 60
_BEGIN = "acpmux-begin"
_NO_PYTHON = "acpmux-no-python"

_FIND_PYTHON = f"""\
login={route.LOGIN_PATH}
find_on_path() {{ (PATH="$PATH:$login:$HOME/.local/bin"; command -v "$1"); }}
for name in python3 python3.11 python3.12 python3.13 python3.14 python3.15 python; do
  python=$(find_on_path $name) && "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' </dev/null && break
  python=
done 2>/dev/null
"""
_PROBE = f"""\
{_FIND_PYTHON}
echo; echo {_BEGIN}
[ -n "$python" ] || echo python
[ -z "$python" ] || "$python" -c 'import venv' </dev/null 2>/dev/null || echo venv
for name in git node; do find_on_path $name >/dev/null || echo $name; done
"""
_IN_WORDS = {
    "python": "Python 3.11 or newer",
    "venv": "Python's venv",
    "git": "git",
    "node": "Node, which most agents run on",
}
HOW_TO_INSTALL = {
    "python": "Install it, for example with `sudo apt install python3` or `uv python install`.",
    "venv": "Install it, for example with `sudo apt install python3-venv`.",
    "git": "Install it, for example with `sudo apt install git`.",
    "node": "Install it, for example with `nvm install --lts`.",
}
BASICS = {name: f"{words}. {HOW_TO_INSTALL[name]}" for name, words in _IN_WORDS.items()}
"""What the person is told of each basic program that a machine lacks."""


@asynccontextmanager
async def _shell(name: str, way: DialTarget, script: str, env: dict[str, str]) -> AsyncIterator[RemoteCommand]:
    """Run a script in the machine's shell, and give the running command once the script has printed `_BEGIN`."""
    no_shell = AcpmuxError(
        "machine.no_shell",
        f"The command of {name} runs `acpmux link` itself, so nothing else can be run through it. "
        "Do this there, or add the machine with a command that ends before those words.",
    )
    if route.runs_link_itself(way):
        raise no_shell
    try:
        async with asyncio.timeout(_SECONDS), route.running(name, way, script, env) as remote:
            try:
                async with asyncio.timeout(_LOGIN_SECONDS):
                    mark = await remote.skip_to(_BEGIN, _NO_PYTHON, route.MISSING, link.READY)
            except TimeoutError:
                why = f"it did not answer within {_LOGIN_SECONDS} s. {remote.last_words}"
                raise route.unreachable(name, why.strip()) from None
            if mark == link.READY:
                raise no_shell
            if mark == _NO_PYTHON:
                raise AcpmuxError("machine.lacks_python", f"{name} lacks {BASICS['python']}")
            if mark != _BEGIN:
                why = "acpmux is not installed there" if mark else await remote.why_it_ended()
                raise route.unreachable(name, why)
            yield remote
    except TimeoutError:
        raise AcpmuxError(
            "timeout", f"{name} did not finish within {_SECONDS // 60} minutes.", retryable=True
        ) from None


async def lacks(name: str, way: DialTarget, env: dict[str, str]) -> list[str]:
    """Ask a machine that has no acpmux which of `BASICS` it lacks, and return the advice for each."""
    async with _shell(name, way, _PROBE, env) as remote:
        found = []
        while (line := await remote.line()) in BASICS:
            found.append(BASICS[str(line)])
        return found


async def install(name: str, way: DialTarget, env: dict[str, str], say: Callable[[str], None]) -> None:
    packed, build_id = await asyncio.to_thread(build.pack), await asyncio.to_thread(build.identify)
    arguments = shlex.join(["-I", "-c", Path(far_script.__file__).read_text(), build_id, str(len(packed))])
    script = f'{_FIND_PYTHON}\necho\n[ -n "$python" ] || {{ echo {_NO_PYTHON}; exit; }}\necho {_BEGIN}\n"$python" '
    async with _shell(name, way, script + arguments, env) as remote:
        say(f"Installing acpmux {build_id} on {name}")
        await remote.write(packed)
        while (line := await remote.line()) != far_script.DONE:
            if line is None:
                raise AcpmuxError(
                    "machine.install_failed", f"Installing on {name} failed: {await remote.why_it_ended()}"
                )
            if line.startswith(far_script.PROGRESS):
                say(line.removeprefix(far_script.PROGRESS))


async def run_acpmux(name: str, way: DialTarget, env: dict[str, str], *words: str) -> Json:
    """Run an acpmux command through the machine's shell, and return the JSON that it prints.

    This is for a command that must outlive the daemon there, and so cannot go over the link.
    """
    script = f'{route.FIND_ACPMUX}\necho; echo {_BEGIN}\n"$acpmux" --json {shlex.join(words)} </dev/null 2>&1'
    async with _shell(name, way, script, env) as remote:
        line = await remote.line() or await remote.why_it_ended()
    try:
        result = framing.parse(line.encode())
    except BadFrame:
        raise AcpmuxError("machine.error", f"{name}: {line}") from None
    if error := result.get("error"):
        message = link.advice_for(name, str(framing.dig(error, "message")))
        raise AcpmuxError(str(framing.dig(error, "reason")), f"{name}: {message}")
    return result
