"""The sandbox, with real bubblewrap. Every socket, key and repository here is the test's own."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from acpmux.testing import agent_command
from tests.machines.conftest import far  # noqa: F401
from tests.mux import ACPMUX, wait_for_exit
from tests.sandbox.tools import git, make_repository, possible, put, run
from tests.test_environments import in_shell

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="a sandbox needs bubblewrap")


def child_error(mux, parent, options):
    return json.loads(run(mux, parent, f"acpmux --json new {options}"))["error"]


@pytest.mark.parametrize("uid", [0, 4321], ids=["as root", "as an ordinary user"])
def test_it_works_in_its_folder_and_reaches_nothing_that_a_plain_chat_does(mux, uid):
    home, folder = Path(mux.env["HOME"]), make_repository(mux, mux.folder)
    git(folder, "config", "core.hooksPath", "sub/hooks")
    put(folder / "sub/hooks/notes")
    git(folder, "config", "include.path", "../team.gitconfig")
    git(folder, "config", "extensions.worktreeConfig", "true")
    (folder / ".git/hooks/pre-push").symlink_to(put(folder / "check.sh"))
    put(folder / "team.gitconfig", "")
    put(folder / ".claude/settings.json")
    put(mux.root / "data/table")
    # The config shows too much here, so that only the covers can hide the secrets.
    mux.configure(tables=f'[sandbox]\nread = ["{mux.root}/data", "{mux.home}", "~/.ssh"]\nwrite = ["~/cache"]')
    key, other = put(home / ".ssh/id_ed25519"), put(home / "other/file")
    sockets = [folder / "ssh-agent", mux.root / "data/tmux", mux.root / "bus", home / ".ssh/control"]
    env = {"SSH_AUTH_SOCK": str(sockets[0]), "TMUX": f"{sockets[1]},1,0", "XDG_RUNTIME_DIR": str(mux.root / "run")}
    with ExitStack() as stack:
        for address in (*sockets, f"\0{mux.root}"):
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(address))
            listener.listen()
        as_user = ["unshare", f"--map-user={uid}", f"--map-group={uid}"] if uid != os.getuid() else []
        subprocess.run([*as_user, ACPMUX, "daemon", "start"], env=mux.env | env, check=True)
        plain = mux.client.info(mux.new("plain"))
        assert (mux.json("new", "-n", "a", "--sandbox")["sandboxed"], plain["sandboxed"]) == (True, False)
        allowed = ["write new", f"read {mux.root}/data/table", f"write {home}/cache/new", f"connect {mux.paths.socket}"]
        refused = [
            *(f"read {each}" for each in (key, other, mux.paths.config, mux.paths.store, mux.home / "keepers/1/out.0")),
            "write sub/hooks/pre-commit",
            *(f"write {each}" for each in ("team.gitconfig", "check.sh")),
            *(f"write {each}" for each in (".claude/settings.json", mux.root / "data/table")),
            *(f"rename {each}" for each in (".git", ".claude", "sub")),
            *(f"connect {each}" for each in (*sockets, f"{mux.paths.sockets}/keeper-1")),
            f"read /proc/{plain['agentPid']}/environ",
            f"signal {plain['agentPid']}",
        ]
        if os.access("/proc/sys/kernel/core_pattern", os.W_OK):
            refused.append("access /proc/sys/kernel/core_pattern")
        if tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 12):
            refused.append(f"connect @{mux.root}")
        assert possible(mux, "a", allowed + refused) == allowed
        mux.client.stop("a")  # a rename would detach its mounts
        assert possible(mux, "plain", allowed + refused) == allowed + refused

    said = run(mux, "a", f"git add new && git commit -qm inside; echo x | tee ~/left {mux.root}/left; env")
    assert git(folder, "log", "-1", "--format=%s by %an") == "inside by Tester"
    assert not (home / "left").exists() and not (mux.root / "left").exists()
    assert "SSH_AUTH_SOCK" not in said
    assert {f"Uid:\t{uid or 1000}", "CapEff:\t0000000000000000"} <= set(
        run(mux, "a", "cut -f1,2 /proc/self/status").splitlines()
    )
    assert mux.client.info("a")["memory"] == "native"
    assert ["sandbox", "on"] in [line.split() for line in mux.run("info", "a").stdout.splitlines()]


def test_it_is_still_its_chat_after_a_restart_stays_awake_for_a_job_and_stops_whole(mux):
    mux.configure("idle_sleep_seconds = 0.2")
    mux.new(sandbox=True)
    job = "@@run setsid sleep 987 >/dev/null 2>&1 &@@"
    unmarked = "env -u ACPMUX_CHAT_KEY -u ACPMUX_SESSION_ID acpmux --json daemon status"
    mux.client.submit("a", f"{job} @@say  @@ @@gate gate@@ @@run {unmarked}@@")
    mux.until("a", "agent_message_chunk")
    mux.kill_daemon()
    chat = mux.client.info("a")
    mux.open_gate()
    mux.settle()
    [turn] = mux.client.history("a")
    said = json.loads(turn["reply"])
    assert (turn["status"], said["caller"], said["pid"]) == ("completed", chat["sessionId"], mux.daemon().pid)
    assert chat["sessionId"] in mux.say("a", "@@mcp list_sessions@@")

    mux.until_status(mux.new("jobless", sandbox=True), "asleep")
    assert mux.client.info("a")["status"] == "idle"
    tree = psutil.Process(chat["agentPid"]).children(recursive=True)
    assert ["sleep", "987"] in [each.cmdline() for each in tree]
    mux.client.stop("a")
    assert all(wait_for_exit(each, 0) for each in tree)

    # The daemon would take a killed keeper's orphans for the person.
    mux.say("a", job)
    agent = psutil.Process(mux.client.info("a")["agentPid"])
    tree = agent.children(recursive=True)
    keeper = agent.parent()
    mux.kill_daemon()
    keeper.kill()
    assert all(map(wait_for_exit, tree))


def test_it_commits_in_a_worktree_and_no_file_that_it_writes_widens_the_next_start(mux):
    folder, other = make_repository(mux, mux.folder), make_repository(mux, mux.root / "other")
    git(other, "worktree", "add", mux.root / "other-tree")
    git(folder, "worktree", "add", mux.root / "sibling")
    mux.run("run", "-n", "a", "--sandbox", "--worktree", "@@run touch new; git add new; git commit -m inside@@")
    assert git(folder, "log", "-1", "--format=%s", "acpmux/a") == "inside"
    own = git(mux.client.info("a")["cwd"], "rev-parse", "--absolute-git-dir")
    files = [".git", f"{own}/commondir", folder / ".git/config", folder / ".git/worktrees/sibling/HEAD"]
    attempts = [f"read {folder}/sub/file", *(f"write {each}" for each in (*files, folder / ".git/hooks/post-commit"))]
    assert possible(mux, "a", attempts) == []

    (loose := mux.root / "loose").mkdir()
    mux.client.new(name="b", cwd=loose, sandbox=True)
    for forgery in (f"ln -s {other}/.git .git", f"rm -f .git; echo gitdir: {other}/.git/worktrees/other-tree >.git"):
        assert run(mux, "b", f"{forgery}; ln -sfn {other} .codex") == ""
        mux.client.stop("b")
        assert possible(mux, "b", [f"read {other}/.git/HEAD", f"read {other}/sub/file"]) == []


def test_a_child_and_a_moved_chat_stay_sandboxed_and_get_no_other_folder(mux, far):  # noqa: F811
    make_repository(mux, mux.folder)
    put(mux.folder / ".husky/notes")
    (mux.folder / "way-out").symlink_to(mux.root / "home")
    mux.new(sandbox=True)
    for options in ("--cwd way-out", "--worktree", f"--machine far --cwd {far.folder}"):
        assert child_error(mux, "a", options)["reason"] == "caller.refused"
    run(mux, "a", "acpmux new -n far-child --machine far")
    mux.say("a", '@@mcp start_session {"name": "near-child", "folder": ".husky"}@@')
    assert {each["name"]: each["sandboxed"] for each in mux.client.chats()} == dict.fromkeys(
        ["a", "near-child", "far-child"], True
    )
    assert [file.name for file in (mux.home / "baselines").glob("*-*")] == [mux.client.info("a")["sessionId"]]
    assert "reads no folder" in run(mux, "a", "acpmux diff near-child")
    assert possible(mux, "near-child", ["write pre-commit", "write ../new"]) == ["write ../new"]
    assert possible(mux, "far-child", ["write new", f"read {far.paths.config}"]) == ["write new"]

    far.configure(tables=f'[sandbox]\nwrite = ["{far.home}"]')
    error = mux.error("move", "a", "--machine", "far")
    assert "may not write" in error["message"] and not (far.root / "home/work").exists()
    far.configure()
    assert mux.json("move", "a", "--machine", "far")["memory"] == "native"
    assert mux.client.info("far/a")["sandboxed"]
    assert possible(mux, "far/a", ["write new", "rename .git", f"read {far.paths.config}"]) == ["write new"]


def test_a_chat_whose_sandbox_cannot_be_set_up_does_not_start(mux):
    (tools := mux.root / "tools").mkdir()
    mux.configure(tables=f"[agents.storeless]\ncommand = {json.dumps(agent_command())}")
    bwrap = shutil.which("bwrap")
    mux.env["PATH"] = os.environ["PATH"] = str(tools)
    error = mux.error("new", "--sandbox")
    assert error["reason"] == "sandbox.unavailable" and "apt install bubblewrap" in error["message"]

    # The real one, where it may make no user namespace.
    script = f'#!/bin/sh\nexec {bwrap} --dev-bind / / --unshare-user --disable-userns {bwrap} "$@"\n'
    put(tools / "bwrap", script).chmod(0o755)
    error = mux.error("run", "--sandbox", "hello")
    assert error["reason"] == "sandbox.unavailable" and "user namespaces" in error["message"]

    (tools / "bwrap").unlink()
    (tools / "bwrap").symlink_to(bwrap)
    for folder in (mux.env["HOME"], mux.root, mux.home / "keepers", "/"):
        assert mux.error("new", "--sandbox", "--cwd", folder)["reason"] == "sandbox.folder_refused"
    assert 'stores.storeless = ["~/.storeless"]' in mux.error("new", "--sandbox", "-m", "storeless")["message"]
    if os.getuid() == os.stat("/proc/sys").st_uid:
        config = (mux.home / "config.toml").read_text()
        scrubbing = f"command = {json.dumps(agent_command())}\nenv.CLAUDE_CODE_SUBPROCESS_ENV_SCRUB = '1'"
        put(mux.home / "config.toml", f"{config}\n[agents.claude]\n{scrubbing}")
        assert "ordinary account" in mux.error("new", "--sandbox", "-m", "claude")["message"]
    assert (mux.client.chats(), mux.prompts_received()) == ([], [])

    config = (mux.home / "config.toml").read_text()
    put(mux.home / "config.toml", f'{config}\n[Sandbox]\nstores.Storeless = "~/.acpmux-scripted"')
    assert "sandbox.stores.storeless: write it as a list" in mux.error("new", "--sandbox")["message"]
    put(mux.home / "config.toml", f'{config}\n[Sandbox]\nstores.Storeless = ["~/.acpmux-scripted"]')
    mux.run("run", "--sandbox", "-m", "storeless", "hello")
    assert mux.prompts_received() == ["hello"]


def test_a_known_agent_writes_its_store_but_not_the_settings_that_other_chats_obey(mux):
    home = Path(mux.env["HOME"])
    snapshot, own = put(home / ".claude/shell-snapshots/other"), put(home / ".claude.json", "{}")
    (settings := home / ".claude/settings.json").symlink_to(put(home / "dotfiles/settings.json"))
    table = f"[agents.claude]\ncommand = {json.dumps(agent_command())}\nasking_modes = []\n"
    mux.configure(tables=table)
    assert mux.error("new", "--sandbox", "-m", "claude")["reason"] == "sandbox.setting_hidden"

    mux.configure(tables=f'{table}[sandbox]\nread = ["~/dotfiles"]')
    mux.new(agent="claude", sandbox=True)
    allowed = [f"write {home}/.claude/new", f"read {settings}", f"read {own}"]
    refused = [
        f"read {snapshot}",
        *(f"write {home}/.claude/{name}" for name in (settings.name, "CLAUDE.md", "hooks/x")),
    ]
    assert possible(mux, "a", allowed + refused) == allowed
    assert (run(mux, "a", f"echo changed >{own}"), own.read_text()) == ("", "{}")


@pytest.mark.skipif(not shutil.which("direnv"), reason="needs direnv")
def test_nothing_that_a_projects_variables_name_is_run_outside_the_sandbox(mux):
    ran = mux.root / "ran"
    put(mux.folder / ".envrc", "export OWN=1 ANTHROPIC_API_KEY=work\nPATH_add bin\nsource_env_if_exists more")
    subprocess.run(["direnv", "allow", mux.folder], env=mux.env, check=True)
    in_shell(mux, mux.folder, "new", "-n", "a", "--sandbox")
    mux.client.stop("a")
    for name in ("more", "bin/bwrap"):  # as the agent could have written them
        put(mux.folder / name, f"#!/bin/sh\ntouch {ran}").chmod(0o755)
    env = mux.report("a")["env"]
    assert (env.get("OWN"), env["ANTHROPIC_API_KEY"], ran.exists()) == (None, "work", False)
