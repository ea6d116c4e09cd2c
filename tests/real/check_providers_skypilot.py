"""The skypilot provider against the real `sky`, with no cloud: `make test-skypilot`.

It takes minutes to install and run, so its name keeps it out of `make test-agents`. SkyPilot probes cloud metadata
addresses, and is only ever run offline.
"""

import asyncio
import json
import subprocess

import pytest

from acpmux.machines.providers import registry
from acpmux.store import config
from acpmux.wire.errors import AcpmuxError
from tests.real.install_engines import bin_of, is_installed
from tests.real.offline import why_not_offline

pytestmark = pytest.mark.timeout(300)
_UNSAFE = why_not_offline()
OWNER = "0123456789abcdef" * 2

READ_TASK = """
import json, sys, sky
from sky.utils import common_utils
common_utils.check_cluster_name_is_valid(sys.argv[1])
task = sky.Task.from_yaml_str(sys.stdin.read())
print(json.dumps({"run": task.run, **next(iter(task.resources)).to_yaml_config()}))
"""
# SkyPilot downloads each cloud's price list unless it finds one. This one is made up.
CATALOG = """\
InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,Price,Region,GpuInfo,SpotPrice
small,,,1,2,0.1,us-east-1,,
"""
# SkyPilot's record of a VM in a cloud for which there are no credentials.
RECORD_VM = """
import sys, sky
from sky import backends, global_user_state
resources = sky.Resources(infra="lambda/us-east-1", instance_type="small")
handle = backends.CloudVmRayResourceHandle(
    cluster_name=sys.argv[1], cluster_name_on_cloud=sys.argv[1], cluster_yaml=sys.argv[2], launched_nodes=1,
    launched_resources=resources,
)
global_user_state.add_or_update_cluster(sys.argv[1], handle, {resources}, ready=False)
"""


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    if _UNSAFE:
        pytest.skip(f"SkyPilot is not run here, since {_UNSAFE}. Run `make test-skypilot`.")
    if not is_installed("skypilot"):
        pytest.skip("SkyPilot is not installed. Run `make test-skypilot`.")
    home = tmp_path_factory.mktemp("sky")
    (prices := home / ".sky/catalogs/v8/lambda").mkdir(parents=True)
    (prices / "vms.csv").write_text(CATALOG)
    env = {"PATH": f"{bin_of('skypilot')}:/usr/bin:/bin", "HOME": str(home), "SKYPILOT_DISABLE_USAGE_COLLECTION": "1"}
    yield env
    subprocess.run(["sky", "api", "stop"], env=env, check=True)


def plan(options="", name="box"):
    return registry.plan(config.parse(f"[providers.skypilot]\n{options}".encode()), "skypilot", name, OWNER)


def python(env, script, *words, given=""):
    done = subprocess.run(["python", "-c", script, *words], env=env, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run(steps, env):
    said = []
    asyncio.run(registry.run(steps, env, said.append))
    return "\n".join(said)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {"cpus": "2+", "memory": "8+", "disk_size": 64, "labels": {"acpmux-owner": OWNER}}),
        ('infra = "gcp/us-east1"\ncpus = 4\nmemory = "16+"', {"infra": "gcp/us-east1", "cpus": "4", "memory": "16+"}),
        ('infra = "lambda"\ninstance_type = "small"', {"instance_type": "small", "cpus": None}),
        ('gpus = "L4:1"\ndisk_size = 200', {"accelerators": {"L4": 1}, "disk_size": 200}),
    ],
)
def test_skypilot_reads_the_name_and_the_task_as_meant(env, options, expected):
    planned = plan(options, name="_Büro.Box_" + "x" * 54)
    document = planned.create[0].document
    read = json.loads(python(env, READ_TASK, planned.destination, given=document).splitlines()[-1])
    assert {key: read.get(key) for key in expected} == expected
    assert read["run"] == json.loads(document)["run"]


def test_create_gets_as_far_as_needing_a_cloud(env):
    with pytest.raises(AcpmuxError, match=r"(?s)YAML to run.*Running on cluster: acpmux-box-.*sky check"):
        run(plan().create, env)


def test_destroying_what_was_never_made_succeeds(env):
    assert "not found" in run(plan().destroy, env)


def test_destroy_fails_while_skypilot_still_has_the_vm(env, tmp_path):
    planned = plan(name="kept-" + "x" * 59)
    provider = {"type": "external", "module": "sky.provision.lambda", "region": "us-east-1"}
    (tmp_path / "key").touch()
    auth = {"ssh_user": "ubuntu", "ssh_private_key": str(tmp_path / "key")}
    vm = {"cluster_name": planned.destination, "provider": provider, "auth": auth}
    (tmp_path / "vm.yml").write_text(json.dumps(vm))
    python(env, RECORD_VM, planned.destination, tmp_path / "vm.yml")
    with pytest.raises(AcpmuxError, match=r"(?s)sky down .*Credentials not found"):
        run(planned.destroy, env)
    with pytest.raises(AcpmuxError, match="SkyPilot still has the VM"):
        run(planned.destroy[1:], env)
