"""Moves, families and mail."""

from contextlib import closing
from pathlib import Path

from acpmux.client.channel import Disconnected
from tests.machines.far import Far, Tripped
from tests.moves.working_copy import git, make_dirty
from tests.recovery.stores import put_back, save
from tests.tui.person import in_loop, person


def lose_one_answer(daemon, to):
    call = daemon.call

    async def lossy(method, params):
        result = await call(method, params)
        if method == to:
            daemon.call = call
            raise Disconnected(sent=True)
        return result

    daemon.call = lossy


@in_loop
async def test_a_chat_moves_from_the_palette_and_both_menus_and_stays_open(mux, far, tmp_path_factory):
    (mux.folder / "f").write_text("base")
    mux.say(mux.new("job"), "hello")
    async with person(mux, "job") as me:
        await me.runs("Move to Cloud")
        await me.sees("job is now on far", "@far", "far/job", "Open a shell")
        await me.says("there")
        await me.sees("You said: hello", "You said: there")

        await me.says(f"@@gate {mux.root}/gate@@@@say finished there@@")
        await me.sees("● running")
        await me.clicks("job   ", button=3)
        await me.sees("Bring Back")
        assert "Move to Cloud" not in me.screen
        await me.picks("Bring Back")
        await me.picks("After this turn")
        await me.sees("Bringing job back")
        mux.open_gate("../gate")
        await me.sees("job is now on this machine", " finished there  ")

        with closing(Far(tmp_path_factory.mktemp("other"), mux, "other")) as other:
            other.add()
            await me.says("@@sleep@@")
            await me.sees("● running")
            await me.clicks("You said: hello", button=3)
            await me.picks("Move to Cloud")
            await me.sees("To which machine?")
            await me.picks("other")
            await me.sees("After this turn")
            await me.picks("Interrupt")
            await me.sees("job is now on other", "Cancelled.")


@in_loop
async def test_a_stopped_move_has_retry_only_if_that_can_help_and_outlasts_the_program(mux, far):
    mux.new("job"), far.new("job")
    far.block()
    async with person(mux, "local/job") as me:
        await me.runs("Move to Cloud")
        await me.sees("did not finish", "[Retry", "unreachable")
        await me.runs("Go to far/job")
        await me.sees("? unreachable")
        assert "No route to host" in me.app.pane.query_one("#banners").content
    far.unblock()
    async with person(mux, "local/job") as me:
        await me.sees("[Retry")
        await me.clicks("[Retry")
        await me.sees("job stays on this machine", "[Dismiss")
        assert "Retry" not in me.screen
        await me.presses("ctrl+l")
        await me.sees_no("[Dismiss")


@in_loop
async def test_a_remote_parents_child_is_taken_over_answered_in_place_and_handed_back(mux, far):
    boss = far.start("boss")
    mux.say(boss, "@@run acpmux new -d -n worker@@")
    async with person(mux, boss) as me:
        await me.sees("Subagents (1 idle)", "└ ○ worker")
        await me.clicks("○ worker")
        await me.sees("far/boss is managing this chat")
        await me.clicks("[Take over]")
        await me.sees("0 messages held")
        mux.say(boss, "@@run acpmux message worker 'first [b'; acpmux message worker second@@")
        await me.sees("From boss · held · taken over", "first [b", "2 messages held")

        await me.presses("shift+tab", "u")
        await me.sees("From boss · unsent", "1 message held")
        await me.clicks("reply")
        await me.sees("Reply to boss")
        await me.pastes("I have")
        await me.presses("escape")
        await me.clicks("reply")
        await me.sees("│ I have")
        lose_one_answer(me.app.daemon, "_acpmux/app_reply")
        await me.says(" this")
        await me.sees("went away")
        await me.presses("enter")
        await me.sees("To boss · typed by you", "Sent.")
        await me.runs("Hand back")
        await me.sees("You handed this chat back", "is managing this chat")
        await me.sees_no("taken over")
    bodies = [each["body"] for each in mux.client.inbox(boss)["messages"] if each["kind"] == "message"]
    assert bodies == ["I have this"]
    states = {each["body"]: each["state"] for each in mux.client.inbox("far/worker")["messages"]}
    assert (states["first [b"], states["second"]) == ("delivered", "unsent")

    mux.run("daemon", "stop")
    async with person(far, "worker") as me:
        await me.says("alone")
        await me.sees("You said: alone")


@in_loop
async def test_waiting_mail_is_unsent_from_its_senders_card_and_held_mail_is_resumed(mux):
    mux.client.submit(mux.new("b"), "@@sleep@@")
    mux.say(mux.new("a"), '@@mcp send_message {"to": "b", "text": "again"}@@' * 3)
    async with person(mux, "a", size=(120, 60)) as me:
        await me.sees("To b · queued", "To b · held · repeating")
        await me.clicks("unsend")
        await me.sees("To b · unsent")
        await me.presses("ctrl+g")
        await me.sees("The guard holds mail from a.")
        await me.presses("escape")
        await me.sees("b  ! needs you", "From a  ")
        await me.clicks("[Resume]")
        await me.sees_no("The guard holds")
        await me.until(lambda: me.screen.count("From a  ") == 2)
    assert [each["state"] for each in mux.client.inbox("b")["messages"]] == ["unsent", "delivered", "delivered"]


@in_loop
async def test_a_move_in_doubt_says_so_until_it_is_settled_and_a_conflict_names_its_paths(mux, tmp_path_factory):
    (mux.folder / "notes.txt").write_text("base\n")
    with closing(Tripped(tmp_path_factory.mktemp("far"), mux)) as far:
        far.add()
        far.arm("move_adopt")
        async with person(mux, mux.new("job")) as me:
            await me.runs("Move to Cloud")
            await me.sees("did not finish", "It stays frozen", "[Retry")
            far.unblock()
            await me.presses("ctrl+r")  # unless the reconnect has settled it first
            await me.sees("far/job", "@far")
            await me.sees_no("did not finish")

            await me.says("@@run echo there > notes.txt; echo written@@")
            await me.until(lambda: me.screen.count("written") == 2 and "○ idle" in me.screen)
            (mux.folder / "notes.txt").write_text("here\n")
            await me.runs("Bring Back")
            await me.sees("job stays on far", "\n   notes.txt", "[Land in another folder ^R]", "[Dismiss")
            assert "Retry" not in me.screen
            await me.presses("ctrl+r")
            await me.sees("A new or empty folder")
            await me.presses("enter")
            await me.sees("job is now on this machine")
    assert Path(f"{mux.folder}-job/notes.txt").read_text() == "there\n"


@in_loop
async def test_a_conflict_lands_in_a_worktree_with_one_key_and_the_chat_is_pointed_back(mux, far):
    make_dirty(mux.folder)
    there = Path(mux.json("move", mux.new("job"))["cwd"])
    for folder in (mux.folder, there):
        for name in ("notes", *(f"src/file-{number}" for number in range(40))):
            (folder / name).write_text(f"{folder}\n")
    async with person(mux, "job", size=(80, 24)) as me:
        await me.runs("Bring Back")
        await me.sees("job stays on far", "\n   notes", "[Land in a worktree ^R]", "[38 more]")
        await me.presses("ctrl+r")
        await me.sees("job is now on this machine", "merge acpmux/job", "cwd=")
        assert Path(mux.client.info("job")["cwd"], "notes").read_text() == f"{there}\n"
        await me.runs("Change the folder")
        await me.sees("from now on")
        await me.presses(*["backspace"] * len("-job"), "enter")
        await me.until(lambda: mux.client.info("job")["cwd"] == str(mux.folder))


@in_loop
async def test_removals_are_unfolded_and_a_chat_whose_folder_is_gone_is_offered_another(mux, far):
    make_dirty(mux.folder)
    git(mux.json("move", mux.new("job"))["cwd"], "clean", "-fdq")
    async with person(mux, "job") as me:
        await me.runs("Bring Back")
        await me.sees("It removed this", "acpmux sync undo", "new é (")
        await me.clicks("[Get them back]")
        await me.sees("Restored to", "new é →")
        assert (mux.folder / "new é").exists()
        await me.presses("escape")
        await me.sees("[Dismiss")
        await me.presses("ctrl+l")
        await me.sees_no("It removed")

        (gone := mux.root / "gone").mkdir()
        mux.client.stop(mux.client.new(name="lost", cwd=gone)["sessionId"])
        gone.rename(f"{gone}2")
        await me.runs("Go to lost")
        await me.says("hello")
        await me.clicks("[Change the folder]")
        await me.sees("from now on")
        await me.presses("2", "enter")
        await me.sees_no("[Change the folder]")
    assert mux.say("lost", "@@run pwd@@") == f"{gone}2\n"


@in_loop
async def test_what_is_typed_before_a_chat_has_loaded_is_added_to_its_draft(mux, far):
    mux.client.set_draft(job := far.start("job"), "from the phone")
    async with person(mux, mux.new()) as me:
        far.block()
        await me.runs("Go to far/job")
        await me.sees("? unreachable")
        await me.pastes("meanwhile")
        await me.presses("alt+up")
        await me.sees("Prompt a")
        far.unblock()
        await me.until(lambda: far.client.info("job")["draft"] != "from the phone")
        await me.presses("alt+down")
        await me.sees("│ from the phone", "│ meanwhile")
    assert mux.client.info(job)["draft"] == "from the phone\nmeanwhile"


@in_loop
async def test_a_prompt_typed_for_a_chat_that_could_not_be_made_is_not_sent_to_the_open_one(mux):
    mux.say(mux.new(), "hello")
    async with person(mux, "a") as me:
        lose_one_answer(me.app.daemon, "_acpmux/fork")
        me.rushes("ctrl+p", *"fork", "enter", *"for the fork", "enter")
        await me.sees("went away", "│ for the fork  ")
    assert (mux.client.info("a")["draft"], mux.prompts_received()[-1]) == ("for the fork", "hello")


@in_loop
async def test_an_unconfirmed_prompt_runs_once_when_sent_again_and_is_new_once_the_box_was_emptied(mux):
    async def unconfirmed(text):
        async def lossy(name, /, **params):
            result = await ask(name, **params)
            if name == "send":
                me.app.daemon.ask = ask
                raise Disconnected(sent=True)
            return result

        ask, me.app.daemon.ask = me.app.daemon.ask, lossy
        await me.says(text)
        await me.sees(f"You said: {text}", f"│ {text}  ")

    async with person(mux, mux.new()) as me:
        await unconfirmed("once")
        await me.presses("enter")
        await unconfirmed("twice")
        await me.presses(*["backspace"] * len("twice"))
        await me.says("twice")
        await me.until(lambda: me.screen.count("You said: twice") == 2)
    assert mux.prompts_received() == ["once", "twice", "twice"]


@in_loop
async def test_removing_a_chat_names_the_machine_that_still_has_its_history(mux, far):
    job = far.start("job")
    mux.new()
    far.block()
    async with person(mux, "a") as me:
        await me.runs(f"Go to {job}")
        await me.runs("Remove")
        await me.sees("on every machine")
        await me.picks("Remove")
        await me.sees("far still has its history")


@in_loop
async def test_a_chat_in_doubt_after_a_restore_says_why_and_is_resumed(mux):
    mux.client.submit(mux.new(), "@@sleep@@")
    mux.client.submit("a", "queued")
    mux.until("a", "turn_started")
    older = save(mux)
    mux.client.set_draft("a", "later")
    put_back(mux, older)
    async with person(mux, "a") as me:
        await me.sees("1 needs you", "acpmux queue a", "1. queued")
        await me.clicks("[Resume]")
        await me.sees("You said: queued")


@in_loop
async def test_a_new_chat_gets_a_worktree_on_a_chosen_branch_and_is_forked_into_another(mux, monkeypatch):
    monkeypatch.chdir(mux.folder)
    make_dirty(mux.folder)
    git(mux.folder, "branch", "release")
    async with person(mux) as me:
        await me.sees("Ctrl-N")
        await me.presses("ctrl+n")
        await me.picks("Worktree")
        for label, question, text in (("Base", "from which branch", "release"), ("Branch", "its new branch", "cart")):
            await me.picks(label)
            await me.sees(question)
            await me.says(text)
        await me.picks("Start")
        await me.sees("lacks these ignored files", "○ idle")
        await me.runs("Fork into a worktree")
        await me.sees("This is a fork")
    first, fork = sorted(mux.client.chats(), key=lambda chat: chat["createdAt"])
    assert (first["base"], git(first["cwd"], "branch", "--show-current").strip()) == ("release", "cart")
    assert fork["cwd"] != first["cwd"]
