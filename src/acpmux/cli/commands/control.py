"""Changing a chat: its turn, queue, draft, settings and life."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from acpmux.cli.command import CHAT, Run, arg, command, pair, positive, prompt_id, read_text, usage
from acpmux.cli.output import describe, display
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.text import mend

if TYPE_CHECKING:
    from acpmux.wire.results import Chat, ChatDetail


def _show_status(run: Run, chat: Chat, more: str = "") -> None:
    run.show(chat, f"{describe.address(chat)} is {describe.status(chat)}.{more}")


@command("cancel", CHAT)
def cancel(run: Run) -> None:
    """Cancel the running turn and its open requests.

    The next queued prompt then runs. An agent that ignores the cancel is restarted. In an idle chat, it stops the
    agent's subagents by putting the agent to sleep.

    Examples:
      acpmux cancel fix
    """
    chat = run.client.cancel(run.args.chat)
    # A bare "is running" would read as if the cancel had failed.
    _show_status(run, chat, " It has gone on to its next prompt." if chat["status"] in ("running", "waiting") else "")


@command("resume", CHAT)
def resume(run: Run) -> None:
    """Go on with a paused queue, and let through mail that the guard holds.

    A failure or a stop pauses the queue, and the prompt that failed is not run again.
    Mail is let through both to this chat and from it.

    Examples:
      acpmux resume fix
    """
    _show_status(run, run.client.resume(run.args.chat))


def _edit_queue(run: Run) -> None:
    """Remove and move prompts as the flags say. If one of the ids is wrong, nothing changes."""
    chat, removals = run.args.chat, list(dict.fromkeys(run.args.remove))
    try:
        moved, position = (prompt_id(run.args.move[0]), positive(run.args.move[1])) if run.args.move else (None, 0)
    except argparse.ArgumentTypeError as error:
        raise usage(f"argument --move ID POSITION: {error}.") from None
    if moved in removals:
        raise usage(f"Prompt {moved} cannot be both moved and removed.")
    waiting = {each["promptId"] for each in run.client.queue(chat)["queue"]}
    # An id that is not in the queue is sent first: the daemon refuses it, and says what became of that prompt.
    if moved and moved not in waiting:
        run.client.reorder(chat, moved, position)
    for each in sorted(removals, key=lambda each: each in waiting):
        run.client.dequeue(chat, each)
    if moved:
        run.client.reorder(chat, moved, position)


@command(
    "queue",
    CHAT,
    arg("--remove", type=prompt_id, action="append", default=[], metavar="ID", help="remove a prompt; may be repeated"),
    arg("--move", nargs=2, metavar=("ID", "POSITION"), help="move a prompt; the first position is 1"),
)
def queue(run: Run) -> None:
    """List, remove or reorder the prompts that wait.

    Examples:
      acpmux queue fix
      acpmux queue fix --remove 9f2c41d07ab35e88
      acpmux queue fix --move 9f2c41d07ab35e88 1
    """
    args = run.args
    if args.remove or args.move:
        _edit_queue(run)
    listed = run.client.queue(args.chat)
    if args.json or not listed["queue"]:
        run.show(listed, "The queue is empty.")
        return
    rows = [
        [str(n), each["promptId"], display.one_line(each["prompt"], 80)] for n, each in enumerate(listed["queue"], 1)
    ]
    display.print_table([["#", "ID", "PROMPT"], *rows])
    if listed["paused"]:
        run.show(listed, f"The queue is paused. `acpmux resume {args.chat}` goes on.")


@command("draft", CHAT, arg("text", nargs="?", metavar="TEXT", help='the new draft, - for stdin, or "" to clear it'))
def draft(run: Run) -> None:
    """Show or replace the unsent text that all clients share.

    Examples:
      acpmux draft fix "Next, look at the cache"
      acpmux draft fix | acpmux send fix -
    """
    if run.args.text is not None:
        run.show(run.client.set_draft(run.args.chat, read_text(run.args.text)))
        return
    chat = run.client.info(run.args.chat)
    if run.args.json or sys.stdout.isatty():
        run.show({"sessionId": chat["sessionId"], "draft": chat["draft"]}, chat["draft"])
    elif chat["draft"]:  # a pipe gets the text unchanged, since it is on its way to a program
        sys.stdout.buffer.write(f"{mend(chat['draft'])}\n".encode())


@command("stop", CHAT)
def stop(run: Run) -> None:
    """End a chat's agent and every process that it started.

    It names the commands, timers and subagents that end. History, memory and queue stay, and a prompt wakes it.

    Examples:
      acpmux stop fix
    """
    chat = run.client.stop(run.args.chat)
    lines = "".join(f"\n  {display.one_line(each)}" for each in chat.get("ended", ()))
    _show_status(run, chat, f" These ended with it:{lines}" if lines else "")


@command("rm", CHAT)
def rm(run: Run) -> None:
    """Stop a chat and delete its history, on every machine that it has been on.

    Its folder, its children and the agent's own memory stay. A worktree that was made for it goes too,
    unless something uncommitted or unmerged would be lost. A machine that cannot be reached deletes it when it next is.

    Examples:
      acpmux rm fix
    """
    removed = run.client.remove(run.args.chat)
    worktree = [removed.get("worktreeRemoved"), removed.get("worktreeKept")]
    said = " ".join([f"Removed {removed['name']}.", *filter(None, worktree)])
    run.show(removed, f"{said}\n{removed.get('advice', '')}".strip())


@command("rename", CHAT, arg("name", metavar="NAME", help="letters, digits, dots, dashes and underscores"))
def rename(run: Run) -> None:
    """Rename a chat.

    Examples:
      acpmux rename claude-1 fix
    """
    chat = run.client.rename(run.args.chat, run.args.name)
    run.show(chat, f"It is now {describe.address(chat)}.")


def _set(run: Run, values: dict[str, str]) -> ChatDetail:
    try:
        return run.client.set(run.args.chat, values)
    except AcpmuxError as error:
        if "missingFolder" not in error.details or display.folder(values["cwd"]) == values["cwd"]:
            raise
        # The shell expands ~ to this machine's home, but the chat may be on another. So try again with the ~ put back.
        return run.client.set(run.args.chat, values | {"cwd": display.folder(values["cwd"])})


@command("set", CHAT, arg("values", type=pair, nargs="+", metavar="K=V", help="policy, mode, model, cwd or an option"))
def set_values(run: Run) -> None:
    """Change a chat's policy, mode, model, folder or options.

    `acpmux info` lists what its agent offers. memory=transcript gives up an agent's memory that it cannot load.
    cwd=DIR points it at another folder of its machine, with its agent's memory. No file is moved.

    Examples:
      acpmux set fix policy=approve-edits
      acpmux set fix model=opus mode=plan
      acpmux set fix cwd=~/src/shop
    """
    values = {key.lower(): value for key, value in run.args.values}
    chat = _set(run, values)
    if "advice" in chat:
        run.warn(chat["advice"])
    now = {"policy": chat["policy"]} | {each["key"]: each["value"] for each in chat["settings"]}
    if "cwd" in values:
        now["cwd"] = chat["cwd"]
    run.show(
        chat, " ".join(f"{key}={str(value).lower() if value in (True, False) else value}" for key, value in now.items())
    )


@command("env", CHAT)
def env(run: Run) -> None:
    """Give a chat this shell's variables, in place of those that it was made with.

    An idle agent starts again with them at its next prompt, and keeps its memory. No turn is interrupted.

    Examples:
      acpmux env fix
      DATABASE_URL=postgres:///staging acpmux env fix
    """
    given = run.client.give_variables(run.args.chat)
    run.show(given, given["advice"])


@command(
    "tag",
    CHAT,
    arg("tags", type=pair, nargs="*", metavar="K=V", help="tags to add"),
    arg("--remove", action="append", default=[], metavar="K", help="remove a tag; may be repeated"),
)
def tag(run: Run) -> None:
    """Show, add or remove a chat's tags.

    Examples:
      acpmux tag fix project=shop
      acpmux tag fix --remove project
    """
    args = run.args
    changes = args.tags or args.remove
    chat = run.client.tag(args.chat, dict(args.tags), remove=args.remove) if changes else run.client.info(args.chat)
    run.show(chat, "\n".join(f"{key}={value}" for key, value in chat["tags"].items()))
