"""Lists the providers, and gives the commands with which each would make, reach and destroy a machine."""

from __future__ import annotations

import hashlib
import re

from acpmux.machines.providers import kubernetes, skypilot
from acpmux.machines.providers.plans import ProviderCommand, ProviderPlan, run
from acpmux.store.config import BUILT_IN_PROVIDERS, Config, CustomProviderConfig, KubernetesConfig, SkyPilotConfig
from acpmux.wire.errors import AcpmuxError, did_you_mean, invalid

__all__ = ["ProviderCommand", "ProviderPlan", "pin", "plan", "run"]


def plan(config: Config, provider: str | None, name: str, owner: str) -> ProviderPlan:
    """What makes, reaches and destroys the machine `name` of the daemon whose id, in hex, is `owner`. Pure."""
    known = BUILT_IN_PROVIDERS | config.providers
    if not (chosen := provider or config.default_provider):
        raise AcpmuxError(
            "provider.none",
            f"No provider is chosen. Pass --provider, or set default_provider in config.toml: {', '.join(known)}.",
        )
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise invalid(f"A machine's name is up to 64 letters, digits, dots, dashes and underscores: {name!r}")
    unique = _unique_name(name, owner)
    match known.get(chosen := chosen.strip().lower()):
        case KubernetesConfig() as options:
            return kubernetes.plan(options, unique, name, owner)
        case SkyPilotConfig() as options:
            return skypilot.plan(options, unique, owner)
        case CustomProviderConfig() as commands:
            return _custom(chosen, commands, unique, name)
    raise AcpmuxError("provider.unknown", f"{chosen!r} is not a provider. {did_you_mean(chosen, list(known))}")


async def pin(planned: ProviderPlan, env: dict[str, str]) -> ProviderPlan:
    """Write the tool's present defaults, such as kubectl's context, into a plan. Call it once, before the plan is
    stored or run."""
    return await kubernetes.pin(planned, env) if planned.provider == "kubernetes" else planned


def _unique_name(name: str, owner: str) -> str:
    """The machine's name for its provider: a DNS label of at most 42 characters.

    Its digest tells apart the machines of two daemons, and names such as a.b and A_b.
    """
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower())[:24].strip("-")
    digest = hashlib.sha256(f"{owner}/{name}".encode()).hexdigest()[:10]
    return "-".join(filter(None, ["acpmux", readable, digest]))


def _custom(provider: str, commands: CustomProviderConfig, unique: str, name: str) -> ProviderPlan:
    def fill(command: list[str]) -> list[str]:
        # str.format would trip over the braces of JSON, Go templates and ${VARIABLE}.
        return [word.replace("{name}", name).replace("{unique_name}", unique) for word in command]

    install = f"Install it, or correct [providers.{provider}] in config.toml."
    return ProviderPlan(
        provider,
        create=[ProviderCommand(fill(commands.create), install=install)],
        destroy=[ProviderCommand(fill(commands.destroy), install=install)],
        connect=fill(commands.connect),
    )
