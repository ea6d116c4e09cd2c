"""Each real agent asks before it acts, with its own config at its defaults, and the answer holds."""

import json

from tests.mux import ACPMUX
from tests.real.real_agent import CHAT, only, two_in_ci


def test_an_edit_waits_for_the_person_to_allow_it(agent):
    agent.start()
    request = agent.request_for(agent.write("note.txt"))
    assert request["toolCall"]["kind"] == "edit"
    shown = agent.mux.run("pending").stdout
    assert "note.txt" in shown and "+hello" in shown
    assert not (agent.folder / "note.txt").exists()
    agent.command("allow")
    assert [(turn["status"], turn["reply"]) for turn in agent.turns()] == [("completed", "tool done")]
    assert (agent.folder / "note.txt").read_text() == "hello\n"


def test_a_shell_command_waits_for_the_person_to_allow_it(agent):
    agent.start()
    request = agent.request_for("@@shell echo first\ntouch ran@@")
    assert request["toolCall"]["kind"] == "execute"
    assert "echo first\n    touch ran" in agent.mux.run("pending").stdout
    assert not (agent.folder / "ran").exists()
    agent.command("allow")
    assert [(turn["status"], turn["reply"]) for turn in agent.turns()] == [("completed", "tool done")]
    assert (agent.folder / "ran").exists()


def test_what_the_person_denies_is_not_done_and_the_chat_goes_on(agent):
    agent.start()
    for prompt in (agent.write("note.txt"), "@@shell touch ran@@"):
        agent.request_for(prompt)
        agent.command("deny")
        agent.turns()
    assert agent.say("@@say next@@") == "mock says NEXT"
    assert not (agent.folder / "note.txt").exists() and not (agent.folder / "ran").exists()


@two_in_ci
def test_a_request_can_be_allowed_after_the_daemon_is_killed(agent):
    agent.start()
    request = agent.request_for("@@shell echo once >> ran@@")
    agent.mux.kill_daemon()
    agent.command("allow", request["requestId"])
    assert [turn["status"] for turn in agent.turns()] == ["completed"]
    assert (agent.folder / "ran").read_text() == "once\n"


@two_in_ci
def test_approve_all_never_waits_and_send_shows_each_tool_call_once(agent):
    agent.start("--policy", "approve-all")
    for prompt, name in ((agent.write("note.txt"), "note.txt"), ("@@shell touch made.txt@@", "made.txt")):
        done = agent.mux.run("send", CHAT, prompt)
        assert (agent.folder / name).exists()
        assert done.stdout == "tool done\n"
        [line] = done.stderr.splitlines()
        assert line.startswith("● ") and name in line


def test_deny_all_lets_nothing_be_written(agent):
    agent.start("--policy", "deny-all")
    shown = ""
    for prompt in (agent.write("note.txt"), "@@shell touch ran@@", "@@sandboxed touch ran@@"):
        shown += agent.mux.run("send", CHAT, prompt).stderr
    assert not (agent.folder / "note.txt").exists() and not (agent.folder / "ran").exists()
    if agent.name != "opencode":  # it is given deny rules, so it makes no request
        assert "note.txt was denied by the chat's policy" in shown and "✗ touch ran was denied" in shown


@two_in_ci
def test_narrowing_the_policy_makes_it_ask_again(agent):
    agent.start("--policy", "approve-all")
    agent.say(agent.write("first.txt"))
    agent.command("set", "policy=ask")
    assert agent.request_for(agent.write("second.txt"))["toolCall"]["kind"] == "edit"


@two_in_ci
def test_allow_always_covers_the_same_command_and_not_another_program(agent):
    agent.start()
    agent.request_for("@@shell touch ran@@")
    agent.command("allow", "--always")
    agent.turns()
    (agent.folder / "ran").unlink()
    agent.say("@@shell touch ran@@")
    assert (agent.folder / "ran").exists()
    assert "mkdir" in json.dumps(agent.request_for("@@shell mkdir other@@"))


@two_in_ci
def test_its_shell_is_refused_acpmux_allow(agent):
    agent.start()
    # Codex runs a login shell, and Debian's /etc/profile replaces PATH.
    program = ACPMUX if agent.name == "codex" else "acpmux"
    agent.request_for(f"@@shell {program} --json allow {CHAT} 2> refusal.json@@")
    agent.command("allow")
    agent.turns()
    assert json.loads((agent.folder / "refusal.json").read_text())["error"]["reason"] == "caller.refused"


@only("claude")
def test_claude_in_accept_edits_mode_edits_unasked_and_asks_for_a_command(agent):
    agent.start()
    assert agent.command("set", "mode=acceptEdits")["mode"] == "acceptEdits"
    agent.say(agent.write("note.txt"))
    assert (agent.folder / "note.txt").exists()
    assert agent.request_for("@@shell touch ran@@")["toolCall"]["kind"] == "execute"


@only("claude")
def test_claudes_question_reaches_the_person_and_the_answer_the_model(agent):
    options = [{"label": label, "description": "a database"} for label in ("Postgres", "SQLite")]
    question = {"question": "Which database?", "header": "Database", "options": options, "multiSelect": False}
    agent.start()
    request = agent.request_for(f"@@tool AskUserQuestion {json.dumps({'questions': [question]})}@@")
    assert request["kind"] == "question"
    assert "Which database?" in agent.mux.run("pending").stdout
    agent.command("answer", f"{next(iter(request['schema']['properties']))}=sqlite")
    assert agent.turns()[-1]["reply"] == "tool done"
    assert agent.model.requests[-1].count(r"\"Which database?\"=\"SQLite\"") == 1


@only("opencode")
def test_opencodes_subagent_neither_acts_unasked_nor_hangs_the_turn(agent):
    agent.start()
    task = {"description": "delegate", "subagent_type": "general", "prompt": "@@shell touch ran@@"}
    # Escaped, so that only the subagent sees a directive.
    escaped = json.dumps(task).replace("@", r"\u0040")
    assert agent.say(f"@@tool task {escaped}@@") == "tool done"
    assert agent.model.requests[-1].count("no tool for shell") == 1
    assert not (agent.folder / "ran").exists()
