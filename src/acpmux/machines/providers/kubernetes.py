"""The kubernetes provider: a StatefulSet of one pod, whose home is a persistent volume.

A bare pod would stay gone after an eviction, and a Deployment's pod changes its name and can overlap with the next.
"""

from __future__ import annotations

import json
from typing import Any

from msgspec.structs import replace

from acpmux.machines.providers.plans import ProviderCommand, ProviderPlan, run
from acpmux.store.config import KubernetesConfig
from acpmux.wire.errors import AcpmuxError, ProgramError

_INSTALL = "Install it: https://kubernetes.io/docs/tasks/tools/."
_KINDS = "statefulsets,persistentvolumeclaims"
_OWNER, _MACHINE = "acpmux/owner", "acpmux/machine"
_IMAGE, _HOME, _UID = "node:22-bookworm", "/home/node", 1000
# The Node image has git and a user, but its Python has no pip, which installing acpmux can need. The official Python
# for the same Debian runs from any folder, so each pod starts by copying it.
_PYTHON_IMAGE, _PYTHON = "python:3.12-slim-bookworm", "/opt/python"
_COPY_PYTHON = "mkdir -p bin && cp -P /usr/local/bin/python* bin && cp -RP /usr/local/lib /usr/local/include ."
_PATH = f"{_HOME}/.local/bin:{_PYTHON}/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_WAIT = "--timeout=10m"
# A kuberc file can make `kubectl delete` ask first. With nobody to answer, it would delete nothing and succeed.
_UNASKED = "--interactive=false"
# This script only keeps the container alive. It ends at once on SIGTERM, which a foreground `sleep` would prevent.
_MAIN = 'trap "exit 0" TERM; while :; do sleep 3600 & wait $!; done'


def plan(options: KubernetesConfig, unique: str, name: str, owner: str) -> ProviderPlan:
    scope = {"context": options.context, "namespace": options.namespace}
    kubectl = ["kubectl", *(f"--{flag}={value}" for flag, value in scope.items() if value)]
    labels = {_OWNER: owner[:63], _MACHINE: unique}
    ours = "--selector=" + ",".join(f"{key}={value}" for key, value in labels.items())
    theirs = [f"--field-selector=metadata.name={unique}", f"--selector={_OWNER}!={labels[_OWNER]}"]
    manifest = json.dumps(_manifest(options, unique, name, labels), indent=1, ensure_ascii=False)
    return ProviderPlan(
        "kubernetes",
        create=[
            # `apply` makes a second run safe, but would also take over anything else of this name. So look for that
            # first.
            ProviderCommand(
                [*kubectl, "get", _KINDS, *theirs, "--output=name"],
                install=_INSTALL,
                forbidden=rf"^\S+/{unique}$",
                refusal="The cluster already has this, and it is not this daemon's. Give the machine another name.",
            ),
            ProviderCommand([*kubectl, "apply", "--filename"], document=manifest, install=_INSTALL),
            ProviderCommand(
                [*kubectl, "rollout", "status", f"statefulset/{unique}", _WAIT],
                install=_INSTALL,
                hint=f"To see why, run `kubectl describe statefulsets,pods,pvc {ours}` in that namespace.",
            ),
        ],
        destroy=[
            ProviderCommand([*kubectl, "delete", _KINDS, ours, "--ignore-not-found", _UNASKED, _WAIT], install=_INSTALL)
        ],
        connect=[*kubectl, "exec", "-i", f"{unique}-0", "--container=machine", "--"],
    )


async def pin(planned: ProviderPlan, env: dict[str, str]) -> ProviderPlan:
    """Name the context and the namespace in every command.

    Otherwise, after `kubectl config use-context`, destroy would find nothing in the other cluster and report success.
    """
    assert planned.connect
    kubectl = planned.connect[: planned.connect.index("exec")]
    template = r"--output=jsonpath=--context={.current-context}{'\n'}--namespace={.contexts[0].context.namespace}"
    lines: list[str] = []
    try:
        await run(
            [ProviderCommand([*kubectl, "config", "view", "--minify", template], install=_INSTALL)], env, lines.append
        )
    except AcpmuxError as error:
        if error.reason != "provider.failed":
            raise
        has_no_context = isinstance(error, ProgramError) and "current-context must exist" in error.output
        if has_no_context and "KUBERNETES_SERVICE_HOST" in env:
            return planned  # in a pod, kubectl needs no context and uses the pod's own cluster
        way_out = "Run `kubectl config use-context NAME`, or set context under [providers.kubernetes] in config.toml."
        said = "".join(f"\n  {line}" for line in lines)
        raise AcpmuxError("provider.failed", f"kubectl has no cluster to use. {way_out}{said}") from None
    scope = dict(word.split("=", 1) for word in lines + kubectl if word.startswith(("--context=", "--namespace=")))
    pinned = ["kubectl", f"--context={scope['--context']}", f"--namespace={scope['--namespace'] or 'default'}"]

    def pin_all(unpinned: list[ProviderCommand]) -> list[ProviderCommand]:
        return [replace(loose, command=pinned + loose.command[len(kubectl) :]) for loose in unpinned]

    connect = pinned + planned.connect[len(kubectl) :]
    return replace(planned, create=pin_all(planned.create), destroy=pin_all(planned.destroy), connect=connect)


def _manifest(options: KubernetesConfig, unique: str, name: str, labels: dict[str, str]) -> dict[str, Any]:
    metadata = {"name": unique, "labels": labels, "annotations": {"acpmux/name": name}}
    claim: dict[str, Any] = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": options.storage}}}
    if options.storage_class:
        claim["storageClassName"] = options.storage_class
    stateful_set = {
        "replicas": 1,
        "serviceName": unique,
        # The default policy waits for a pod to be ready before it replaces it, so a wrong image could not be corrected.
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": _pod(options, unique)},
    }
    return {
        "apiVersion": "v1",
        "kind": "List",
        "items": [
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim},
            {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": stateful_set},
        ],
    }


def _pod(options: KubernetesConfig, unique: str) -> dict[str, Any]:
    container: dict[str, Any] = {
        "name": "machine",
        "image": options.image or _IMAGE,
        "command": ["sh", "-c", _MAIN],
        "workingDir": _HOME,
        "env": [{"name": "HOME", "value": _HOME}, {"name": "NPM_CONFIG_PREFIX", "value": f"{_HOME}/.local"}],
        "volumeMounts": [{"name": "home", "mountPath": _HOME}],
        "resources": {"requests": {"cpu": str(options.cpus), "memory": options.memory}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pod: dict[str, Any] = {
        # This makes the pod's pause container process 1, which reaps orphaned processes.
        "shareProcessNamespace": True,
        # Agents get no credentials for the cluster.
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _UID,
            "runAsGroup": _UID,
            "fsGroup": _UID,
            # By default each mount makes every file group-writable, which would leave the machine unverified.
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": "home", "persistentVolumeClaim": {"claimName": unique}}],
    }
    if not options.image:
        mount = {"name": "python", "mountPath": _PYTHON}
        copier = {"name": "python", "image": _PYTHON_IMAGE, "command": ["sh", "-c", _COPY_PYTHON]}
        pod["initContainers"] = [container | copier | {"workingDir": _PYTHON, "env": [], "volumeMounts": [mount]}]
        pod["volumes"].append({"name": "python", "emptyDir": {}})
        container["volumeMounts"].append(mount)
        container["env"].append({"name": "PATH", "value": _PATH})
    return pod
