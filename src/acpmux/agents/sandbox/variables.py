"""Which of the person's variables a sandboxed agent gets."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from acpmux.agents.catalog import Spec
from acpmux.agents.sandbox import places

# As in `env_key = "NAME"`, `"apiKey": "{env:NAME}"` and `"apiKey": "$NAME"`.
_NAMED_KEY = re.compile(rb"""(?:env_?key|api_?key(?:_env)?)"?\s*[=:]\s*["'](?:\{env:|\$\{?)?(\w+)""", re.IGNORECASE)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _named_keys(spec: Spec, env: dict[str, str]) -> list[str]:
    """The variables from which the agent's own settings take a model provider's key."""
    names: list[str] = []
    for name in spec.settings_files:
        file = Path(spec.own_folder(env | spec.env), name)
        with suppress(OSError):
            if file.suffix in (".json", ".jsonc", ".toml") and file.is_file():
                names += map(bytes.decode, _NAMED_KEY.findall(file.read_bytes()))
    return names


def allowed(env: dict[str, str], spec: Spec, own: Iterable[str]) -> dict[str, str]:
    """The variables that a shell needs, those of the agent itself, and those that `own` names, where `*` is any text.

    The result still has those by which the sandbox is set up. `inside` takes them out.
    """
    known = places.known()
    patterns = [*known.variables, *known.outside_only, *own, *_named_keys(spec, env)]
    if spec.sandbox:
        patterns += spec.sandbox.variables
        for switch, more in spec.sandbox.variables_with.items():
            if env.get(switch):
                patterns += more
    return {name: value for name, value in env.items() if _matches(name, patterns)}


def inside(env: dict[str, str], added: Iterable[str]) -> dict[str, str]:
    """The variables without those that serve only outside the sandbox, unless the config has `added` them."""
    outside_only = places.known().outside_only
    return {name: value for name, value in env.items() if _matches(name, added) or not _matches(name, outside_only)}
