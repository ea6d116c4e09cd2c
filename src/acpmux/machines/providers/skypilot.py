"""The skypilot provider: a VM on any cloud. SkyPilot adds the cluster's name to the user's ssh config."""

from __future__ import annotations

import json
from typing import Any

from acpmux.machines.providers.plans import ProviderCommand, ProviderPlan
from acpmux.store.config import SkyPilotConfig

_INSTALL = (
    "Install SkyPilot, then run `sky check`: https://docs.skypilot.co/en/latest/getting-started/installation.html."
)

# Images differ from cloud to cloud, so this script adds only what the image lacks. Each launch runs it again.
_SETUP = r"""set -eu
# What counts is what a plain ssh command finds, and not the environments that SkyPilot activates for a task.
export PATH="$HOME/.local/bin:/usr/local/bin:/usr/bin:/bin"
mkdir -p "$HOME/.local/bin"
if ! python3 -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
  # SkyPilot puts uv on each machine, for its own runtime.
  uv python install 3.12
  python=$(uv python find --no-project --system --python-preference only-managed 3.12)
  ln -sf "$python" "$HOME/.local/bin/python3.12"
fi
if ! command -v git >/dev/null; then
  { sudo -n apt-get update -q && sudo -n apt-get install -qy git; } || echo "git could not be installed."
fi
add_node() {
  case $(uname -m) in x86_64) arch=x64 ;; aarch64) arch=arm64 ;; *) return 1 ;; esac
  from=https://nodejs.org/dist/latest-v22.x
  curl -fsSL "$from/SHASUMS256.txt" | grep -e "-linux-$arch.tar.gz\$" >sum &&
    read -r _ file <sum && curl -fsSLO "$from/$file" && sha256sum -c sum &&
    tar -xzf "$file" -C "$HOME/.local" --strip-components=1
}
if ! node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null; then
  scratch=$(mktemp -d)
  (cd "$scratch" && add_node) || echo "Node 22 could not be installed."
  rm -rf "$scratch"
fi
"""


def plan(options: SkyPilotConfig, unique: str, owner: str) -> ProviderPlan:
    sized = options.instance_type or options.gpus
    resources: dict[str, Any] = {
        "infra": options.infra,
        "instance_type": options.instance_type,
        "cpus": options.cpus or (None if sized else "2+"),
        "memory": options.memory or (None if sized else "8+"),
        "accelerators": options.gpus,
        "disk_size": options.disk_size,
        "labels": {"acpmux-owner": owner[:63]},
    }
    # The script runs as the task's job, because `sky launch` waits for a job's end and exit status.
    task = {"resources": {key: value for key, value in resources.items() if value is not None}, "run": _SETUP}
    launch = ["sky", "launch", "--yes", f"--cluster={unique}"]
    return ProviderPlan(
        "skypilot",
        create=[ProviderCommand(launch, document=json.dumps(task, indent=1, ensure_ascii=False), install=_INSTALL)],
        destroy=[
            ProviderCommand(["sky", "down", "--yes", unique], install=_INSTALL),
            # `sky down` can exit with 0 when the cloud refuses, and the VM would be forgotten while it costs money.
            ProviderCommand(
                ["sky", "status", unique],
                install=_INSTALL,
                forbidden=rf"^{unique}\s",
                refusal=f"SkyPilot still has the VM. Run `sky down {unique}` to see why.",
            ),
        ],
        destination=unique,
    )
