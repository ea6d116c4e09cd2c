"""Which of the person's variables a sandboxed agent gets."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase

from acpmux.agents.catalog import Spec
from acpmux.agents.sandbox import places


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def allowed(env: dict[str, str], spec: Spec, own: Iterable[str]) -> dict[str, str]:
    """The variables that a shell needs, those of the agent itself, and those that `own` names, where `*` is any text.

    The result still has those by which the sandbox is set up. `inside` takes them out.
    """
    known = places.known()
    patterns = [*known.variables, *known.outside_only, *own]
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
