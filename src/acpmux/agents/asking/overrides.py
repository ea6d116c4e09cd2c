"""Overrides are settings that an agent is given when it starts, where no mode or fixed variable makes it ask."""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import re
import tempfile
import tomllib
from abc import ABC, abstractmethod
from pathlib import Path

from acpmux.agents.catalog import Spec, expanded
from acpmux.agents.launch import Launch
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig
from acpmux.wire.results import Policy

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def settings_in(file: Path) -> Json:
    """Reads an agent's JSON file, which may have comments. A broken file counts as empty: the agent reports it."""
    try:
        settings = json.loads(_STRING_OR_COMMENT.sub(r"\1", file.read_text("utf-8-sig")))
    except (OSError, ValueError):
        return {}
    return settings if isinstance(settings, dict) else {}


def toml_in(file: Path) -> Json:
    """Reads an agent's TOML file. A broken file counts as empty: the agent reports it."""
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError):
        return {}


def table(settings: object, *keys: str) -> Json:
    """The object at `keys` in an agent's settings, or an empty one if something else is there."""
    found = dig(settings, *keys)
    return found if isinstance(found, dict) else {}


def project_folders(cwd: str) -> list[Path]:
    """The folders in which an agent looks for a project's settings: `cwd`, and up to the top of its repository."""
    upwards = [Path(cwd), *Path(cwd).parents]
    for depth, folder in enumerate(upwards):
        if os.path.lexists(folder / ".git"):
            return upwards[: depth + 1]
    return upwards[:1]


class Overrides(ABC):
    """What makes one agent ask. The agent's catalog entry names the subclass, as `asking_overrides`."""

    HOOKS_APPROVE = False
    """Whether the hooks that its catalog entry lists can approve a call in spite of these overrides."""

    def __init__(self, spec: Spec, env: dict[str, str], cwd: str, *, denies_all: bool = False) -> None:
        self.spec = spec
        self.env = env
        self.cwd = cwd
        self.denies_all = denies_all
        """The chat's policy is `deny-all`, so what cannot ask, such as a hook, must be switched off."""

    def obstacle(self) -> Path | None:
        """The administrator's file, if there is one, that keeps the agent from taking these overrides."""
        return None

    def standing_answers(self) -> list[str]:
        """Says what the person has set up that the agent still runs unasked, and how to be asked."""
        return []

    @abstractmethod
    def given_to(self, launch: Launch) -> Launch:
        """Returns the launch with the arguments or variables that give the agent these overrides."""

    def write(self, suffix: str, text: str) -> str:
        """Writes a file for the agent, and returns its path. It is named for its text, so chats never clash."""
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
            what = f"The settings that make {self.spec.name} ask cannot be written in {folder}: {error.strerror}."
            raise AcpmuxError("home.unusable", f"{what} Make that folder writable.") from None
        return str(file)


def overrides_for(spec: Spec, env: dict[str, str], cwd: str, *, denies_all: bool = False) -> Overrides | None:
    """The agent's overrides, or None if it needs none."""
    if not spec.asking_overrides:
        return None
    module, _, name = spec.asking_overrides.partition(".")
    kind: type[Overrides] = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    return kind(spec, env, cwd, denies_all=denies_all)


def made_to_ask(spec: Spec, launch: Launch, cwd: str, policy: Policy) -> Launch:
    """Returns the launch with the agent's overrides added, if it has some and would take them."""
    overrides = overrides_for(spec, launch.env, cwd, denies_all=policy == "deny-all")
    if overrides and not overrides.obstacle():
        return overrides.given_to(launch)
    return launch
