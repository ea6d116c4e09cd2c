"""What a chat finds, and may not bring, when it comes back."""

import json
import re
import shlex
from contextlib import closing
from pathlib import Path

from acpmux.agents import memory
from acpmux.testing import agent_config
from tests.machines.far import Far
from tests.moves.working_copy import make_dirty


def notes(mux, chat, reason):
    return [each["data"]["message"] for each in mux.events(chat, "note") if each["data"]["reason"] == reason]


def test_a_policy_and_mode_that_were_widened_elsewhere_do_not_come_home(mux, far, project, tmp_path_factory):
    mux.say(mux.new(policy="approve-reads"), "one")
    with closing(Far(tmp_path_factory.mktemp("third"), mux, "third")) as third:
        third.add()
        mux.run("move", "a", "--machine", "far")
        mux.run("set", "far/a", "policy=approve-all", "mode=auto")
        mux.run("move", "a", "--machine", "third")
        assert [mux.client.info("a")[key] for key in ("policy", "mode")] == ["approve-all", "auto"]
        mux.client.submit("a", "@@gate gate@@")
        mux.client.submit("a", "@@shell touch unasked@@")
        (project / "gate").touch()
        receipt = mux.json("bring-back", "a", "--interrupt")
    mux.until_status("a", "waiting")
    assert not (project / "unasked").exists()
    assert [mux.client.info("a")[key] for key in ("policy", "mode")] == ["approve-reads", "ask"]
    [note] = notes(mux, "a", "policy.narrowed")
    assert note in receipt["warnings"] and "approve-reads" in note and "auto" in note
    mux.run(*shlex.split(re.search("`acpmux (.*?)`", note)[1]))
    assert mux.client.info("a")["policy"] == "approve-all"


def test_what_was_narrowed_there_or_chosen_here_holds(mux, far, project):
    mux.new(policy="approve-edits")
    mux.run("move", "a")
    mux.run("set", "a", "policy=deny-all")
    assert mux.json("bring-back", "a")["warnings"] == [] and mux.client.info("a")["policy"] == "deny-all"
    mux.run("set", "a", "policy=approve-all", "mode=auto")
    for verb in ("move", "bring-back"):
        mux.run(verb, "a")
        assert [mux.client.info("a")[key] for key in ("policy", "mode")] == ["approve-all", "auto"]


def test_a_chat_that_was_born_elsewhere_gets_no_more_than_the_default(mux, far, project):
    mux.configure('default_policy = "approve-reads"')
    mux.run("new", "-d", "-n", "a", "--machine", "far", "--policy", "approve-all")
    planned = mux.json("bring-back", "a", "--dry-run")["warnings"]
    assert mux.json("bring-back", "a")["warnings"] == planned == notes(mux, "a", "policy.narrowed") != []
    assert mux.client.info("a")["policy"] == "approve-reads"


def test_the_machine_that_a_chat_began_on_is_its_home_whoever_runs_the_move(mux, far):
    make_dirty(far.folder)
    far.new()
    mux.client.agents("far")  # after which far's report has arrived
    for _ in range(2):
        mux.run("bring-back", "far/a")
        mux.run("set", "a", "policy=approve-all")
        assert any("The policy of a is ask" in each for each in mux.json("move", "a")["warnings"])
        assert far.client.info("a")["policy"] == "ask"


def sessions(mux):
    return sorted((mux.root / "home").glob(".acpmux-scripted/*/*.jsonl"))


def go_on_in_its_terminal(mux, text):
    with sessions(mux)[0].open("a") as file:
        file.write(json.dumps([{"type": "text", "text": text}]) + "\n")


def test_turns_from_the_agents_own_terminal_are_kept_as_a_session_unless_the_move_stops(mux, far, project):
    mux.say(mux.new(), "plum")
    there = Path(mux.json("move", "a")["cwd"])
    mux.say("a", "pear")
    [remote] = sessions(far)
    remote.write_text(remote.read_text().replace("plum", "PLUM"))  # an agent may rewrite its old turns
    assert mux.json("bring-back", "a")["warnings"] == [] and len(sessions(mux)) == 1

    assert mux.json("move", "a")["cwd"] == str(there)
    go_on_in_its_terminal(mux, "quince")
    before = {file: file.read_bytes() for file in sessions(mux)}
    mux.configure("", "--crash-on-load")
    assert "crash while loading" in mux.error("bring-back", "a", code=None)["message"]
    assert {file: file.read_bytes() for file in sessions(mux)} == before and mux.json("adopt")["sessions"] == []

    mux.configure()
    [warning] = mux.json("bring-back", "a")["warnings"]
    [listed] = mux.json("adopt")["sessions"]
    assert listed["agentSessionId"] in warning and notes(mux, "a", "memory.kept") == [warning]
    mux.run(*shlex.split(re.search("`acpmux (.*?)`", warning)[1]), "-n", "b")
    assert ["quince" in mux.say(each, "@@recall@@") for each in "ab"] == [False, True]
    assert mux.json("adopt")["sessions"] == []


def test_memory_that_cannot_stand_beside_its_original_is_kept_as_a_file(mux, far, project):
    for machine in (mux, far):
        machine.configure(tables=agent_config("mixed").replace('.jsonl"]', '.jsonl", "~/shared"]'))
    mux.say(mux.new(agent="mixed"), "plum")
    mux.run("move", "a")
    go_on_in_its_terminal(mux, "quince")
    [warning] = mux.json("bring-back", "a")["warnings"]
    assert b"quince" in b"".join(memory.pieces(Path(warning.rpartition(" ")[2].rstrip("."))))
