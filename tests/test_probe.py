import asyncio
import sys

import psutil
import pytest
from msgspec.structs import replace

from acpmux.agents import catalog, launch, memory, probe
from acpmux.store import config
from acpmux.testing import agent_command, agent_config
from acpmux.wire.errors import AcpmuxError
from tests.mux import is_alive


@pytest.fixture
def scripted(tmp_path):
    def resolve(*flags, **changes):
        spec = replace(catalog.find(config.parse(agent_config("s", *flags).encode()), "s"), **changes)
        return spec, asyncio.run(launch.resolve(spec, {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}, "/"))

    return resolve


def failure(work):
    with pytest.raises(AcpmuxError) as raised:
        asyncio.run(work)
    return raised.value


def test_a_check_passes_over_a_banner_and_ends_all_that_the_agent_started(scripted, tmp_path):
    starter = (
        "import os, subprocess, sys; "
        "jobs = [subprocess.Popen(['sleep', '600'], start_new_session=own).pid for own in (False, True)]; "
        "print(os.getpid(), *jobs, file=open(os.path.expanduser('~/pids'), 'w'), flush=True); "
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    asyncio.run(probe.check(*scripted(command=[sys.executable, "-c", starter, *agent_command("--banner")])))
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    assert len(pids) == 3
    assert not [each for each in psutil.process_iter() if each.pid in pids and is_alive(each)]


@pytest.mark.parametrize(
    ("flag", "seconds", "reason", "words"),
    [
        ("--crash", 60, "agent.crashed", "scripted crash at start"),
        ("--needs-login", 60, "agent.login_required", "acpmux login s"),
        ("--silent", 0.1, "agent.silent", "start_timeout_seconds"),
    ],
)
def test_a_check_names_what_is_wrong(scripted, flag, seconds, reason, words):
    error = failure(probe.check(*scripted(flag), seconds=seconds))
    assert error.reason == reason and words in error.message


@pytest.mark.parametrize("flags", [(), ("--no-resume",)])
def test_the_scripted_agents_memory_loads_in_a_new_folder_once_it_is_unpacked(scripted, tmp_path, flags):
    agent, cwd = scripted(*flags), str(tmp_path)
    (old := tmp_path / ".acpmux-scripted/-old-folder").mkdir(parents=True)
    (old / "s1.jsonl").write_text('[{"type": "text", "text": "hello"}]\n')
    error = failure(probe.load(*agent, "s1", cwd))
    assert error.reason == "memory.unloadable" and "No session s1 in this home and folder" in error.message
    asyncio.run(memory.pack(*agent, "s1", "/old/folder", tmp_path / "archive"))
    asyncio.run(memory.unpack(*agent, "s1", cwd, tmp_path / "archive", tmp_path / "backup"))
    assert asyncio.run(probe.load(*agent, "s1", cwd)) is True


def test_an_agent_that_loads_no_session_is_no_error(scripted, tmp_path):
    assert asyncio.run(probe.load(*scripted("--no-memory"), "s1", str(tmp_path))) is False


def test_a_crash_while_loading_is_the_memorys_fault(scripted, tmp_path):
    error = failure(probe.load(*scripted("--crash-on-load"), "s1", str(tmp_path)))
    assert error.reason == "memory.unloadable" and "scripted crash while loading" in error.message


def test_settings_left_behind_are_those_that_exist_in_the_agents_own_folder(tmp_path):
    for name in (".claude/CLAUDE.md", ".claude/.credentials.json", ".claude/skills/.system/x", "work/agents/a.md"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("text")
    given = config.parse(b'[agents.work]\ncommand = ["claude-agent-acp"]\nenv = { CLAUDE_CONFIG_DIR = "~/work" }')
    found = [
        probe.settings_left_behind(catalog.find(given, name), {"HOME": str(tmp_path)})
        for name in ("claude", "work", "goose")
    ]
    assert found == [["~/.claude/CLAUDE.md"], ["~/work/agents"], []]
