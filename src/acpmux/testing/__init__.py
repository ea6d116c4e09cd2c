"""A scripted ACP agent, for tests and demos that need no model. `acpmux.testing.script` lists what it can be told."""

import json
import sys

_MEMORY = ["~/.acpmux-scripted/{folder}/{session}.jsonl"]


def agent_command(*flags: str) -> list[str]:
    """The command that starts it. `python -m acpmux.testing.agent --help` lists the flags."""
    return [sys.executable, "-m", "acpmux.testing.agent", *flags]


def agent_config(name: str = "scripted", *flags: str) -> str:
    """Its table for config.toml."""
    command = json.dumps(agent_command(*flags), ensure_ascii=False)
    # Under a built-in agent's name it would otherwise need that agent's modes, and not start without them.
    modes = "" if name == "scripted" else "asking_modes = []\n"
    return f"[agents.{name}]\ncommand = {command}\n{modes}memory = {json.dumps(_MEMORY)}\n"
