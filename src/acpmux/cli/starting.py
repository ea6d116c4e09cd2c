"""Starting a chat for `new` and `run`, which can take long enough to be interrupted or tried again."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from acpmux.cli import trusting
from acpmux.cli.command import Run
from acpmux.cli.output import display, progress, receipts
from acpmux.client import AcpmuxError, Client
from acpmux.client.channel import remaining
from acpmux.client.turn import CUT_SHORT
from acpmux.wire import framing, link
from acpmux.wire.errors import SETUP_FAILED
from acpmux.wire.framing import Json

if TYPE_CHECKING:
    from acpmux.wire.results import ChatDetail

_NOTICE_SECONDS = 1


def _key(run: Run, prompt_id: str) -> str:
    """The key by which the daemon knows a repeated `run`, and gives it the chat that the first one made.

    It includes the calling chat, since two parents cannot share a child.
    """
    machine, cwd = (run.args.machine or link.LOCAL).casefold(), run.args.cwd
    if machine == link.LOCAL:
        cwd = os.path.realpath(os.path.expanduser(cwd or "."))
    parts = [prompt_id, cwd, machine, run.args.agent.casefold(), os.environ.get("ACPMUX_SESSION_ID")]
    return hashlib.sha256(framing.dump(parts)).hexdigest()[:32]


def _default_agent(machine: str | None) -> str:
    with suppress(AcpmuxError, StopIteration), Client(start=False) as client:
        return next(agent["name"] for agent in client.agents(machine) if agent["default"])
    return "the agent"


@contextmanager
def _notice(run: Run, agent: str) -> Iterator[None]:
    over = threading.Event()

    def tell() -> None:
        if not over.wait(_NOTICE_SECONDS):
            name = agent or _default_agent(run.args.machine)
            run.warn("" if over.is_set() else f"· starting {name}", "dim")

    if os.isatty(2) and not getattr(run.args, "quiet", False):
        threading.Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _cut_short(run: Run, reason: str, prompt_id: str | None) -> AcpmuxError:
    args = run.args
    what = f"{CUT_SHORT[reason]} while the agent was starting."
    if args.text is None:
        way_on = "The chat may still start: `acpmux ls` shows it."
    elif prompt_id:
        way_on = "This did not send the prompt. The same command goes on with the same chat."
    else:
        name = link.address(args.machine or link.LOCAL, args.name) if args.name else "CHAT"
        way_on = f"The prompt was not sent.\nIf `acpmux ls` shows the chat, `acpmux send {name} TEXT` sends it."
    return AcpmuxError(reason, f"{what} {way_on}", retryable=True)


def _may_copy(run: Run) -> bool:
    """Whether this checkout may be copied for the chat: it is for another machine, and the caller is no agent."""
    return not link.is_local(run.args.machine or None) and not run.client.daemon()["caller"]


def _synced_checkout(run: Run) -> str | None:
    """For a chat on another machine, copy the current checkout there and return the folder to work in. Otherwise
    None."""
    if not _may_copy(run):
        return None
    here, home = Path.cwd(), Path.home().resolve()
    if not any(
        (each / ".git").is_file() or (each / ".git/HEAD").exists() for each in (here, *here.parents) if each != home
    ):
        return None
    with progress.Bar(run) as bar:
        synced = run.client.sync("push", machine=run.args.machine, for_chat=True, on_progress=bar.show)
    run.warn(receipts.synced(synced), "dim")
    return os.path.normpath(os.path.join(str(synced["path"]), synced["subfolder"]))


def unexpanded(run: Run) -> str | None:
    """The --cwd for another machine with its ~ put back, if it is below this machine's home. Otherwise None.

    The shell here expands a ~ that the person may have meant for the other machine.
    """
    cwd: str | None = run.args.cwd
    if not cwd or link.is_local(run.args.machine or None) or display.folder(cwd) == cwd:
        return None
    return display.folder(cwd)


def in_given_folder(run: Run, make: Callable[[str | None], ChatDetail]) -> ChatDetail:
    try:
        return make(run.args.cwd)
    except AcpmuxError as error:
        if "missingFolder" not in error.details or not (typed := unexpanded(run)):
            raise
        return make(typed)


def _new(run: Run, prompt_id: str | None, deadline: float | None) -> ChatDetail:
    args = run.args
    agent, _, model = args.agent.partition("/")
    chosen = {"name": args.name, "machine": args.machine, "policy": args.policy, "tags": dict(args.tag)}
    chosen |= {"worktree": args.worktree, "sandbox": args.sandbox}
    chosen |= {"base": args.base, "branch": args.branch, "mode": args.mode}
    key = prompt_id and _key(run, prompt_id)
    new = partial(run.client.new, agent=agent or None, model=model or None, key=key, **chosen)
    if link.is_local(args.machine or None) or not args.cwd:
        trusting.offer(run, args.cwd or ".")
    copy = None if args.cwd else _synced_checkout(run)
    with _notice(run, agent):
        try:
            return in_given_folder(run, lambda cwd: new(cwd=cwd or copy, timeout=remaining(deadline)))
        except AcpmuxError as error:
            if "missingFolder" in error.details and _may_copy(run):
                error.message += (
                    "\n--cwd is a folder on that machine. With none, the checkout that you are in is copied."
                )
            raise


def start(
    run: Run, prompt: list[Json] | None, prompt_id: str | None = None, deadline: float | None = None
) -> ChatDetail:
    """Start a chat. The caller sends `prompt`, unless the set-up fails: it is then queued here, and waits."""
    try:
        chat = _new(run, prompt_id, deadline)
    except KeyboardInterrupt:
        raise _cut_short(run, "interrupted", prompt_id) from None
    except AcpmuxError as error:
        if error.reason == SETUP_FAILED and prompt:
            run.client.submit(error.details["sessionId"], prompt, prompt_id=prompt_id)
            error.message += "\nThe prompt stays queued until then."
        raise (_cut_short(run, error.reason, prompt_id) if error.reason in CUT_SHORT else error) from None
    run.warn(chat.get("advice", ""))
    trusting.remind(run, chat)
    if prompt_id and run.args.policy not in (None, chat["policy"]) and _is_unused(run.client, chat):
        # an earlier try made the chat, with another policy
        chat = run.client.set(chat["sessionId"], {"policy": run.args.policy})
    if chat["scratch"]:
        run.warn(f"Its folder is temporary, and {chat['machine']} may delete it: {chat['cwd']}")
    return chat


def _is_unused(client: Client, chat: ChatDetail) -> bool:
    now = client.info(chat["sessionId"])
    return not (now["queued"] or now["draft"] or client.history(chat["sessionId"], limit=1))


@contextmanager
def undone_if_refused(client: Client, chat: ChatDetail) -> Iterator[None]:
    """Remove a new chat if its first prompt is refused. Otherwise the corrected command would find its name taken."""
    try:
        yield
    except AcpmuxError as error:
        with suppress(AcpmuxError):
            if error.reason.startswith(("validation.", "limit.")) and _is_unused(client, chat):
                client.remove(chat["sessionId"])
        raise
