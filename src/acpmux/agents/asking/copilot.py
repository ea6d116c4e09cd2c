"""Makes Copilot ask. With COPILOT_ALLOW_ALL it runs every tool unasked, while its `allow_all` option shows "off"."""

from __future__ import annotations

from dataclasses import replace

from acpmux.agents.asking.rules import Rules
from acpmux.agents.launch import Launch


class Copilot(Rules):
    """Turns COPILOT_ALLOW_ALL off."""

    def given_to(self, launch: Launch) -> Launch:
        return replace(launch, env=launch.env | {"COPILOT_ALLOW_ALL": "false"})
