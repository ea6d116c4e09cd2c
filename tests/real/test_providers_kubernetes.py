"""The kubernetes provider against real kubectl and a real control plane. The test marks pods ready, as a node would."""

import asyncio
import json
import subprocess
import uuid

import pytest

from acpmux.machines.providers import registry
from acpmux.store import config
from acpmux.wire.errors import AcpmuxError
from tests.real import kube_cluster
from tests.real.install_engines import is_installed
from tests.real.offline import why_not_offline

_UNSAFE = why_not_offline()
OWNER = "0123456789abcdef" * 2
READY = json.dumps({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}})
# The two defaults that Kubernetes suggests to everyone.
KUBERC = {
    "apiVersion": "kubectl.config.k8s.io/v1beta1",
    "kind": "Preference",
    "defaults": [
        {"command": command, "options": [{"name": option, "default": "true"}]}
        for command, option in (("apply", "server-side"), ("delete", "interactive"))
    ],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if _UNSAFE:
        pytest.skip(f"Kubernetes is not run here, since {_UNSAFE}. Run `make test-agents`.")
    if not is_installed("kubernetes"):
        pytest.skip("kube-apiserver is not installed. Run `make test-agents`.")
    with kube_cluster.control_plane(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server


class Namespace:
    def __init__(self, server, home):
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        contexts = {"my context": self.name, "elsewhere": ""}
        kubeconfig = kube_cluster.write_kubeconfig(home / "kubeconfig", *server, contexts)
        self.env = {"PATH": str(kube_cluster.BIN), "HOME": str(home), "KUBECONFIG": str(kubeconfig)}
        (home / ".kube").mkdir()
        (home / ".kube/kuberc").write_text(json.dumps(KUBERC))
        self.kubectl("create", "namespace", self.name)
        self.kubectl("label", "namespace", self.name, "pod-security.kubernetes.io/enforce=restricted")
        self.kubectl("wait", "--for=create", "serviceaccount/default")

    def kubectl(self, *words, given=None):
        command = ["kubectl", f"--namespace={self.name}", *words]
        done = subprocess.run(command, env=self.env, input=given, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, name):
        return json.loads(self.kubectl("get", name, "--output=json"))

    def contents(self):
        return sorted(self.kubectl("get", "statefulsets,persistentvolumeclaims", "--output=name").split())

    def plan(self, options="", name="box", owner=OWNER):
        parsed = config.parse(f"[providers.kubernetes]\n{options}".encode())
        return asyncio.run(registry.pin(registry.plan(parsed, "kubernetes", name, owner), self.env))

    def run(self, steps, say=print):
        asyncio.run(registry.run(steps, self.env, say))

    def create(self, plan):
        """All of create. Its last step has to be waiting before the pod becomes ready."""
        waited = []

        def be_the_node(line):
            if line.startswith("Waiting for") and not waited:
                waited.append(line)
                self.kubectl("wait", "--for=create", pod_of(plan))
                self.kubectl("patch", pod_of(plan), "--subresource=status", "--patch", READY)

        self.run(plan.create, be_the_node)
        return bool(waited)


@pytest.fixture
def space(server, tmp_path):
    return Namespace(server, tmp_path)


def pod_of(plan):
    return f"pod/{plan.connect[plan.connect.index('-i') + 1]}"


def test_create_waits_for_a_restricted_pod_and_destroy_leaves_nothing_and_both_can_be_repeated(space):
    plan = space.plan(name="_Büro.Box_" + "x" * 54)
    assert space.create(plan)
    pod = space.get(pod_of(plan))
    claim = space.get(f"pvc/{pod['spec']['volumes'][0]['persistentVolumeClaim']['claimName']}")
    assert claim["spec"]["resources"]["requests"] == {"storage": "20Gi"}
    assert pod["spec"]["shareProcessNamespace"] is True
    assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["home", "python"]  # and no token
    assert not space.create(plan)
    assert space.get(pod_of(plan))["metadata"]["uid"] == pod["metadata"]["uid"]
    space.run(plan.destroy)
    space.kubectl("wait", "--for=delete", pod_of(plan))
    space.run(plan.destroy)
    assert space.contents() == []


def test_connect_gets_as_far_as_the_pods_node(space):
    space.create(plan := space.plan())
    done = subprocess.run([*plan.connect, "sh"], env=space.env, input="", capture_output=True, text=True)
    assert "does not have a host assigned" in done.stderr


def test_an_evicted_pod_comes_back_with_its_name_and_volume(space):
    space.create(plan := space.plan())
    before = space.get(pod_of(plan))
    name = before["metadata"]["name"]
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    space.kubectl("create", f"--raw=/api/v1/namespaces/{space.name}/pods/{name}/eviction", "-f-", given=eviction)
    space.kubectl("wait", "--for=create", pod_of(plan))
    after = space.get(pod_of(plan))
    assert after["metadata"]["uid"] != before["metadata"]["uid"]
    assert after["spec"]["volumes"] == before["spec"]["volumes"]


def test_options_arrive_as_typed(space):
    options = 'image = "me/dev:1"\nstorage = "5Gi"\nstorage_class = "fast"\ncpus = 0.5\nmemory = "512Mi"'
    space.create(plan := space.plan(f'context = "elsewhere"\nnamespace = "{space.name}"\n{options}'))
    pod = space.get(pod_of(plan))["spec"]
    (container,), (claim,) = pod["containers"], space.get("pvc")["items"]
    assert (container["image"], container["resources"]["requests"]) == ("me/dev:1", {"cpu": "500m", "memory": "512Mi"})
    assert (claim["spec"]["storageClassName"], claim["spec"]["resources"]["requests"]["storage"]) == ("fast", "5Gi")
    assert "initContainers" not in pod


def test_a_create_that_failed_half_way_is_finished_by_the_next(space):
    with pytest.raises(AcpmuxError, match=r"(?s)kubectl .* apply .*quantities must match"):
        space.run(space.plan('cpus = "many"').create)
    assert [name.partition("/")[0] for name in space.contents()] == ["persistentvolumeclaim"]
    assert space.create(space.plan())
    assert len(space.contents()) == 2


def test_what_is_somebody_elses_is_neither_taken_over_nor_destroyed(space):
    space.run(space.plan(owner="f" * 32).create[:-1])
    plan = space.plan()
    claim = json.loads(plan.create[1].document)["items"][0]
    claim["metadata"]["labels"] = {}
    space.kubectl("create", "-f-", given=json.dumps(claim))
    before = space.contents()
    with pytest.raises(AcpmuxError, match=r"(?s)not this daemon's.*persistentvolumeclaim/acpmux-box-"):
        space.run(plan.create)
    space.run(plan.destroy)
    assert len(before) == 3 and space.contents() == before
    assert "labels" not in space.get(f"pvc/{claim['metadata']['name']}")["metadata"]


def test_destroy_finds_the_machine_after_a_switch_of_context(space):
    space.create(plan := space.plan())
    space.kubectl("config", "use-context", "elsewhere")
    assert space.plan().connect[:3] == ["kubectl", "--context=elsewhere", "--namespace=default"]
    space.run(plan.destroy)
    assert space.contents() == []


def test_with_no_context_or_an_unknown_one_the_error_says_how_to_choose(space):
    with pytest.raises(AcpmuxError, match=r"(?s)use-context.*typo"):
        space.plan('context = "typo"')
    space.kubectl("config", "unset", "current-context")
    with pytest.raises(AcpmuxError, match="kubectl has no cluster to use"):
        space.plan()
