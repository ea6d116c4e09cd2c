"""The paths that places.toml names."""

from __future__ import annotations

import functools
import os
import tomllib
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

import msgspec
from msgspec import Struct

from acpmux.agents.catalog import expanded


class Places(Struct, frozen=True, forbid_unknown_fields=True):
    system: list[str]
    tools: list[str]
    """What the programs on PATH need besides their own folders."""
    shared: list[str]
    """Folders where any program keeps its things. Parts of one may be shown, and never the whole."""
    secrets: list[str]
    """Covered where they would show through."""
    variables: list[str]
    """The variables that every sandbox gets, since a shell or a tool needs them. `*` stands for any text."""
    outside_only: list[str]
    """The variables by which acpmux fetches the agent and finds what to hide. They are left out inside."""


@functools.cache
def known() -> Places:
    return msgspec.convert(tomllib.loads(resources.files(__package__).joinpath("places.toml").read_text()), Places)


def paths(texts: Iterable[str], env: dict[str, str]) -> list[Path]:
    """The paths that these texts stand for, without any whose variable is unset."""
    return [Path(path) for text in texts if os.path.isabs(path := expanded(text, env))]
