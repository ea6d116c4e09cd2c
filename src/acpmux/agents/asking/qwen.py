"""Makes Qwen Code ask in spite of the person's own allow rules.

Its ask rules beat those, and lose to deny rules. It joins the rules of all its settings files, and a variable names the
file with the machine's defaults. So it gets a copy of that file, with ask rules added.
"""

from __future__ import annotations

import json
import sys
from dataclasses import replace
from pathlib import Path

from acpmux.agents.asking.rules import Rules, settings_in
from acpmux.agents.launch import Launch

_DEFAULTS = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_ASK = ["Bash", "Edit", "Write", "NotebookEdit", "monitor"]


class Qwen(Rules):
    def _own_defaults(self) -> Path:
        usual = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"
        system = Path(self.env.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or f"{usual}/settings.json")
        return Path(self.env.get(_DEFAULTS) or system.parent / "system-defaults.json")

    def given_to(self, launch: Launch) -> Launch:
        settings = settings_in(self._own_defaults())
        permissions = settings.get("permissions") or {}
        settings["permissions"] = permissions | {"ask": [*permissions.get("ask", []), *_ASK]}
        file = self.write(".json", json.dumps(settings))
        return replace(launch, env=launch.env | {_DEFAULTS: file})
