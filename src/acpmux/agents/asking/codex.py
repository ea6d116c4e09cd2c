"""Makes Codex ask before it calls a tool of an MCP server that its config names.

Codex calls a tool unasked if its config approves it, or if the server says that the tool only reads. It has no
setting for all servers, so each server that its config files name is overridden, through the adapter's CODEX_CONFIG.
"""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

from acpmux.agents.asking.overrides import Overrides, project_folders, table, toml_in
from acpmux.agents.launch import Launch, with_json
from acpmux.wire.framing import Json, dig

_SYSTEM_CONFIG = Path("/etc/codex/config.toml")
# `notify` is a command that it runs after each turn. Plugins bring hooks and servers, and a web search never asks.
_OFF_UNDER_DENY_ALL: Json = {
    "features": {"hooks": False, "plugins": False, "apps": False},
    "notify": [],
    "web_search": "disabled",
}


def _asking(servers: Json) -> Json:
    """The overrides for a table of servers or apps. A tool's own setting beats its server's, so both are set."""
    overrides: Json = {}
    for name, server in servers.items():
        tools = {tool: {"approval_mode": "prompt"} for tool in table(server, "tools")}
        overrides[name] = {"default_tools_approval_mode": "prompt"}
        if tools:
            overrides[name]["tools"] = tools
    return overrides


class Codex(Overrides):
    """Overrides in CODEX_CONFIG."""

    def _configs(self) -> list[Json]:
        """The config files that Codex loads. It fails on an override for a server that it has not loaded."""
        own = toml_in(self.spec.own_folder(self.env) / "config.toml")
        configs = [toml_in(_SYSTEM_CONFIG), own]
        folders = project_folders(self.cwd)
        for folder in folders:
            levels = (dig(own, "projects", str(place), "trust_level") for place in (folder, folders[-1]))
            if next(filter(None, levels), None) != "untrusted":
                configs.append(toml_in(folder / ".codex/config.toml"))
        return configs

    def _temporary_folders(self, configs: list[Json]) -> Json:
        """Variables with which Python, and so pytest, finds a temporary folder in Codex's read-only sandbox.

        Only /dev/shm can be written there, and it is the command's own. Python tries TEMP if TMPDIR cannot be written,
        so a command outside the sandbox keeps its usual folder. Codex's mode `workspace-write` would serve too, but
        in it every command and every edit of the folder is unasked, also of a file that runs code.
        """
        given = dict(self.env)
        for config in configs:
            given |= table(config, "shell_environment_policy", "set")
        variables = {"TEMP": "/dev/shm"}
        # The person's own TMPDIR is inherited. Naming it here would force it into acpmux's sandbox, which lacks it.
        if not given.get("TMPDIR"):
            variables["TMPDIR"] = given.get("TEMP") or given.get("TMP") or "/tmp"
        return {"shell_environment_policy": {"set": variables}}

    def given_to(self, launch: Launch) -> Launch:
        layers: list[Json] = [{"apps": _asking({"_default": {}})}]
        configs = self._configs()
        if sys.platform == "linux":
            layers.append(self._temporary_folders(configs))
        for config in configs:
            plugins = {
                name: {"mcp_servers": _asking(plugin["mcp_servers"])}
                for name, plugin in table(config, "plugins").items()
                if table(plugin, "mcp_servers")
            }
            servers = _asking(table(config, "mcp_servers"))
            layer = {"mcp_servers": servers, "apps": _asking(table(config, "apps")), "plugins": plugins}
            layers.append({key: overrides for key, overrides in layer.items() if overrides})
        if self.denies_all:
            layers.append(_OFF_UNDER_DENY_ALL)
        env = launch.env
        for layer in layers:
            env = with_json(self.spec, env, "CODEX_CONFIG", layer)
        return replace(launch, env=env)
