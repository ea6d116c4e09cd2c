"""Each chat's own variables, with the real direnv and real shells."""

import json
import os
import shlex
import shutil
import stat
import subprocess
import zipfile
from pathlib import Path

import pytest

from acpmux.testing import agent_command
from tests.mux import ACPMUX, PATIENCE

needs_direnv = pytest.mark.skipif(not shutil.which("direnv"), reason="needs direnv")


def project(mux, name, envrc="", *, allowed=True):
    (folder := mux.root / name).mkdir()
    (folder / ".envrc").write_text(f"export DATABASE_URL=db-of-{name} ONLY_{name.upper()}=1\nPATH_add bin\n{envrc}")
    if allowed:
        subprocess.run(["direnv", "allow", folder], env=mux.env, check=True)
    return folder


def in_shell(mux, folder, *args):
    """Run a command in a shell that has entered the folder, as direnv's hook leaves it."""
    script = f'eval "$(direnv export bash)"; {shlex.join([ACPMUX, *map(str, args)])}'
    done = subprocess.run(
        ["bash", "-c", script], env=mux.env, cwd=folder, input="", capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr


def env_of(mux, chat):
    return mux.report(chat)["env"]


def projects_in(mux, chat):
    env = env_of(mux, chat)
    on_path = [Path(each).parent.name for each in env["PATH"].split(":") if Path(each).parent.parent == mux.root]
    return env.get("DATABASE_URL"), [name for name in env if name.startswith("ONLY_")], on_path[1:]


def of(name):
    return f"db-of-{name}", [f"ONLY_{name.upper()}"], [name]


NONE = (None, [], [])


@needs_direnv
@pytest.mark.faults
def test_each_chat_has_its_own_projects_variables_also_after_sleep_and_a_restart(mux):
    a, b = project(mux, "a"), project(mux, "b")
    in_shell(mux, a, "new", "-n", "a")  # which starts the daemon
    in_shell(mux, b, "new", "-n", "b")
    in_shell(mux, a, "new", "-n", "sent-to-b", "--cwd", b)
    mux.new_without_shell("editor-in-b", b)
    mux.new_without_shell("elsewhere", mux.folder)
    expected = {"a": of("a"), "b": of("b"), "sent-to-b": of("b"), "editor-in-b": of("b"), "elsewhere": NONE}
    assert {chat: projects_in(mux, chat) for chat in expected} == expected
    for chat in expected:
        mux.client.stop(chat)
    in_shell(mux, b, "daemon", "restart")
    assert {chat: projects_in(mux, chat) for chat in expected} == expected
    mux.client.set("a", {"cwd": str(b)})
    assert projects_in(mux, "a") == of("b")


@needs_direnv
def test_a_chat_sent_out_of_its_shells_project_still_has_the_daemons_path(mux):
    mux.run("daemon", "start", env={"PATH": "/tools:/usr/bin:/bin"})
    in_shell(mux, project(mux, "a"), "new", "-n", "a", "--cwd", mux.folder)
    env = env_of(mux, "a")
    assert env["PATH"] == f"{mux.paths.bin}:/tools:/usr/bin:/bin" and "DATABASE_URL" not in env


@needs_direnv
def test_an_envrc_that_is_not_allowed_is_not_run_and_the_chat_says_how_to_allow_it(mux):
    folder = project(mux, "a", "touch ran", allowed=False)
    mux.run("daemon", "start")
    mux.new_without_shell("a", folder)
    assert projects_in(mux, "a") == NONE and not (folder / "ran").exists()
    assert "Run `direnv allow` there, then `acpmux stop a`" in json.dumps(mux.events("a"))
    subprocess.run(["direnv", "allow"], env=mux.env, cwd=folder, check=True)
    mux.run("stop", "a")
    assert projects_in(mux, "a") == of("a")


@needs_direnv
def test_a_worktree_has_its_checkouts_variables_and_a_folder_that_only_claims_to_be_one_has_not(mux):
    folder = project(mux, "a")
    git = "git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm first"
    subprocess.run(git, shell=True, cwd=folder, env=mux.env, check=True)
    in_shell(mux, folder, "new", "-n", "a", "--worktree")
    worktree = Path(mux.client.info("a")["cwd"])
    mux.new_without_shell("editor", worktree)
    shutil.copy(worktree / ".git", mux.folder)
    mux.new_without_shell("claims", mux.folder)
    assert [projects_in(mux, chat) for chat in ("a", "editor", "claims")] == [of("a"), of("a"), NONE]


def test_children_and_forks_get_the_chats_variables_and_none_that_an_agent_chooses(mux):
    mux.run("daemon", "start")
    mux.run("new", "-n", "a", env={"OWN": "caf\udce9", "VIRTUAL_ENV": "/venv", "PATH": "/venv/bin:/usr/bin:/bin"})
    mux.say("a", "@@run env CHOSEN=1 acpmux new -n child@@")
    mux.run("fork", "a", "-n", "fork", env={"CHOSEN": "1"})
    for chat in ("a", "child", "fork"):
        env = env_of(mux, chat)
        assert (env["OWN"], env["VIRTUAL_ENV"], env.get("CHOSEN")) == ("caf\udce9", "/venv", None)
    assert "caller.refused" in mux.say("a", "@@run acpmux --json env child@@")


def test_the_variables_are_in_one_private_file_which_rm_deletes(mux):
    secret = "a-value-of-one-shell"
    mux.run("daemon", "start")
    mux.run("new", "-n", "a", env={"SOME_TOKEN": secret})
    mux.say("a", "hello")
    mux.client.back_up_store()

    def holders():
        return [file for file in mux.root.rglob("*") if file.is_file() and secret.encode() in file.read_bytes()]

    [file] = holders()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file, file.parent)] == [0o600, 0o700]
    assert env_of(mux, "a")["SOME_TOKEN"] == secret  # which puts it in the history
    mux.run("export", "a", bundle := mux.root / "a.acpmux")
    with zipfile.ZipFile(bundle) as archive:
        exported = b"".join(map(archive.read, archive.namelist()))
    assert b"SOME_TOKEN" in exported and secret.encode() not in exported
    mux.run("rm", "a")
    mux.error("new", "--worktree", env={"SOME_TOKEN": secret})
    assert list(file.parent.iterdir()) == []


@needs_direnv
@pytest.mark.faults
def test_a_login_key_given_to_the_daemon_later_reaches_old_chats_but_not_a_projects_own_account(mux):
    def keys():
        for chat in ("plain", "own", "work"):
            mux.client.stop(chat)
        return [env_of(mux, chat).get("ANTHROPIC_API_KEY") for chat in ("plain", "own", "work")]

    mux.run("new", "-n", "plain", env={"ANTHROPIC_API_KEY": "old"})
    mux.run("new", "-n", "own", env={"ANTHROPIC_API_KEY": "chosen"})
    in_shell(mux, project(mux, "work", "export ANTHROPIC_API_KEY=work"), "new", "-n", "work")
    assert keys() == ["old", "chosen", "work"]
    mux.run("daemon", "restart", env={"ANTHROPIC_API_KEY": "new", "OTHER": "1"})
    assert keys() == ["new", "new", "work"]
    assert "OTHER" not in env_of(mux, "plain")


def test_env_gives_a_chat_this_shells_variables_and_spares_its_memory_and_its_turn(mux):
    mux.run("new", "-n", "a", env={"STAGE": "1", "GONE": "1"})
    mux.say("a", "hello")
    said = mux.run("env", "a", env={"STAGE": "2", "HOME": str(mux.folder)}).stdout
    assert said.startswith("a has this shell's variables.") and said.endswith("where its memory is: HOME.\n")
    env = env_of(mux, "a")
    assert (env["STAGE"], env.get("GONE"), env["HOME"]) == ("2", None, mux.env["HOME"])
    assert mux.client.info("a")["memory"] == "native"

    mux.client.submit("a", "@@say one@@ @@gate gate@@ @@say two@@")
    mux.until("a", "agent_message_chunk", '"one')
    assert "`acpmux stop a`" in mux.run("env", "a", env={"STAGE": "3"}).stdout
    mux.open_gate()
    mux.settle("a")
    assert mux.client.history("a")[-1]["status"] == "completed"
    mux.run("stop", "a")
    assert env_of(mux, "a")["STAGE"] == "3"


def test_a_chat_whose_ssh_agent_is_gone_gets_the_daemons(mux):
    (old := mux.root / "old").touch()
    mux.run("daemon", "start", env={"SSH_AUTH_SOCK": "/the/daemons"})
    mux.run("new", "-n", "a", env={"SSH_AUTH_SOCK": str(old)})
    assert env_of(mux, "a")["SSH_AUTH_SOCK"] == str(old)
    old.unlink()
    mux.client.stop("a")
    assert env_of(mux, "a")["SSH_AUTH_SOCK"] == "/the/daemons"


def test_the_python_client_gives_its_processs_variables(mux):
    mux.run("daemon", "start")
    os.environ["STAGE"] = "1"
    assert env_of(mux, mux.new())["STAGE"] == "1"
    os.environ["STAGE"] = "2"
    assert mux.client.give_variables("a")["pending"] is False
    assert env_of(mux, "a")["STAGE"] == "2"


@pytest.mark.parametrize(
    ("shell", "file", "line"),
    [
        ("tcsh", ".login", "setenv PATH ${HOME}/tools:${PATH}"),
        ("zsh", ".zshrc", "PATH=$HOME/tools:$PATH"),
        ("fish", ".config/fish/config.fish", "set -x PATH $HOME/tools $PATH"),
        ("bash", ".bash_profile", "PATH=$HOME/tools:$PATH; exec sh"),
    ],
)
def test_an_agent_is_found_on_the_path_of_any_login_shell(mux, shell, file, line):
    if not (program := shutil.which(shell)):
        pytest.skip(f"needs {shell}")
    (tools := mux.root / "home/tools").mkdir()
    (tools / "mine").write_text(f"#!/bin/sh\nexec {shlex.join(agent_command())}\n")
    (tools / "mine").chmod(0o755)
    (profile := mux.root / "home" / file).parent.mkdir(parents=True, exist_ok=True)
    profile.write_text(f"echo Welcome\n{line}\n")
    mux.configure(tables='[agents.mine]\ncommand = ["mine"]')
    done = mux.run("run", "-q", "-m", "mine", "hello", env={"SHELL": program, "SSH_CONNECTION": "1"})
    assert done.stdout == "You said: hello\n"
