"""One chat, from the first run on."""

import asyncio
import json

from textual import events

from tests.tui.person import in_loop, person
from tests.views.test_following import update


@in_loop
async def test_a_first_run_leads_to_a_chat_whose_requests_are_answered_by_key(mux, monkeypatch):
    monkeypatch.chdir(mux.folder)
    async with person(mux, size=(80, 24)) as me:
        await me.sees("scripted is ready", "Ctrl-N")
        await me.presses("ctrl+n")
        await me.picks("Folder")
        await me.sees("which folder")
        await me.says("/missing")
        await me.picks("Start")
        await me.sees("No such folder")
        me.rushes(*"folder", "enter", *["backspace"] * 8, "enter", *"name", "enter", *"fix", "enter", "enter")
        me.rushes(*"@@edit one.txt new@@@@shell touch two@@@@question Which?@@", "enter")  # before its agent is up
        await me.sees("1 needs you", "Permission", "+new")
        await me.answers(1)
        await me.sees("$ touch two")
        await me.answers(3)
        await me.sees("Question")
        await me.answers(1)
        await me.picks("green")
        await me.sees("Enter accepts")
        me.rushes("ctrl+u", "0", "enter")
        await me.sees("outside the form's minimum")
        await me.until_keys_work()
        me.rushes("backspace", "7", "escape")
        await me.sees_no("Enter accepts")
        await me.answers(1)
        await me.picks("green")
        await me.sees("Enter accepts", "│ 7 ")
        await me.presses("enter")
        await me.sees("Denied: touch two", '"count": 7', '"green"', "○ idle")
        await me.runs("Show changes")
        await me.sees("Changes in")
        await me.presses("escape", "?")
        await me.sees("Go to the next chat that needs you")
    assert [file.name for file in mux.folder.iterdir()] == ["one.txt"]


@in_loop
async def test_typing_never_answers_a_request_and_keys_that_come_at_once_go_where_they_were_meant(mux):
    mux.new("b")
    async with person(mux, mux.new()) as me:
        await me.pastes("step ")
        mux.client.submit("a", "@@shell true@@")
        await me.sees("Permission")
        await me.presses("1")
        await me.sees("^G to answer")
        await me.sees("step 1")
        await me.presses("alt+up")
        await me.sees("Prompt b")
        rung = []
        me.app.bell = lambda: rung.append(True)
        mux.client.cancel("a")
        await me.sees_no("1 needs you")
        mux.client.submit("a", "@@shell " + "true\n" * 30 + "rm last@@")
        await me.until(lambda: rung)
        await me.presses("ctrl+g")
        await me.sees("1-9 answer", "step 1", "more lines · Enter shows all")
        assert "rm last" not in me.screen.partition("Permission")[2]
        await me.presses("enter")
        await me.sees("Esc closes", "rm last")
        x, y = me.place("rm last")
        await me.drags((x, y + 1), (x + 9, y + 1))  # below the text
        await me.drags((x, y - 1), (x + 1, y))
        await me.until(lambda: me.app.clipboard == "true\nrm")
        await me.presses("q")
        me.rushes("ctrl+p", *"cancel", "enter")
        await me.sees("○ idle")
        me.rushes("alt+up", *"for b", "enter", *"later", "alt+down", "ctrl+p", *"model", "enter", "down", "enter")
        await me.sees("scripted/large")
        mux.settle("b")
    assert [[turn["prompt"][:7] for turn in mux.client.history(each)] for each in "ab"] == [["@@shell"] * 2, ["for b"]]
    assert mux.client.info("b")["draft"] == "later"
    assert mux.client.info("a")["draft"] == "step 1"


@in_loop
async def test_a_clipped_request_can_be_allowed_only_once_all_of_it_is_loaded(mux):
    call = {"title": "Long", "rawInput": {"command": "x" * 101_000 + "\nrm last"}}
    asked = {"toolCall": call, "options": [{"optionId": "yes", "name": "Yes", "kind": "allow_once"}]}
    async with person(mux, mux.new()) as me:
        may_load, call_daemon, called = asyncio.Event(), me.app.daemon.call, []

        async def slow_to_load(method, *args, **kwargs):
            called.append(method)
            if method == "_acpmux/row":
                await may_load.wait()
            return await call_daemon(method, *args, **kwargs)

        me.app.daemon.call = slow_to_load
        mux.client.submit("a", f"@@ask {json.dumps(asked)}@@")
        await me.sees("Loading the rest of it")
        await me.answers(1)
        await me.until_keys_work()
        assert "_acpmux/allow" not in called
        may_load.set()
        await me.sees_no("Loading the rest of it")
        assert me.app.pane.card.request.parts[0]["text"].endswith("rm last")
        await me.answers(1)
        await me.sees("chose yes")


@in_loop
async def test_the_composer_has_the_draft_history_commands_and_the_queue(mux):
    mux.say(mux.new(), update("available_commands_update", availableCommands=[{"name": "review", "description": "R"}]))
    async with person(mux, "a") as me:
        mux.client.set_draft("a", "from the phone")
        await me.sees("from the phone")
        await me.presses("ctrl+j")
        await me.pastes("two\r\nthree")
        await me.until(lambda: mux.client.info("a")["draft"] == "from the phone\ntwo\nthree")
        await me.presses("enter")
        await me.sees("You said: from the phone")
        me.rushes(*"/rw", "backspace", "e")
        await me.sees("/review  R")
        await me.presses("tab", "enter")
        await me.sees("You said: /review")
        await me.presses("up")
        assert me.app.pane.composer.text == "/review "
        await me.presses("down")
        for prompt in ("@@sleep@@", "first", "second"):
            await me.says(prompt)
        await me.sees("2 queued", "2. second")
        await me.clicks("[Edit]")
        await me.picks("first")
        await me.picks("Take it back")
        await me.sees("1 queued", "│ first")
        link = {"type": "resource_link", "uri": "file:///notes", "name": "notes"}
        attached = await me.app.daemon.ask("send", sessionId="a", prompt=[link])
        await me.sees("2 queued")
        await me.clicks("[Edit]")
        await me.picks("notes")
        await me.picks("Take it back")
        await me.sees("has an attachment", "2 queued")
        x, y = me.place("has an attachment")
        with me.app.batch_update():  # so the toast is pressed after it has gone, and before the next layout
            await me.app.screen.query("Toast").remove()
            await me.app.on_event(events.MouseDown(None, x, y, 0, 0, 1, False, False, False))
        await me.app.daemon.ask("queue_remove", sessionId="a", promptId=attached["promptId"])
        await me.presses("escape")
        await me.sees("Cancelled.", "You said: second")
        await me.runs("Change the policy")
        await me.picks("approve-all")
        await me.sees("policy: approve-all")
        assert mux.prompts_received()[1:] == ["from the phone\ntwo\nthree", "/review ", "@@sleep@@", "second"]
        me.rushes("ctrl+p", *"fork", "enter", *"forked", "enter")
        await me.sees("You said: second", "You said: forked")
    assert mux.client.history("a")[-1]["prompt"] == "second"


@in_loop
async def test_a_crowded_small_screen_keeps_the_answers_and_the_cursor_in_view(mux):
    mux.new()
    for prompt in ("@@edit f " + "line\n" * 40 + "@@", "one", "two", "three"):
        mux.client.submit("a", prompt)
    async with person(mux, "a", size=(80, 24)) as me:
        await me.sees("3 queued", "Permission")
        await me.pastes("word " * 200)
        me.rushes(*"word " * 40, *"last")
        await me.sees(" 3  Deny", "more lines", "last", "policy: ask")
        await me.presses("enter")
        await me.pastes("line\n" * 30 + "a mistake")
        await me.sees("4 queued", "a mistake")
        await me.presses("ctrl+z")
        await me.sees("Queue a prompt")


@in_loop
async def test_the_transcript_pages_back_keeps_its_place_and_outlasts_a_restart(mux):
    mux.new()
    for number in range(60):
        mux.client.submit("a", f"turn {number}.")
    mux.client.submit("a", "@@think secret\nreason@@@@say before @@@@gate gate@@@@say after@@")
    mux.until("a", "agent_message_chunk", "before")
    async with person(mux, "a") as me:
        await me.clicks("Thought: secret")
        await me.sees("reason")
        assert me.app.pane.transcript.port.window.before
        await me.until(lambda: me.rushes("pageup") or "> turn 0." in me.screen)
        kept = me.screen.split("\n")[1:-4]
        mux.kill_daemon()
        mux.open_gate()
        await me.sees("○ idle")
        assert [line[38:] for line in me.screen.split("\n")[1:-4]] == [line[38:] for line in kept]

        (x, y), end = me.place("said: turn 1."), me.place("turn 2.")
        await me.drags((x, y), (end[0] + 3, end[1]))
        await me.until(lambda: me.app.clipboard == "said: turn 1.\n\n> turn")

        await me.presses("shift+tab", "end")
        await me.sees("before after")
        assert me.screen.count("before after") == 1
        await me.presses("c")
        await me.until(lambda: me.app.clipboard == "before after")
        await me.presses("ctrl+f")
        await me.sees("Enter accepts")
        await me.says("said turn 17")
        await me.picks("turn 17")
        await me.sees("You said: turn 17.", "more below")


@in_loop
async def test_an_agents_text_stays_text_and_a_huge_row_can_be_read_whole(mux):
    brackets = "[/tmp/x] [a=b, [b"
    hostile = ["\x1b[", "2J \x1b]52;c;eA==\x07 \u202e &#x202e; <b>x</b> [j](javascript:x) ![i](http://h/i.png) \ud83d"]
    chunks = "".join(f"@@chunk {json.dumps(each)}@@" for each in [f"{brackets} ", *hostile, "\ude00"])
    call = json.dumps({"toolCall": {"title": f"asks {brackets}", "rawInput": {"command": f"runs {brackets}\x1b[2J"}}})
    mux.client.submit(mux.new(), f"{update('session_info_update', title=f'title {brackets}')}{chunks}@@ask {call}@@")
    mux.client.set_draft("a", "draft \x1b[2J")
    chat_id = mux.client.info("a")["sessionId"]
    async with person(mux, "a", size=(200, 50)) as me:
        await me.sees(*(f"{each} {brackets}" for each in ("title", "asks", "runs")), "draft ␛[2J")
        await me.sees(f"{brackets} ␛[2J ␛]52;c;eA==␇ <U+202E> &#x202e; <b>x</b> [j](javascript:x) [image: i]", "😀")
        assert not {"\x1b", "\x07", "\u202e"} & set(me.screen)
        assert not any(segment.style and segment.style.link for strip in me.strips for segment in strip)
        await me.runs("Rename")
        await me.sees("New name")
        await me.says(brackets)
        await me.sees(f"a{brackets}")
        await me.sees_no("New name")

        # As a dialed machine's row could.
        aimed = {"method": "_acpmux/remove", "params": {"sessionId": "nobody"}}
        me.app.pane.card.request.answers[2] |= aimed
        await me.answers(3)
        await me.sees(f"Denied: asks {brackets}")

        await me.presses("ctrl+u")
        await me.says(f"@@soft_error fails {brackets}@@")
        await me.clicks("[Resume]")
        await me.sees("○ idle", f"an error: fails {brackets}")
        mux.say(chat_id, "@@big 150000@@")
        await me.clicks("view it whole")
        await me.until(lambda: len(me.app.screen_stack) == 2 and me.app.screen.query("Pager"))
        await me.until(lambda: me.app.screen.query_one("Pager").virtual_size.height > 150_000 // 200)


@in_loop
async def test_it_shows_the_agents_own_turn_and_why_it_stays_awake(mux):
    mux.say(mux.new(), "@@resting@@ @@end@@ @@working@@ @@timer 600@@ @@gate gate@@ @@resting@@")
    async with person(mux, "a") as me:
        await me.sees("The agent went on by itself.", "running")
        mux.open_gate()
        await me.sees("It stays awake for a timer for")
        await me.runs("Stop the agent")
        await me.sees("These ended with the agent: a timer for")
