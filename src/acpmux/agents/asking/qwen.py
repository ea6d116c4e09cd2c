"""Makes Qwen Code ask in spite of the person's own allow rules.

Its ask rules beat those, and lose to deny rules. It joins the rules of all its settings files, and a variable names the
file with the machine's defaults. So it gets a copy of that file, with ask rules added.

Hooks are switched off in a copy of the machine's settings, since only that file beats the person's.

Its `/clear` is switched off too. That goes on in a new session whose id it never tells, so the chat would wake with the
conversation that was cleared, and without all that was said since.

So is its `enter_worktree` tool. That makes a worktree and tells the model to use it, but commands still run in the
chat's folder. The work would be split between two folders, and a diff or a move covers only one.
"""

from __future__ import annotations

import json
import sys
from dataclasses import replace
from pathlib import Path

from acpmux.agents.asking.overrides import Overrides, settings_in, table
from acpmux.agents.launch import Launch

_DEFAULTS = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_SYSTEM = "QWEN_CODE_SYSTEM_SETTINGS_PATH"
_ASK = ["Bash", "Edit", "Write", "NotebookEdit", "monitor", "web_fetch", "web_search", "mcp__*"]
_ASK += ["exit_worktree"]  # it can delete a branch and its files


class Qwen(Overrides):
    """Copies of the machine's settings files, with ours added."""

    def given_to(self, launch: Launch) -> Launch:
        folder = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"
        system = Path(self.env.get(_SYSTEM) or f"{folder}/settings.json")
        settings = settings_in(Path(self.env.get(_DEFAULTS) or system.parent / "system-defaults.json"))
        permissions = settings.get("permissions") or {}
        settings["permissions"] = permissions | {
            "ask": [*permissions.get("ask", []), *_ASK],
            "deny": [*permissions.get("deny", []), "enter_worktree"],
        }
        commands = table(settings, "slashCommands")
        settings["slashCommands"] = commands | {"disabled": [*commands.get("disabled", []), "clear"]}
        env = launch.env | {_DEFAULTS: self.write(".json", json.dumps(settings))}
        if self.denies_all:
            env[_SYSTEM] = self.write(".json", json.dumps(settings_in(system) | {"disableAllHooks": True}))
        return replace(launch, env=env)
