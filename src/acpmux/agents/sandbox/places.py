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


@functools.cache
def known() -> Places:
    return msgspec.convert(tomllib.loads(resources.files(__package__).joinpath("places.toml").read_text()), Places)


def paths(texts: Iterable[str], env: dict[str, str]) -> list[Path]:
    """Less those whose variable is unset."""
    return [Path(path) for text in texts if os.path.isabs(path := expanded(text, env))]
