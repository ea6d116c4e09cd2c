"""Which copy on the far machine a chat lands in, and what the agent is told of a merge."""

import re
import shlex
from pathlib import Path

from tests.moves.working_copy import git, state


def commit(folder, name):
    Path(folder, name).write_text(f"{name}\n")
    git(folder, "add", name)
    git(folder, "commit", "-qm", name, name)


def subjects(folder):
    return set(git(folder, "log", "--no-merges", "--format=%s").split())


def test_the_commit_of_a_removed_chat_stays_on_the_far_machine_and_is_named(mux, far, project):
    old = mux.json("move", mux.new("a"))["cwd"]
    commit(old, "abandoned")
    mux.run("rm", "a")
    left_there = state(old)

    receipt = mux.json("move", mux.new("b"))
    [named] = [each for each in receipt["warnings"] if old + " " in each]
    assert "commits on main" in named
    assert (receipt["cwd"], state(receipt["cwd"])) == (f"{old}-2", state(project))
    mux.run("bring-back", "b")
    assert (subjects(project), state(old)) == ({"first"}, left_there)

    [advice] = re.findall("`acpmux (.*?)`", named)
    assert subjects(mux.json(*shlex.split(advice))["path"]) == {"first", "abandoned"}
    mux.run("sync", "pull")
    assert subjects(project) == {"first"}


def test_a_new_chat_on_the_far_machine_is_not_blocked_by_the_copy_there(mux, far, project):
    old = mux.json("sync", "push")["path"]
    Path(old, "notes").write_text("there\n")
    (project / "notes").write_text("here\n")
    started = mux.run("new", "--machine", "far", "-n", "a", "-d")
    assert f"The copy in {old} is left as it is" in started.stderr
    assert state(mux.client.info("a")["cwd"]) == state(project)
    assert Path(old, "notes").read_text() == "there\n"


def test_chats_that_share_a_folder_share_its_copy_and_the_agent_hears_of_the_merge(mux, far, project):
    copy = mux.json("move", mux.new("a"))["cwd"]
    commit(copy, "agent")
    commit(project, "person")
    mux.say(mux.new("b"), "hello")
    receipt = mux.json("move", "b")
    assert (receipt["cwd"], subjects(copy)) == (copy, {"first", "agent", "person"})
    [merged] = receipt["merged"]
    assert merged in mux.report("b")["prompt"][0]["text"]
    mux.run("bring-back", "--all")
    assert state(project) == state(copy)
