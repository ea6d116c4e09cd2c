"""Other machines: adding, listing and removing them, and a shell in a chat's folder."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from acpmux.cli import daemon_control, pipe, questions, terminal
from acpmux.cli.command import CHAT, Run, arg, command, flag, usage
from acpmux.cli.conversation import live
from acpmux.cli.output import display
from acpmux.client import AcpmuxError
from acpmux.wire import link
from acpmux.wire.display.summaries import working_folder

if TYPE_CHECKING:
    from acpmux.wire.results import Added, Machine, Progress

_MAIN_AGENTS = 4
_COLOURS = {"connected": "green", "connecting": "yellow", "unreachable": "red"}


def _progress(run: Run) -> Callable[[Progress], None]:
    return lambda progress: run.warn(f"· {progress['text']}", "dim")


def _report(added: Added) -> str:
    name, ready = added["name"], [agent["name"] for agent in added["agents"] if agent["ready"]]
    lines = [f"{name} is linked. It is {_kind(added)}, and runs acpmux {added['build']}."]
    lacks = list(added["lacks"])
    # To keep this short, an agent that is not installed is named only if it is among the first few of the list.
    for place, agent in enumerate(added["agents"]):
        if (problem := agent["problem"]) and (place < _MAIN_AGENTS or problem["reason"] != "agent.not_installed"):
            lacks.append(f"{agent['name']}: {problem['message']}")
    if lacks:
        lines += ["It lacks:", *(f"  {each}" for each in lacks)]
    lines.append(f"Ready agents: {', '.join(ready) or 'none'}. `acpmux agents --machine {name}` shows them all.")
    if not added["sameBuild"]:
        lines.append(f"That is another build than this one. `acpmux machine update {name}` puts this one there.")
    return "\n".join(lines)


def _kind(machine: Machine) -> str:
    return f"{machine['kind']} ({machine['kindReason']})" if machine["kindReason"] else machine["kind"] or "unknown"


def _finish(run: Run, added: Added) -> None:
    run.show(added, _report(added))
    name, offer = added["name"], "so that its chats survive a logout, a crash and a reboot"
    if added["service"] != "available" or run.args.json:
        return
    if questions.agrees(run, f"Run the daemon on {name} as a service, {offer}?"):
        daemon_control.there(run, name, "install")
    else:
        run.show(added, f"`acpmux daemon install --machine {name}` runs its daemon as a service, {offer}.")


def _let_ssh_ask(destination: str) -> None:
    """Run ssh once in this terminal, since the daemon has none on which to confirm a host key or unlock a key."""
    try:
        status = subprocess.run([*link.ssh(destination, may_ask=True), "true"], stdin=subprocess.DEVNULL).returncode
    except FileNotFoundError:
        raise AcpmuxError("machine.unreachable", "ssh is not installed. Install OpenSSH's client.") from None
    if status:
        raise AcpmuxError("machine.unreachable", f"ssh did not get through. Try `ssh {destination}`.", retryable=True)


def _add(run: Run) -> None:
    args = run.args
    name, destination = args.names[0], args.names[1] if args.names[1:] else None
    try:
        words = shlex.split(args.command or "")
    except ValueError as error:
        raise usage(f"--command cannot be split into words: {error}.") from None
    if args.command is not None and (destination or not words):
        raise usage("Give either an ssh destination, or --command with a command.")
    if "@" in name and not destination and not words:
        raise usage(f"A machine needs a name first: `acpmux machine add {name.partition('@')[2]} {name}`.")
    if words and os.sep in words[0]:  # the daemon runs it from another folder
        words[0] = os.path.abspath(os.path.expanduser(words[0]))
    if not words and live.on_terminal():
        _let_ssh_ask(destination or name)
    add = partial(run.client.add_machine, name, destination, command=words, on_progress=_progress(run))
    try:
        added = add(install=args.install)
    except AcpmuxError as error:
        if error.reason != "machine.not_installed" or not questions.agrees(
            run, f"{name} has no acpmux. Install it there?"
        ):
            raise
        added = add(install=True)
    _finish(run, added)


def _list(run: Run) -> None:
    machines = run.client.machines()
    if run.args.json or not machines:
        run.show({"machines": machines}, "No machines. `acpmux machine add` adds one.")
        return
    rows = [["NAME", "STATUS", "KIND", "CHATS", "BUILD", "LINK"]]
    for each in machines:
        build = "this one" if each["sameBuild"] else each["build"] or ""
        rows.append([each["name"], each["status"], each["kind"] or "", str(each["chats"]), build, each["link"]])
    display.print_table(rows, _COLOURS, column=1)
    for each in machines:
        run.warn(each["error"]["message"] if each["error"] else "")
        run.warn(f"{each['name']} is {_kind(each)}." if each["kindReason"] else "")


def _update(run: Run) -> None:
    updated, failures = [], []
    for name in run.args.names or [each["name"] for each in run.client.machines()]:
        try:
            updated.append(machine := run.client.update_machine(name, on_progress=_progress(run)))
            if not run.args.json:
                run.show(machine, f"{name} runs acpmux {machine['build']}.")
        except AcpmuxError as error:  # a machine that is switched off must not keep the others from being updated
            failures.append(error)
    if failures:
        message = "\n".join(each.message for each in failures)
        raise AcpmuxError(failures[0].reason, message, retryable=failures[0].retryable, machines=updated)
    run.show({"machines": updated}, "" if updated else "No machines. `acpmux machine add` adds one.")


def _create(run: Run) -> None:
    _finish(run, run.client.create_machine(run.args.names[0], run.args.provider, on_progress=_progress(run)))


def _remove(run: Run) -> None:
    run.client.remove_machine(name := run.args.names[0], force=run.args.force)
    run.show({"name": name}, f"Removed {name}. Nothing there was changed.")


def _destroy(run: Run) -> None:
    run.client.destroy_machine(name := run.args.names[0], force=run.args.force, on_progress=_progress(run))
    run.show({"name": name}, f"Destroyed {name}.")


_INTERRUPTED = {
    "add": "`acpmux machine ls` shows whether it was added.",
    "create": "The same command goes on, and `acpmux machine destroy` removes what was made.",
    **dict.fromkeys(("update", "rm", "destroy"), "The daemon finishes it; `acpmux machine ls` shows the result."),
}
# For each action: its function, its names as the usage error gives them, how many names it takes, and its own flags.
_ACTIONS = {
    "add": (_add, "NAME [SSH_DESTINATION]", range(1, 3), ("command", "install")),
    "ls": (_list, "no name", range(1), ()),
    "update": (_update, "[NAME...]", range(sys.maxsize), ()),
    "rm": (_remove, "NAME", range(1, 2), ("force",)),
    "create": (_create, "NAME", range(1, 2), ("provider",)),
    "destroy": (_destroy, "NAME", range(1, 2), ("force",)),
}


@command(
    "machine",
    arg("action", nargs="?", default="ls", choices=list(_ACTIONS)),
    arg("names", nargs="*", metavar="NAME", help="with add, then its ssh destination if that differs"),
    arg("--command", metavar="CMD", help="with add: reach it through this command, in place of ssh"),
    flag("--install", help="with add: put this build there; it needs only Python 3.11"),
    arg("--provider", metavar="P", help="with create: kubernetes, skypilot or your own (default: default_provider)"),
    flag("--force", help="with rm and destroy: go ahead although it holds chats or unsaved work"),
)
def machine(run: Run) -> None:
    """Add, list, update, remove, create or destroy other machines.

    Their chats show in `acpmux ls`, and every command takes them as MACHINE/NAME.
    `update` puts this build there, or with no name everywhere, and interrupts no turn.
    `rm` only forgets a machine. `create` and `destroy` have a provider make and delete one.

    Examples:
      acpmux machine add box me@box.example.com --install
      acpmux machine add dev --command "docker exec -i dev" --install
      acpmux machine ls
      acpmux machine create big --provider skypilot
    """
    args = run.args
    action, takes, counts, flags = _ACTIONS[args.action]
    if len(args.names) not in counts:
        raise usage(f"`acpmux machine {args.action}` takes {takes}.")
    for name in ("command", "install", "provider", "force"):
        if getattr(args, name) not in (None, False) and name not in flags:
            raise usage(f"--{name} does not go with `acpmux machine {args.action}`.")
    try:
        action(run)
    except KeyboardInterrupt:
        raise AcpmuxError("interrupted", f"Interrupted. {_INTERRUPTED.get(args.action, '')}", retryable=True) from None


@command("shell", CHAT)
def shell(run: Run) -> int:
    """Open a shell in a chat's folder, on whichever machine.

    The exit code is the shell's.

    Examples:
      acpmux shell box/fix
    """
    if run.args.json:
        raise usage("shell has no JSON form.")
    chat = run.client.info(run.args.chat)
    folder = working_folder(chat)
    if chat["machine"] == link.LOCAL:
        os.chdir(folder)
        program = os.environ.get("SHELL") or "/bin/sh"
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the shell would inherit that
        os.execvpe(program, [program], os.environ | {"PWD": folder})
    return terminal.run(chat["machine"], folder)


@command("link")
def serve_link(run: Run) -> None:
    """Be the far end of a link, on stdin and stdout.

    Another machine's daemon runs this, through ssh or the --command of `acpmux machine add`.

    Examples:
      acpmux link
    """
    if os.isatty(0) or run.args.json:
        raise usage("This is for another daemon to run. `acpmux machine add` links to a machine.")
    pipe.run()
