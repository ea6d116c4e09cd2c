"""Move to Cloud and Bring Back, with their toasts."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.machines.far import Tripped
from tests.moves.working_copy import git, make_dirty, state
from tests.web.browser import PHONE


@pytest.fixture(autouse=True)
def project(mux):
    make_dirty(mux.folder)


def arrived(app, mux, machine):
    """The same chat is selected, with its badge, and a terminal in the synced folder."""
    expect(app.toasts).to_contain_text(
        "a is back on this machine" if machine == "local" else f"a now runs on {machine}"
    )
    expect(app.row("a")).to_have_attribute("aria-current", "page")
    expect(app.row("a").locator(".machine")).to_have_text([] if machine == "local" else [machine])
    expect(app.terminal.get_by_role("button", pressed=True)).to_contain_text(machine.replace("local", "This machine"))
    chat = mux.client.info("a")
    app.run_in_terminal(f'[ "$PWD" = {chat["cwd"]} ] && echo in-$((6 * 7))', "in-42")
    assert chat["machine"] == machine and state(Path(chat["cwd"])) == state(mux.folder)
    app.press("Dismiss", app.toasts)
    app.press("Close the terminal")


def offered(app):
    app.press("Chat menu")
    expect(items := app.page.get_by_role("menuitem")).not_to_have_count(0)
    names = {*items.all_inner_texts()} & {"Move to Cloud", "Bring Back"}
    app.page.keyboard.press("Escape")
    return names


def test_a_chat_moves_from_the_palette_its_row_and_its_menu_and_comes_back(mux, machine, visit):
    mux.say(mux.new(), "remember me")
    app = visit().open("a")
    assert offered(app) == set()
    machine("one")
    assert offered(app) == {"Move to Cloud"}
    app.from_palette("Move to Cloud")
    arrived(app, mux, "one")
    assert offered(app) == {"Bring Back"}
    app.from_menu("Bring Back")
    arrived(app, mux, "local")

    machine("two")
    app.send("@@gate ../gate@@ @@say finished here@@")
    expect(app.row("a").get_by_role("img", name="Running")).to_be_visible()
    app.row("a").click(button="right")
    app.page.get_by_role("menuitem", name="Move to Cloud").click()
    app.choose("two")
    app.choose("After this turn")
    expect(app.toasts).to_contain_text("Moving a to two")
    app.page.reload()
    expect(app.toasts).to_contain_text("Moving a to two")
    expect(app.toasts.get_by_role("button", name="Call off the move")).to_be_visible()
    mux.open_gate("../gate")
    arrived(app, mux, "two")
    expect(app.log.locator(".reply").last).to_have_text("finished here")

    # The turn that goes on there finds the file, and ends.
    app.send(f"@@gate {mux.root}/go-on@@")
    expect(app.row("a").get_by_role("img", name="Running")).to_be_visible()
    app.from_menu("Move to Cloud")
    app.choose("Interrupt")
    arrived(app, mux, "one")
    mux.open_gate("../go-on")
    app.send("@@recall@@")
    expect(app.log.locator(".reply").last).to_contain_text("remember me")
    assert mux.client.history("a")[2]["status"] == "cancelled"


def test_each_stop_has_a_toast_that_survives_a_reload_and_retry_only_if_it_can_help(mux, machine, visit):
    far = machine(kind=Tripped)
    mux.say(mux.new(), "one")
    app = visit().open("a")
    retry = app.toasts.get_by_role("button", name="Retry")

    def stops(action, saying, *, retryable):
        app.from_menu(action)
        expect(app.toasts).to_contain_text(saying)
        app.page.reload()
        expect(app.toasts).to_contain_text(saying)
        expect(retry).to_have_count(int(retryable))
        expect(app.toasts).not_to_contain_text("failed")

    far.configure(tables='[machine]\nkind = "team"')
    stops("Move to Cloud", "team", retryable=False)
    far.configure()
    far.client.new(name="a", cwd=far.folder)
    app.chats.get_by_role("link").nth(1).wait_for()
    stops("Move to Cloud", "Another chat has that name", retryable=False)
    far.client.remove("a")

    far.arm("move_take", 1)  # before the hand-over
    stops("Move to Cloud", "It stays on this machine, and works on", retryable=True)
    far.unblock()
    far.arm("move_adopt", after=False)  # during it
    retry.click()
    expect(app.toasts).to_contain_text("frozen")
    expect(app.row("a").get_by_role("img", name="Moving")).to_be_visible()
    far.unblock()
    retry.click()
    arrived(app, mux, "far")

    there = Path(mux.client.info("a")["cwd"])
    (there / "notes").write_text("theirs\n")
    (mux.folder / "notes").write_text("mine\n")
    stops("Bring Back", "notes", retryable=False)
    (mux.folder / "notes").write_text("theirs\n")
    far.arm("move_release")  # after it
    stops("Bring Back", "did not finish", retryable=True)
    assert mux.client.info("a")["machine"] == "local"
    far.unblock()
    retry.click()
    expect(app.toasts).not_to_contain_text("did not finish")
    expect(app.row("a").get_by_role("img", name=re.compile("Idle|Asleep"))).to_be_visible()
    assert all("transferredTo" in each for each in far.client.chats())

    left = visit(far.client.web_link()["url"]).open("a")
    expect(left.main).to_contain_text("This is its record from before.")
    expect(left.prompt).to_have_count(0)


def test_when_only_the_terminal_did_not_open_retry_opens_only_it_and_only_one(mux, machine, visit):
    far = machine()
    mux.new()
    app, calls, refusing = visit(now=False), [], [True]

    def relay(page):
        daemon = page.connect_to_server()

        def up(frame):
            calls.append(method := re.search(r'"method":"(.*?)"', frame)[1])
            page.close() if method == "_acpmux/terminal" and refusing else daemon.send(frame)

        page.on_message(up)

    app.page.route_web_socket(re.compile("/acp"), relay)
    app.visit().open("a").from_menu("Move to Cloud")
    expect(app.toasts).to_contain_text("a has moved, but its terminal did not open")
    app.page.reload()
    expect(app.row("a").locator(".machine")).to_have_text("far")
    refusing.clear()
    calls.clear()
    app.toasts.get_by_role("button", name="Retry").evaluate("button => [button.click(), button.click()]")
    app.run_in_terminal("echo in-$((6 * 7))", "in-42")
    expect(app.toasts).not_to_contain_text("did not open")
    assert calls.count("_acpmux/terminal") == 1 and "_acpmux/move_start" not in calls
    assert len([each for each in far.daemon().children() if each.name() == "sh"]) == 1


def test_a_conflict_lands_in_a_worktree_with_one_button_and_the_chat_is_pointed_back(mux, machine, visit):
    machine()
    there = Path(mux.json("move", mux.new())["cwd"])
    for folder in (mux.folder, there):
        for name in ("notes", *(f"src/a file with a rather long name, number {number}" for number in range(40))):
            (folder / name).write_text(f"{folder}\n")
    app = visit().open("a")
    app.from_menu("Bring Back")
    expect(app.toasts.get_by_role("listitem")).to_have_count(41)
    expect(app.toasts.get_by_role("button", name="Land in a worktree")).to_be_in_viewport()
    assert app.barriers() == set()
    phone = visit(**PHONE)
    expect(phone.toasts.get_by_role("button", name="Land in a worktree")).to_be_in_viewport()
    app.press("Land in a worktree", app.toasts)
    expect(app.toasts.get_by_text("cwd=")).to_be_visible()
    app.run_in_terminal("cat notes", there.name)
    assert (mux.folder / "notes").read_text() == f"{mux.folder}\n"

    worktree = Path(mux.client.info("a")["cwd"])
    mux.client.stop("a")
    worktree.rename(mux.root / "elsewhere")
    app.send("@@run pwd@@")
    app.press("Change the folder")
    app.dialog.get_by_role("textbox").fill(str(mux.folder))
    app.page.keyboard.press("Enter")
    expect(app.main.get_by_role("button", name="Change the folder")).to_have_count(0)
    assert mux.say("a", "@@run pwd@@") == f"{mux.folder}\n"


def test_what_a_move_removed_is_unfolded_and_stays_until_dismissed(mux, machine, visit):
    machine()
    for number in range(40):
        (mux.folder / f"draft {number}.txt").write_text(f"{number}\n")
    git(mux.json("move", mux.new())["cwd"], "clean", "-fdq")
    mux.run("bring-back", "a", "--no-wait")
    app = visit()
    expect(app.toasts.get_by_text("draft 0.txt")).to_be_in_viewport()
    expect(app.toasts.get_by_text("acpmux sync undo")).to_be_in_viewport()
    assert app.barriers() == set()
    app.press("Get them back", app.toasts)
    expect(app.toasts).to_contain_text("Restored to")
    assert (mux.folder / "draft 7.txt").read_text() == "7\n"
    app.toasts.get_by_role("button", name="Dismiss").first.click()
    expect(app.toasts).not_to_contain_text("It removed")


def test_removing_a_chat_names_the_machine_that_still_has_its_history(mux, machine, visit):
    far = machine()
    far.start()
    app = visit().open("a")
    far.block()
    app.from_menu("Remove")
    app.press("Remove", app.dialog)
    expect(app.toasts).to_contain_text("far still has its history")
