"""Where a remote-origin Claude Code chat may start. The scripted agent stands in under Claude's catalog entry."""

import json
import shutil
import subprocess
from pathlib import Path, PurePath

import pytest

from acpmux.chats.folder.remote_folder import refusal
from acpmux.testing import agent_config
from tests.mux import Wire

SCRUB = "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"


@pytest.mark.parametrize(
    ("folder", "in_work_tree", "passes"),
    [
        ("/home/me/app/src", True, True),
        ("/tmp/try", False, True),
        ("/tmp/acpmux-remote-x/clone", True, True),
        ("/home/me", False, False),
        ("/home/me/.cache/x", False, False),
        ("/", False, False),
        ("/tmp", False, False),
        ("/tmpfiles/x", False, False),
        ("/tmp/acpmux-remote-x", False, False),
        ("/tmp/acpmux-remote-x/below", False, False),
    ],
)
def test_the_rule(folder, in_work_tree, passes):
    assert (refusal(PurePath(folder), PurePath("/tmp"), in_work_tree=in_work_tree) is None) == passes


@pytest.fixture
def claude(far):
    if not (shutil.which("bwrap") and shutil.which("socat")):
        pytest.skip("a remote-origin Claude Code chat needs bubblewrap and socat")
    far.configure(tables=agent_config("claude"))


def new(mux, *options):
    return mux.run("--json", "new", "--machine", "far", "-m", "claude", *options, code=None)


def test_the_refusal_is_invalid_params_and_names_the_folder_the_cause_and_both_remedies(mux, far, claude):
    (link := far.temp / "link").symlink_to(far.folder)
    with Wire(mux.paths.socket) as wire:
        wire.call("_acpmux/hello")
        error = wire.call("_acpmux/new", machine="far", agent="claude", cwd=str(link))["error"]
    assert (error["code"], error["data"]["reason"]) == (-32602, "remote.cwd_not_checkout")
    assert all(words in error["message"] for words in (str(far.folder), "package.json", "git checkout", str(far.temp)))
    assert far.client.chats() == []


def test_a_checkout_of_any_kind_passes_and_its_key_is_scrubbed(mux, far, claude):
    subprocess.run(["git", "init", "-q", "--separate-git-dir", far.root / "git", far.folder], check=True)
    (below := far.folder / "src").mkdir()
    assert new(mux, "-n", "a", "--cwd", below).returncode == 0
    (far.folder / ".git").unlink()
    mux.client.stop("far/a")
    assert mux.report("far/a")["env"][SCRUB] == "1"


def test_the_rule_spares_local_chats_and_other_agents(mux, far, claude):
    for chat in (far.new("own", agent="claude"), far.start("other")):
        assert SCRUB not in mux.report(chat)["env"]


def test_with_no_folder_it_gets_a_scratch_one_and_is_told(mux, far, claude):
    done = mux.run("new", "--machine", "far", "-m", "claude", "-n", "a")
    folder = Path(mux.client.info("far/a")["cwd"])
    assert (folder.parent, folder.name.startswith("acpmux-remote-")) == (far.temp, True)
    assert "temporary" in done.stderr and str(folder) in done.stderr
    assert "remote.cwd_not_checkout" in new(mux, "--cwd", folder).stderr


def test_children_are_remote_origin_too(mux, far, claude):
    (scratch := far.temp / "x").mkdir()
    assert "remote.cwd_not_checkout" in mux.say(far.start(), "@@run acpmux --json new -m claude@@")
    child = json.loads(mux.say("far/a", f"@@run acpmux --json new -m claude --cwd {scratch}@@"))
    assert child["remoteOrigin"] and mux.report(child["sessionId"])["env"][SCRUB] == "1"


def test_without_its_tools_it_says_how_to_get_them_or_turn_it_off(mux, far):
    far.configure(tables=agent_config("claude") + 'env = { PATH = "/nowhere" }')
    message = json.loads(new(mux).stderr)["error"]["message"]
    assert "apt install bubblewrap socat" in message and f'{SCRUB} = "0"' in message
    assert list(far.temp.iterdir()) == []
    far.configure(tables=agent_config("claude") + f'env = {{ PATH = "/nowhere", {SCRUB} = "0" }}')
    assert mux.report(far.start(agent="claude"))["env"][SCRUB] == "0"
