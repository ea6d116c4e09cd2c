"""Starting, stopping and installing a daemon, here or on another machine, and saying what came of it."""

from __future__ import annotations

import os
import signal
import time

from acpmux.cli.command import Run
from acpmux.client.connector import Connector
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json
from acpmux.wire.link import LOCAL, advice_for


def _install(run: Run, connector: Connector) -> Json:
    from acpmux.client import service

    connector.install(manager := service.available(connector.home))
    warning = manager.outlast_logins()
    own = [chat for chat in run.client.chats() if chat["machine"] == LOCAL]
    awake = [chat for chat in own if chat["status"] in ("idle", "running", "waiting")]
    pids = {chat["name"]: run.client.info(chat["sessionId"])["agentPid"] for chat in awake}
    outside = [name for name, pid in pids.items() if pid and not manager.holds(pid)]
    result = {"service": "installed", "name": manager.name, "file": str(manager.file), "pid": connector.daemon["pid"]}
    return result | {"unattended": not warning, "warning": warning, "agentsOutside": outside}


def _uninstall(connector: Connector) -> Json:
    from acpmux.client import service

    if removed := (manager := service.of(connector.home)).file.exists():
        connector.uninstall(manager)
    return {"removed": removed}


def _act(run: Run, action: str) -> Json:
    connector = Connector(start=action != "status")
    if action == "install":
        return _install(run, connector)
    if action == "uninstall":
        return _uninstall(connector)
    if action == "restore":
        return dict(connector.restore())
    if action == "stop":
        # Agents outlive a daemon that was killed, and it takes a daemon to end them.
        if os.path.isdir(connector.home.keepers) and os.listdir(connector.home.keepers):
            connector.open().close()
        return {"stopped": connector.stop()}
    if action == "restart":
        connector.restart(keep_env=run.args.keep_env)
    connector.open().close()
    if action == "start" and (damage := connector.daemon.get("damage")):
        raise AcpmuxError(**damage)
    return dict(connector.daemon)


def _restored_in_words(result: Json) -> str:
    if not result["damage"]:
        return "The store is sound, so nothing was changed."
    if result["backupAt"] is None:
        lines = ["Made a new store from what was still readable. There was no backup."]
    else:
        then = time.strftime("%F %R", time.localtime(result["backupAt"]))
        lines = [f"Restored the store from its backup of {then}, with what was still readable on top."]
    named = [name for name in result["lost"] if name]
    unnamed = len(result["lost"]) - len(named)
    groups = {
        "Whole": result["whole"],
        "History whole, but name, policy and settings as in the backup": result["olderSettings"],
        "As in the backup, without what was said since": result["older"],
        "Lost": [*named, *([f"{unnamed} unnamed"] if unnamed else [])],
        "Unreadable, so as in the backup" if result["backupAt"] else "Unreadable, so begun anew": result["unreadable"],
    }
    lines += [f"  {heading}: {', '.join(names)}" for heading, names in groups.items() if names]
    if result["lost"] or result["older"]:
        lines.append("Files and the agents' own memories are untouched.")
    if result["damagedStore"]:
        lines.append(f"The damaged store is kept in {result['damagedStore']}")
    lines.append(
        "Agents were ended, and browsers signed out. `acpmux ls --needs-me` lists the chats that wait for you."
    )
    return "\n".join(lines)


def _in_words(action: str, result: Json) -> str:
    if action == "stop":
        return "Stopped the daemon and its agents." if result["stopped"] else "No daemon is running."
    if action == "uninstall":
        return "Removed the service. The daemon starts on demand." if result["removed"] else "No service is installed."
    if action == "restore":
        return _restored_in_words(result)
    if action != "install":
        running = f"acpmux {result['version']} is running, with pid {result['pid']}, on {result['socket']}"
        return f"{running}\n{result['damage']['message']}" if "damage" in result else running
    lines = [f"The daemon runs as the service {result['name']}, which starts it again after a crash."]
    lines.append(result["warning"] or "It stays when you log out, and starts at boot.")
    if outside := result["agentsOutside"]:
        lines.append(
            f"These chats' agents were already running, and may still end with the login that started them: "
            f"{', '.join(outside)}. Each joins the service at its next prompt after a sleep or `acpmux stop CHAT`."
        )
    return "\n".join(lines)


def here(run: Run, action: str) -> None:
    # Ignore a hangup. In `acpmux shell` the terminal belongs to the daemon, and closes with it before the next one is
    # started.
    signal.signal(signal.SIGHUP, lambda *_: None)
    run.show(result := _act(run, action), lambda: _in_words(action, result))


def there(run: Run, machine: str, action: str) -> None:
    result = run.client.call("_acpmux/machine_daemon", {"name": machine, "action": action})
    run.show(result, lambda: advice_for(machine, _in_words(action, result)))
