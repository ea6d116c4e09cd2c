import asyncio
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acpmux.machines.providers import registry
from acpmux.machines.providers.registry import ProviderCommand, ProviderPlan
from acpmux.store import config
from acpmux.wire.errors import AcpmuxError
from tests import reference

OWNER = "0123456789abcdef" * 2
ENV = {"PATH": os.defpath}
CUSTOM = """
[providers.Mine]
create = ["mkdir", "-p", "FOLDER/{name}; $(x) {{.Go}}"]
connect = ["env", "VM={unique_name}"]
destroy = ["rm", "-rf", "FOLDER/{name}; $(x) {{.Go}}"]
"""


def plan(settings="", provider=None, name="box", owner=OWNER):
    return registry.plan(config.parse(settings.encode()), provider, name, owner)


def run(steps, env=ENV):
    said = []
    asyncio.run(registry.run(steps, env, said.append))
    return said


def failure(steps):
    with pytest.raises(AcpmuxError) as caught:
        run(steps)
    return caught.value


def python(code, **options):
    return ProviderCommand([sys.executable, "-uc", code], **options)


def test_a_custom_provider_runs_its_words_as_typed(tmp_path):
    planned = plan('default_provider = "MINE "' + CUSTOM.replace("FOLDER", str(tmp_path)), name="Box.1")
    assert asyncio.run(registry.pin(planned, ENV)) == planned
    run(planned.create)
    assert os.listdir(tmp_path) == ["Box.1; $(x) {{.Go}}"]
    assert planned.destination is None and re.fullmatch(r"VM=acpmux-box-1-\w{10}", planned.connect[1])
    run(planned.destroy)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("provider", ["kubernetes", "SkyPilot", "mine"])
def test_a_plan_survives_being_stored_and_has_one_way_in(provider):
    planned = plan(CUSTOM, provider)
    assert msgspec.json.decode(msgspec.json.encode(planned), type=ProviderPlan) == planned
    assert planned.provider == provider.lower() and (planned.destination is None) != (planned.connect is None)


@given(st.from_regex(r"\w[\w.-]{0,63}", fullmatch=True))
def test_every_name_becomes_a_short_dns_label(name):
    assert re.fullmatch(r"[a-z][a-z0-9-]{0,40}[a-z0-9]", plan("", "skypilot", name).destination)


def test_names_that_look_alike_and_other_daemons_get_other_resources():
    machines = [("a.b", OWNER), ("a_b", OWNER), ("A.b", OWNER), ("a.b", "f" * 32), ("日", OWNER), ("本", OWNER)]
    assert len({plan("", "skypilot", name, owner).destination for name, owner in machines}) == len(machines)


@pytest.mark.parametrize(
    ("provider", "name", "said"),
    [
        (None, "box", "Pass --provider, or set default_provider in config.toml: kubernetes, skypilot, mine"),
        ("kubernets", "box", "Did you mean kubernetes?"),
        ("mine", "-rf", "A machine's name is"),
    ],
)
def test_a_wrong_choice_says_how_to_choose(provider, name, said):
    with pytest.raises(AcpmuxError, match=re.escape(said)):
        plan(CUSTOM, provider, name)


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ('default_provider = "skypilt"', "default_provider: 'skypilt' is not a provider. Did you mean skypilot?"),
        ("default_provider = 1", "default_provider: Expected"),
        ('[providers.kubernets]\nimage = "x"', "providers.kubernets is not built in, .* Did you mean kubernetes?"),
        ('[providers.kubernetes]\nnamespce = "x"', "providers.kubernetes.namespce is not a key. Did you mean namesp"),
        ('[providers.kubernetes]\nstorage = "20GB"', "providers.kubernetes.storage: '20GB' is not a size"),
        ('[providers.kubernetes]\nmemory = "512m"', "providers.kubernetes.memory: '512m' is not a size"),
        ("[providers.kubernetes]\nstorage = 20", "providers.kubernetes.storage: '20' is not a size"),
        ('[providers.kubernetes]\ncreate = ["x"]', "providers.kubernetes is built in"),
        ("[providers.skypilot]\ndisk_size = 0", "providers.skypilot.disk_size"),
        ('[providers.a]\ncreate = ["x"]\nconnect = ["x"]', "providers.a.destroy is missing"),
        ('[providers.a]\ncreate = "x y"\nconnect = ["x"]\ndestroy = ["x"]', "providers.a.create: .* list of words"),
        ('[providers.a]\ncreate = ["x"]\ndefault_provider = "a"', "Move it above"),
        ("[providers]\na = 1", "providers.a must be a table"),
        ("link_timeout_seconds = 0", "link_timeout_seconds"),
    ],
)
def test_a_wrong_setting_names_its_key(wrong, named):
    with pytest.raises(ValueError, match=named):
        config.parse(wrong.encode())


def test_the_manuals_examples_are_valid_and_it_names_every_option():
    page = (reference.DOCS / "providers.md").read_text()
    examples = re.findall(r"^```toml\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    parsed = config.parse("".join(examples).encode())
    assert {registry.plan(parsed, name, "box", OWNER).provider for name in parsed.providers} > {"kubernetes"}
    keys = [key for options in config.BUILT_IN_PROVIDERS.values() for key in options.__struct_fields__]
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_output_arrives_as_plain_bounded_lines():
    written = b"\x1b[32mgreen\x1b[0m\r\n10%\r20%\n\n\xff\x07\n"
    code = f"import os; os.write(1, {written!r}); print('x' * 500_000); os.write(2, b'no newline')"
    assert run([python(code)]) == ["green", "10%", "20%", "\ufffd", "x" * 4096, "no newline"]


def test_a_step_has_no_terminal_no_input_and_only_the_given_environment(monkeypatch):
    monkeypatch.setenv("LEAK", "1")
    code = "import os, sys; print(os.getsid(0) == os.getpid(), repr(sys.stdin.read()), *map(os.getenv, ['A', 'LEAK']))"
    assert run([python(code)], {"A": "b"}) == ["True '' b None"]


def test_a_document_is_a_file_only_while_its_step_runs():
    path, text = run([python("import sys; print(sys.argv[1], open(sys.argv[1]).read(), sep='\\n')", document="a: b")])
    assert text == "a: b" and not os.path.exists(path)


def test_a_failure_names_the_command_and_the_end_of_its_output_and_stops_the_rest(tmp_path):
    failing = ProviderCommand(["sh", "-c", "seq 100; exit 3"], hint="Look there.")
    error = failure([failing, ProviderCommand(["touch", str(tmp_path / "next")])])
    assert error.message.startswith("`sh -c 'seq 100; exit 3'` exited with status 3:\n  89\n")
    assert error.message.endswith("  100\nLook there.") and os.listdir(tmp_path) == []


def test_a_forbidden_line_fails_a_step_that_exits_with_zero():
    error = failure([ProviderCommand(["seq", "100"], forbidden="^7$", refusal="It is still there.")])
    assert (error.reason, error.message) == ("provider.failed", "It is still there.\n  7")


@pytest.mark.parametrize(
    ("provider", "said"),
    [
        ("kubernetes", "kubectl .*kubernetes.io"),
        ("skypilot", "sky .*skypilot.co"),
        ("mine", r"mkdir .*providers\.mine"),
    ],
)
def test_a_missing_program_is_named_with_how_to_get_it(tmp_path, provider, said):
    with pytest.raises(AcpmuxError, match=said) as caught:
        run(plan(CUSTOM, provider).create, {"PATH": str(tmp_path)})
    assert caught.value.reason == "provider.program_missing"


def test_a_program_that_cannot_be_run_says_why(tmp_path):
    (tmp_path / "script").touch()
    assert failure([ProviderCommand([str(tmp_path / "script")])]).message.endswith(
        "script cannot be run: Permission denied."
    )


def test_cancelling_ends_the_command_and_its_helpers(tmp_path):
    os.mkfifo(alive := tmp_path / "alive")
    reader = os.open(alive, os.O_RDONLY | os.O_NONBLOCK)
    step = ProviderCommand(["sh", "-c", 'exec 3>"$0"; trap "" TERM; sleep 600 & echo started; wait', str(alive)])

    async def cancel_once_started():
        task = asyncio.create_task(registry.run([step], ENV, lambda _: task.cancel()))
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_once_started())
    os.set_blocking(reader, True)
    with open(reader, "rb") as pipe:
        assert pipe.read() == b""  # returns when the last of them has ended


def test_a_server_that_a_step_leaves_behind_is_not_waited_for_and_can_go_on_writing(tmp_path):
    for name in ("go", "done"):
        os.mkfifo(tmp_path / name)
    leave = 'cd "$0"; (read _ <go; seq 100000 && echo survived >done) & echo made'
    use = 'cd "$0"; echo >go; cat done'
    assert run([ProviderCommand(["sh", "-c", script, str(tmp_path)]) for script in (leave, use)]) == [
        "made",
        "survived",
    ]


class BareVm:
    """A home in which SkyPilot's setup script finds an old Python and an old Node, and stand-ins for uv and curl."""

    def __init__(self, home):
        self.home, self.bin, self.site = home, home / ".local/bin", home / "site"
        self.bin.mkdir(parents=True)
        self.site.mkdir()
        self.program(self.bin / "python3", "exit 1")
        self.program(self.bin / "node", "exit 1")
        self.program(self.bin / "git", "exit 0")
        self.program(self.bin / "uname", "echo aarch64")
        self.program(self.bin / "uv", f'[ "$2" = install ] || echo {sys.executable}')
        fetch = 'file="$HOME/site/${2##*/}"; case $1 in *O) cp "$file" . ;; *) cat "$file" ;; esac'
        self.program(self.bin / "curl", fetch)
        self.archive = self.site / "node-v22.1.0-linux-arm64.tar.gz"
        with tarfile.open(self.archive, "w:gz") as tar:
            tar.add(self.program(home / "node", '[ "$1" = -e ] || echo v22'), "node-v22.1.0-linux-arm64/bin/node")
        digest = hashlib.sha256(self.archive.read_bytes()).hexdigest()
        (self.site / "SHASUMS256.txt").write_text(f"0  node-v22.1.0-linux-x64.tar.gz\n{digest}  {self.archive.name}\n")

    def program(self, path, script):
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def set_up(self):
        script = json.loads(plan("", "skypilot").create[0].document)["run"]
        return run([ProviderCommand(["bash", "-c", script])], ENV | {"HOME": str(self.home)})


@pytest.fixture
def vm(tmp_path):
    if not shutil.which("sha256sum", path="/usr/local/bin:/usr/bin:/bin"):
        pytest.skip("The script is for Linux, and needs sha256sum.")
    return BareVm(tmp_path)


def test_a_new_vm_gets_python_and_node_and_can_be_set_up_again(vm):
    vm.set_up()
    vm.archive.unlink()
    assert vm.set_up() == []
    assert os.readlink(vm.bin / "python3.12") == sys.executable
    assert subprocess.check_output([vm.bin / "node"]) == b"v22\n"


def test_a_damaged_node_is_not_unpacked_and_fails_no_create(vm):
    vm.archive.write_bytes(vm.archive.read_bytes() + b"\0")
    assert vm.set_up()[-1] == "Node 22 could not be installed."
    assert subprocess.run([vm.bin / "node"]).returncode == 1
