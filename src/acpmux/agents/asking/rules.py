"""Rules that are given to an agent at its start, for one that no mode or variable makes ask."""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import re
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path

from acpmux.agents.catalog import Spec, expanded
from acpmux.agents.launch import Launch
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def settings_in(file: Path) -> Json:
    """An agent's settings, as JSON with comments. The agent itself reports a file that cannot be read."""
    try:
        settings = json.loads(_STRING_OR_COMMENT.sub(r"\1", file.read_text("utf-8-sig")))
    except (OSError, ValueError):
        return {}
    return settings if isinstance(settings, dict) else {}


class Rules(ABC):
    def __init__(self, spec: Spec, env: dict[str, str], cwd: str) -> None:
        self.spec = spec
        self.env = env
        self.cwd = cwd

    def obstacle(self) -> Path | None:
        """A file of an administrator's, which keeps the agent from taking these rules."""
        return None

    @abstractmethod
    def given_to(self, launch: Launch) -> Launch: ...

    def write(self, suffix: str, text: str) -> str:
        """A file for the agent. It is named for its text, so that no chat's start changes what another chat reads."""
        folder = Path(expanded("${XDG_CACHE_HOME:-~/.cache}/acpmux/rules", self.env))  # a sandbox shows it
        data = os.fsencode(text)
        file = folder / f"{hashlib.sha256(data).hexdigest()[:16]}{suffix}"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
                draft.write(data)
            os.chmod(draft.name, 0o700)  # one of them is a script
            os.replace(draft.name, file)
        except OSError as error:
            what = f"The rules that make {self.spec.name} ask cannot be written in {folder}: {error.strerror}."
            raise AcpmuxError("home.unusable", f"{what} Make that folder writable.") from None
        return str(file)


def rules_for(spec: Spec, env: dict[str, str], cwd: str) -> Rules | None:
    if not spec.asking_rules:
        return None
    module, _, name = spec.asking_rules.partition(".")
    kind: type[Rules] = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    return kind(spec, env, cwd)


def made_to_ask(spec: Spec, launch: Launch, cwd: str) -> Launch:
    rules = rules_for(spec, launch.env, cwd)
    if rules and not rules.obstacle():
        return rules.given_to(launch)
    return launch
