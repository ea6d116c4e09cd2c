"""The commands on a real terminal."""

import json
import os

import pexpect
import pytest

from tests.mux import ACPMUX, PATIENCE


@pytest.fixture
def terminal(mux):
    children = []

    def start(*args, program=ACPMUX):
        options = {"env": mux.env | {"TERM": "xterm"}, "cwd": mux.folder, "encoding": "utf-8", "timeout": PATIENCE}
        children.append(pexpect.spawn(program, list(args), **options))
        children[-1].delaybeforesend = None
        return children[-1]

    yield start
    for child in children:
        child.close(force=True)


def finished(child):
    child.expect(pexpect.EOF)
    return child.wait()


def test_send_shows_tool_calls_and_takes_the_answer_in_place(mux, terminal):
    child = terminal("send", mux.new(), "@@edit one x@@ @@shell echo \x1b[2J > two@@ @@say done@@")
    child.expect_exact("● Write one")
    child.expect_exact("+x")
    child.expect_exact("Allow?")
    child.sendline("maybe")
    child.expect_exact("Allow?")
    child.sendline("Y")
    child.expect_exact("Allow?")
    assert "$ echo ␛[2J > two" in child.before and "\x1b[2J" not in child.before
    child.sendline("n")
    child.expect_exact("done")
    assert finished(child) == 0
    assert [file.name for file in mux.folder.iterdir()] == ["one"]


def test_a_yes_typed_before_the_request_allows_nothing(mux, terminal):
    child = terminal("send", mux.new(), "@@gate gate@@ @@edit f x@@")
    child.sendline("y")
    child.expect_exact("y")
    mux.open_gate()
    child.expect_exact("Allow?")
    child.sendline("n")
    assert (finished(child), (mux.folder / "f").exists()) == (0, False)


def test_an_answer_from_elsewhere_ends_the_question_on_the_terminal(mux, terminal):
    child = terminal("send", mux.new(), "@@edit f x@@ @@gate gate@@")
    child.expect_exact("Allow?")
    mux.client.allow("a")
    child.expect_exact("answered elsewhere")
    mux.open_gate()
    assert finished(child) == 0


def test_answer_asks_again_only_for_what_was_wrong(mux, terminal):
    mux.client.submit(mux.new(), "@@question Which?@@")
    mux.until_status("a", "waiting")
    child = terminal("answer", "a")
    for field, typed in [("colour", "blue"), ("count", "7"), ("colour", ""), ("colour", "red")]:
        assert child.expect_exact([f"  {field}: ", "  count: " if field == "colour" else "  colour: "]) == 0
        child.sendline(typed)
        child.expect_exact("\r\n")
    assert finished(child) == 0
    assert mux.until("a", "request_closed")["data"]["result"]["content"] == {"colour": "red", "count": 7}


def test_new_attaches_and_leaving_cancels_nothing(mux, terminal):
    child = terminal("new", "--plain", "-n", "a", "hello")
    child.expect_exact("You said: hello")
    child.sendline("@@say on@@ @@sleep@@")
    mux.until("a", "agent_message_chunk", '"on"')
    child.sendline("/cancel")
    child.expect_exact("the turn ended: cancelled")
    child.sendline("@@edit f x@@")
    child.expect_exact("Allow?")
    child.sendeof()
    assert (finished(child), mux.client.info("a")["status"]) == (0, "waiting")


def attached(mux, terminal):
    child = terminal("attach", "--plain", mux.new())
    child.expect_exact("Ctrl-D leaves")
    return child


def test_a_paste_is_one_prompt_and_runs_only_at_enter_and_keys_edit_it(mux, terminal):
    child = attached(mux, terminal)
    child.send("\x1b[200~one\rtwo\x1b[201~")
    child.expect_exact("two")
    child.send("\x1b[D\x1b[D\x1b[D+\r")
    child.expect_exact("You said: one")
    child.send("\x1b[A")
    child.expect("two(?s:.*)> (?s:.*)one")
    child.send("!\r")
    mux.until("a", "turn_ended", since=mux.until("a", "turn_ended")["seq"])
    assert mux.prompts_received() == ["one\n+two", "one\n+two!"]


def test_a_long_line_arrives_whole(mux, terminal):
    child = attached(mux, terminal)
    for _ in range(6):  # reading between, since neither side of a terminal holds much
        child.send("x" * 999 + "y")
        child.expect_exact("y")
    child.send("\r")
    child.expect_exact("You said")
    assert mux.prompts_received() == [("x" * 999 + "y") * 6]


def test_a_request_keeps_the_half_typed_prompt_and_is_not_answered_by_it(mux, terminal):
    child = attached(mux, terminal)
    mux.client.submit("a", "@@say unfinished line@@ @@gate gate@@ @@edit f x@@")
    child.expect("unfinished.*line")
    child.send("y")
    child.expect_exact("y")
    mux.open_gate()
    child.expect_exact("answer>")
    child.send("\r")
    child.expect_exact("Allow?")
    child.send("n\r")
    child.expect_exact("was denied")
    child.send("es please\r")
    child.expect_exact("You said: yes please")
    assert not (mux.folder / "f").exists()


def test_a_second_yes_does_not_answer_the_next_request(mux, terminal):
    child = attached(mux, terminal)
    mux.client.submit("a", "@@tools read delete@@")
    child.expect_exact("Allow?")
    child.send("y\ry\r")
    child.expect_exact("? Use delete")
    child.expect_exact("Allow?")
    child.send("n\r")
    child.expect_exact("Use delete was denied")
    assert mux.client.history("a")[0]["reply"] == "read "


def test_a_prompt_from_a_file_is_answered_in_place_and_an_option_by_its_number(mux, terminal):
    options = [{"optionId": name, "name": f"Use {name}", "kind": "allow_once"} for name in ("staging", "production")]
    (mux.folder / "task").write_text(f"@@ask {json.dumps({'toolCall': {'title': 'Deploy'}, 'options': options})}@@")
    child = terminal("-c", f"{ACPMUX} send {mux.new()} - < task", program="/bin/sh")
    child.expect_exact("2. Use production [allow once]")
    child.expect_exact("Allow? n = no, or a number")
    child.sendline("y")
    child.expect_exact("Allow?")
    child.sendline("2")
    child.expect_exact("chose production")
    assert finished(child) == 0


def test_always_shows_its_pattern_to_be_replaced_and_a_no_can_give_a_reason(mux, terminal):
    child = terminal("send", mux.new(), "@@shell touch one@@@@shell touch two@@")
    child.expect_exact("Allow?")
    child.sendline("a")
    child.expect_exact("Always allow `touch *`")
    child.sendline("touch one")
    child.expect_exact("Allow?")
    child.sendline("n: one is enough")
    child.expect_exact("The person says: one is enough")
    assert finished(child) == 0
    assert [rule["pattern"] for rule in mux.client.rules()] == ["touch one"]


def test_a_clipped_request_is_shown_whole_before_a_yes_counts_and_can_be_denied_for_good(mux, terminal):
    kinds = ("allow_once", "allow_always", "reject_once", "reject_always")
    call = {"title": "Long", "rawInput": {"command": "true\n" * 70 + "rm last"}}
    asked = {"toolCall": call, "options": [{"optionId": kind, "name": "N", "kind": kind} for kind in kinds]}
    child = terminal("send", mux.new(), f"@@ask {json.dumps(asked)}@@")
    child.expect_exact("11 more lines")
    child.expect_exact("4. N [deny always]")
    child.expect_exact("Allow? y = yes, a = always, n = no, or a number")
    child.sendline("y")
    child.expect_exact("rm last")
    child.expect_exact("Allow?")
    child.sendline("4")
    child.expect_exact("chose reject_always")
    assert finished(child) == 0


@pytest.mark.parametrize("command", ["new", "run"])
def test_a_slow_start_is_named_and_ctrl_c_says_that_the_prompt_was_not_sent(mux, terminal, command):
    mux.configure("", "--silent")
    mux.client.daemon()  # until there is one, the default agent has no name
    child = terminal(command, "-n", "a", "hello")
    child.expect_exact("starting scripted")
    child.sendintr()
    child.expect_exact("The prompt was not sent")
    child.expect_exact("acpmux send a TEXT")
    assert finished(child) == 130


def test_a_draft_is_defused_on_a_terminal_and_exact_in_a_pipe(mux, terminal):
    mux.client.set_draft(mux.new(), text := "a\u200fb \x1b[2J")
    terminal("draft", "a").expect_exact("a<U+200F>b ␛[2J")
    mux.run("send", "a", "-", input=mux.run("draft", "a").stdout)
    assert mux.prompts_received() == [text]


def test_agents_fits_80_columns_and_keeps_each_command_on_one_line(mux, terminal):
    lines = terminal("agents").read().splitlines()
    commands = [
        part for each in mux.client.agents() if each["problem"] for part in each["problem"]["message"].split("`")[1::2]
    ]
    assert commands and all(any(f"`{command}`" in line for line in lines) for command in commands)
    assert [line for line in lines if len(line) > 80 and "`" not in line and os.sep not in line] == []


def test_closing_the_terminal_ends_neither_the_turn_nor_the_daemon_that_it_started(mux, terminal):
    child = terminal("run", "-n", "a", "@@say one@@ @@gate gate@@ @@say two@@")
    child.expect_exact("one")
    daemon = mux.daemon()
    child.close()
    mux.open_gate()
    mux.settle()
    assert (mux.client.history("a")[0]["reply"], mux.daemon()) == ("onetwo", daemon)


def test_login_runs_the_agents_own_command_on_the_terminal(mux, terminal):
    mux.configure("", "--needs-login")
    assert mux.error("login", "scripted", "--method", "terminal")["reason"] == "terminal_required"
    assert finished(terminal("login", "scripted", "--method", "terminal")) == 0
    mux.run("new")
