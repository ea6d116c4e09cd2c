"""Agents, editors and the daemon."""

from __future__ import annotations

import json
import os
import subprocess
import sys

from acpmux.cli import daemon_control, relay, terminal
from acpmux.cli.command import MACHINE, Run, arg, command, flag, usage
from acpmux.cli.output import display
from acpmux.client import AcpmuxError
from acpmux.client.connector import wants_login_shell
from acpmux.wire import link

_STATES = {"agent.not_installed": "missing", "agent.login_required": "no login", "config.invalid": "bad config"}
_STATES["agent.scrub_unavailable"] = "needs tools"


def _other_machine(run: Run) -> str | None:
    name: str | None = getattr(run.args, "machine", None)
    return None if link.is_local(name) else name


def _print_narrow(rows: list[list[str]], width: int) -> None:
    for name, state, detail in rows:
        ready = state == "ready"
        print(f"{display.one_line(name)}: {display.styled(state, 'green' if ready else 'yellow', sys.stdout)}")
        print(display.indented(display.one_line(detail) if ready else "\n".join(display.wrapped(detail, width - 2))))


@command("agents", MACHINE)
def agents(run: Run) -> None:
    """List agents, and say what each one needs to be ready.

    Examples:
      acpmux agents
    """
    result = run.client.request("agents", {"machine": run.args.machine})
    if run.args.json:
        run.show(result)
        return
    rows = [["AGENT", "STATE", "COMMAND, OR WHAT IT NEEDS"]]
    for agent in result["agents"]:
        name, problem = agent["name"] + (" (default)" if agent["default"] else ""), agent["problem"]
        if problem:
            rows.append([name, _STATES.get(problem["reason"], "needs Node"), problem["message"]])
        else:
            line, narrowest = " ".join(map(display.folder, agent["command"])), agent.get("narrowestPolicy")
            if narrowest not in (None, "deny-all"):
                line += f" (no policy narrower than {narrowest})"
            rows.append([name, "ready", line])
    if 0 < (width := display.columns()) < sum(max(len(cell) + 2 for cell in each) for each in zip(*rows, strict=True)):
        _print_narrow(rows[1:], width)
    else:
        display.print_table(rows, {"ready": "green"}, column=1)
    closing = f"Add any other ACP agent in {display.folder(result['config'])}"
    run.show(result, "\n".join(["", *(display.wrapped(closing, width) if width else [closing])]))


def _log_in(run: Run, agent: str | None, method: str | None) -> None:
    machine = _other_machine(run)
    how = run.client.request("login", {"agent": agent, "method": method, "machine": machine})
    if how["command"]:
        if not os.isatty(0):
            raise AcpmuxError("terminal_required", f"Logging in needs a terminal. It runs: {' '.join(how['command'])}")
        if machine:
            status = terminal.run(machine, command=how["command"], env=how["env"])
        else:
            status = subprocess.run(how["command"], env=os.environ | how["env"]).returncode
        if status:
            raise AcpmuxError("agent.login_failed", f"The login exited with status {status}.", retryable=True)
    run.show({"agent": agent, "ok": True}, "The login has finished. `acpmux resume CHAT` goes on with a failed chat.")


@command(
    "login",
    arg("agent", metavar="AGENT", help="as `acpmux agents` lists it"),
    arg("--method", metavar="ID", help="one of the agent's ACP auth methods"),
    MACHINE,
)
def login(run: Run) -> None:
    """Log an agent in, through its own login.

    acpmux never sees or stores the key.

    Examples:
      acpmux login claude
      acpmux login codex --machine box
    """
    _log_in(run, run.args.agent, run.args.method)


@command(
    "acp",
    arg("-m", "--agent", metavar="AGENT[/MODEL]", help="the agent for new chats"),
    flag("--login", help="log that agent in instead; editors run this"),
)
def acp(run: Run) -> None:
    """Be an ACP agent on stdin and stdout, for an editor.

    The editor sees every chat, and closing it cancels nothing.

    Examples:
      acpmux acp -m claude
    """
    if run.args.login:
        _log_in(run, run.args.agent and run.args.agent.partition("/")[0], None)
    else:
        relay.Relay(run.args.agent).run()


@command(
    "daemon",
    arg(
        "action",
        choices=["start", "run", "status", "restart", "stop", "schema", "install", "uninstall", "backup", "restore"],
    ),
    flag("--keep-env", help="with restart: keep the running daemon's environment"),
    MACHINE,
)
def daemon(run: Run) -> None:
    """Start, stop or inspect the daemon.

    Any command starts it on demand, and `run` runs it in the foreground.
    `restart` takes this shell's environment and interrupts no turn. `stop` also ends the agents.
    `install` makes it a systemd user service or a launchd agent, for a machine that runs unattended.
    `backup` backs up its store now, as it does daily, and `restore` mends a store that is damaged.
    `schema` prints its methods as JSON Schema.

    Examples:
      acpmux daemon status
      acpmux daemon restart
      acpmux daemon install
      acpmux daemon restore --machine box
    """
    action, machine = run.args.action, _other_machine(run)
    if run.args.keep_env and (action != "restart" or machine):
        raise usage("--keep-env goes only with `acpmux daemon restart`, on this machine.")
    if machine and action in ("run", "schema"):
        raise usage(f"`acpmux daemon {action}` works only on this machine.")
    if action == "run":
        run.programs.daemon(wants_login_shell())
    elif action == "schema":
        print(json.dumps(run.client.request("schema"), indent=None if run.args.json else 2))
    elif action == "backup":
        made = run.client.back_up_store(machine)
        run.show(made, f"Backed up the store to {made['path']}")
    elif machine:
        daemon_control.there(run, machine, action)
    else:
        daemon_control.here(run, action)


@command("demo")
def demo(run: Run) -> None:
    """Watch a short tour with a scripted agent. It needs no account, and leaves nothing behind.

    Examples:
      acpmux demo
    """
    if run.args.json:
        raise usage("The demo has no JSON form.")
    run.programs.demo()
