"""A chat's page, used as a person would."""

import base64
import json
import re
from functools import partial

from playwright.sync_api import expect

from bench.crowd import store_chats
from tests.moves.working_copy import git, make_dirty
from tests.web.browser import PHONE

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
# Once the browser has taken it.
NOTE_NOTIFICATIONS = """() => {
    const { prototype } = ServiceWorkerRegistration, show = prototype.showNotification;
    prototype.showNotification = async function (title, options) {
        await show.call(this, title, options);
        window.notified = [title, options.body];
    };
}"""
PASTE = """(box, types) => {
    const clipboardData = new DataTransfer();
    for (const type of types) clipboardData.setData(type, "words");
    clipboardData.items.add(new File(["x"], "image.png", { type: "image/png" }));
    const event = new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true });
    return box.dispatchEvent(event) ? "as text" : "as a file";
}"""


def update(kind, /, **fields):
    return f"@@update {json.dumps({'sessionUpdate': kind, **fields})}@@"


def test_a_new_chat_streams_asks_permission_and_shows_its_changes(mux, visit):
    git(mux.folder, "init", "-q")
    app = visit()
    app.press("Start a chat")
    app.dialog.get_by_label("Folder").fill(f"{mux.folder}/missing")
    app.dialog.get_by_label("Name").fill("fix")
    app.dialog.get_by_label("Name").drag_to(app.sidebar, force=True)  # a selection that ends on the backdrop
    app.press("Start", app.dialog)
    expect(app.dialog.get_by_role("alert")).to_contain_text("missing")
    assert app.barriers() == set()
    app.dialog.get_by_label("Folder").fill(str(mux.folder))
    app.press("Start", app.dialog)
    expect(app.prompt).to_be_focused()

    plan = update("plan", entries=[{"content": "Write it", "status": "completed", "priority": "low"}])
    usage = update("usage_update", used=50, size=200, cost={"amount": 1.5, "currency": "USD"})
    commands = update("available_commands_update", availableCommands=[{"name": "review", "description": "Look"}])
    picture = update("agent_message_chunk", content={"type": "image", "mimeType": "image/png", "data": PIXEL})
    code = f"@@say **Bold**\n```python\nreturn 1{' + 1' * 50}\n```\n- [x] done@@"
    app.send(f"@@think Hm.\n\nPrivately.@@{code}{plan}{usage}{commands}{picture}@@edit note hello@@@@shell rm note@@")
    expect(app.log.locator(".reply strong")).to_have_text("Bold")
    expect(app.log.locator(".reply .hljs-keyword")).to_have_text("return")
    expect(app.log.locator(".reply li")).to_have_text("☑ done")
    expect(app.log.locator(".plan")).to_contain_text("1 of 1 done")
    expect(app.log.get_by_role("img", name="Image")).to_have_js_property("naturalWidth", 1)
    expect(app.main.get_by_role("img", name="Context: 50 of 200")).to_have_text("25% · $1.50")
    expect(thought := app.log.locator(".thought")).not_to_contain_text("Privately.")
    thought.get_by_text("Hm.").click()
    expect(thought).to_contain_text("Privately.")

    card = app.main.get_by_role("form", name="Permission request")
    expect(card.locator(".patch .added")).to_have_text("+hello")
    expect(app.needs).to_contain_text("Write note")
    expect(app.page).to_have_title("(1) fix · acpmux")
    assert app.barriers() == set()
    app.press("Allow Yes")
    expect(card.locator(".command")).to_have_text("rm note")
    app.press("Deny No")
    expect(app.needs).to_be_hidden()
    app.press("Changes")
    expect(app.side.locator(".file")).to_contain_text(re.compile(r"note.*\+hello"))
    app.page.keyboard.press("Escape")
    expect(app.side).to_be_hidden()
    expect(app.main.get_by_role("button", name="Changes")).to_be_focused()

    app.send("@@question Which?@@")
    form = app.main.get_by_role("form", name="Question")
    form.get_by_label("green").check()
    form.get_by_label("count").fill("0")
    app.page.reload()
    app.press("Answer")
    expect(form.get_by_label("count")).to_have_attribute("aria-invalid", "true")
    form.get_by_label("count").fill("2")
    app.press("Answer")
    expect(app.log.locator(".reply").last).to_contain_text('{"count": 2, "colour": "green"}')

    app.prompt.fill("/re")
    app.prompt.press("Enter")
    expect(app.prompt).to_have_value("/review ")
    app.press("Model: Small")
    app.choose("Large")
    expect(app.main.get_by_role("button", name="Model: Large")).to_be_visible()
    files = [("a.png", "image/png", base64.b64decode(PIXEL)), ("é.txt", "text/plain", "\ufeffwords".encode())]
    app.main.locator("[type=file]").set_input_files([{"name": n, "mimeType": m, "buffer": b} for n, m, b in files])
    expect(app.main.get_by_role("button", name="Remove é.txt")).to_be_visible()
    app.send("@@report@@")
    mux.settle("fix")
    report = json.loads(mux.client.history("fix")[-1]["reply"])
    assert report["model"] == "large"
    assert (report["prompt"][-2]["data"], report["prompt"][-1]["resource"]["text"]) == (PIXEL, "words")


def test_on_a_phone_the_draft_is_shared_and_the_queue_can_be_edited(mux, visit):
    for text in ("@@sleep@@", "one", "two", "three"):
        mux.client.submit(mux.new() if "@" in text else "a", text)
    mux.client.set_draft("a", "from the terminal")
    app = visit(now=False, **PHONE)
    app.page.clock.install()
    app.visit().open("a")
    expect(app.sidebar).to_be_hidden()
    expect(app.prompt).to_have_value("from the terminal")
    seen = mux.client.info("a")["lastSeq"]
    app.prompt.fill("four")
    mux.until("a", "draft_changed", since=seen)
    assert mux.client.info("a")["draft"] == "four"
    app.press("Add to the queue")

    queued = app.main.get_by_role("region", name="Queue").get_by_role("listitem")
    expect(queued).to_have_text(["one", "two", "three", "four"])
    app.press("Move up", queued.nth(2))
    expect(queued).to_have_text(["one", "three", "two", "four"])
    app.press("Remove from the queue", queued.nth(0))
    expect(queued).to_have_count(3)
    app.press("Take back to edit", queued.nth(1))
    expect(app.prompt).to_have_value("two")
    assert app.page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    app.page.clock.fast_forward("03:00")
    expect(app.main).to_contain_text("Running, silent for 3m")
    app.press("Cancel the turn")
    expect(app.log.locator(".reply")).to_have_text(["You said: three", "You said: four"])

    mux.settle("a")
    mux.client.set_draft("a", "from elsewhere")
    expect(app.prompt).to_have_value("from elsewhere")
    mux.client.submit(mux.new("b"), "@@shell true@@")
    app.press("All chats. 1 other needs you.")
    app.open("b")
    expect(app.main.get_by_role("button", name="Allow Yes")).to_be_visible()  # with the agent's own words
    app.press("Cancel the turn")
    expect(app.log.locator(".request .outcome")).to_have_text("Cancelled")

    app.from_menu("Open a terminal")
    app.run_in_terminal("echo $((6 * 7))", "42")
    app.page.set_viewport_size({"width": 390, "height": 400})  # as a keyboard would
    app.press("Ctrl C")
    assert app.terminal.bounding_box()["height"] > 300


def test_a_restart_or_a_lost_network_mid_stream_leaves_no_gap_and_no_repeat(mux, visit):
    mux.new()
    app, sockets, lose, silenced = visit(now=False), [], [], []

    def relay(page):
        """Passes on all but the answer to a call in `silenced`, or to one in `lose`, for which it hangs up."""
        sockets.append(page)
        daemon, doomed = page.connect_to_server(), {}

        def up(frame):
            call = json.loads(frame)
            for methods, instead in ((lose, page.close), (silenced, lambda: None)):
                if call["method"] in methods:
                    doomed[call["id"]] = instead
                    methods.clear()
            daemon.send(frame)

        page.on_message(up)
        daemon.on_message(lambda frame: doomed.get(json.loads(frame).get("id"), partial(page.send, frame))())

    app.page.route_web_socket(re.compile("/acp"), relay)
    app.visit().open("a")
    lose.append("_acpmux/send")
    app.send("@@flood 1500 0.1@@ @@gate gate@@ @@say end@@")
    expect(reply := app.log.locator(".reply")).to_contain_text("99 ")
    assert len(sockets) == 2
    mux.kill_daemon()
    expect(app.page.get_by_text("Connecting to acpmux")).to_be_visible()
    app.prompt.fill("typed in the gap")
    app.prompt.press("Enter")
    mux.run("daemon", "start")
    mux.open_gate()
    expect(reply.last).to_have_text("You said: typed in the gap")
    assert " ".join(reply.all_inner_texts()[:-1]).split() == [*map(str, range(1500)), "end"]
    assert len(mux.prompts_received()) == 2
    expect(app.log.locator(".prompt")).to_have_count(2)

    # A reload cuts off the answer. Words that are typed anew are a new prompt, though they are the same.
    silenced.append("_acpmux/send")
    app.prompt.fill("yes")
    app.prompt.press("Enter")
    expect(reply.last).to_have_text("You said: yes")
    app.page.reload()
    expect(reply.last).to_have_text("You said: yes")
    app.prompt.fill("y")
    app.prompt.clear()
    app.send("yes")
    expect(reply.get_by_text("You said: yes")).to_have_count(2)


def test_what_is_typed_in_an_outage_outlasts_its_tab_and_replaces_no_other_draft(mux, machine, visit):
    far = machine()
    far.start()
    app = visit().open("a")
    expect(app.log).to_contain_text("Nothing has been said yet.")
    far.block()
    app.prompt.fill("typed here")
    app.prompt.press("Enter")
    expect(app.toasts).to_contain_text("far is unreachable")
    far.client.set_draft("a", "typed there")

    app.page.goto("about:blank")
    (tab := app.context.new_page()).goto(app.origin + "/#chat=" + far.client.info("a")["sessionId"])
    expect(prompt := tab.get_by_role("textbox", name="Prompt")).to_have_value("typed here")
    prompt.press("Enter")
    expect(toasts := tab.get_by_role("region", name="Notices")).to_contain_text("far is unreachable")
    far.unblock()
    mux.client.agents("far")  # which dials at once
    expect(prompt).to_have_value("typed there\ntyped here")
    expect(toasts).to_be_empty()
    tab.wait_for_function("() => !Object.keys(localStorage).some((key) => key.startsWith('draft:'))")
    assert far.client.info("a")["draft"] == "typed there\ntyped here"

    app.page.go_back()
    expect(app.prompt).to_have_value("typed there\ntyped here")
    app.send("from the first tab")
    expect(app.log.locator(".reply")).to_have_text("You said: from the first tab")
    expect(prompt).to_have_value("")


def test_search_unread_marks_earlier_rows_and_notifications(mux, visit):
    mux.new("long")
    for number in range(40):
        mux.client.submit("long", f"turn{number}x")
    mux.settle("long")
    mux.new("other")
    app = visit(permissions=["notifications"])
    expect(unread := app.row("long").get_by_role("img", name="Unread")).to_be_visible()
    app.open("long")
    expect(app.log.get_by_text("You said: turn39x")).to_be_in_viewport()
    expect(unread).to_be_hidden()
    expect(app.log.get_by_text("You said: turn0x")).to_have_count(0)

    app.sidebar.get_by_role("searchbox").fill("said TURN0X")
    app.sidebar.get_by_role("link").filter(has_text="turn0x").click()
    expect(app.log.locator(".found")).to_have_text("You said: turn0x")
    expect(app.log.locator(".found")).to_be_in_viewport()
    expect(app.log.locator(".reply")).to_have_text([f"You said: turn{number}x" for number in range(40)])
    app.press("Go to the end")
    expect(app.log.get_by_text("You said: turn39x")).to_be_in_viewport()

    # A flood is skipped through, and what is shown of it has no gap.
    mux.say("long", "".join(f"@@think hm@@@@say {number}@@" for number in range(300)))
    expect(app.log.locator(".reply").last).to_have_text("299")
    numbers = [int(text) for text in app.log.locator(".reply").all_inner_texts() if text.isdigit()]
    assert numbers == list(range(numbers[0], 300))

    app.from_palette("Turn notifications on")
    app.page.wait_for_function("() => localStorage.notify === 'true'")
    app.page.evaluate(NOTE_NOTIFICATIONS)
    mux.client.submit("other", "@@shell make it@@")
    assert app.page.wait_for_function("() => window.notified").json_value() == ["other needs you", "make it"]
    app.page.keyboard.press("Control+g")
    expect(app.main.get_by_role("region", name="What the agent asks")).to_be_focused()
    expect(app.main.get_by_role("button", name="Allow Yes")).to_be_enabled()
    app.page.keyboard.press("Tab")
    app.page.keyboard.press("Enter")
    expect(app.log.locator(".request")).to_contain_text("Allowed")
    app.page.keyboard.press("Alt+ArrowDown")
    expect(app.main.get_by_role("heading")).to_have_text("long")


def test_of_many_chats_the_recent_are_drawn_and_any_can_be_reached(mux, visit):
    store_chats(mux, "old", 120, 1)
    mux.client.submit(mux.new("fresh"), "@@shell true@@")
    app = visit().open("fresh")
    expect(names := app.chats.locator(".name")).to_have_count(50)
    expect(names.first).to_have_text("fresh")
    expect(app.chats.locator("a[tabindex='0']")).to_have_count(1)
    app.from_palette("Go to old-119")
    expect(app.row("old-119")).to_be_in_viewport()
    expect(app.needs.get_by_role("link")).to_be_in_viewport()
    app.chats.get_by_role("button", name="Show earlier chats").click()
    expect(app.chats.get_by_role("link").nth(99)).to_be_visible()
    (search := app.sidebar.get_by_role("searchbox")).fill("OLD-118")
    search.press("Enter")
    expect(app.main.get_by_role("heading")).to_have_text("old-118")

    drop = """log => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["words"], "dropped.txt"));
        log.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    app.log.evaluate(drop)
    expect(app.main.get_by_role("button", name="Remove dropped.txt")).to_be_visible()

    assert app.prompt.evaluate(PASTE, ["text/plain", "text/html"]) == "as text"  # cells, from a spreadsheet
    assert app.prompt.evaluate(PASTE, ["text/html"]) == "as a file"  # an image, from a web page
    with app.page.expect_event("dialog") as asked:
        app.page.close(run_before_unload=True)
    with app.page.expect_event("close"):
        asked.value.accept()  # after a dismissal, closing the profile can crash Chromium
    assert asked.value.type == "beforeunload"


def test_a_terminal_opens_in_the_chats_folder_on_its_machine_and_is_the_persons(mux, machine, visit):
    far = machine()
    mux.new("here")
    far.start("there")
    app = visit().open("here")
    app.press("Terminal")
    app.run_in_terminal(f"{mux.paths.bin}/acpmux tag here by=person; echo $? ${{PWD##*/}} $TERM", "0 project xterm")
    app.run_in_terminal("kept=yes; [ $(stty size | cut -d' ' -f2) -gt 80 ] && echo fit$kept", "fityes")
    app.open("there")
    expect(app.terminal).to_be_hidden()
    app.page.keyboard.press("Control+`")
    app.run_in_terminal("touch made; echo é$((6 * 7))", "é42")
    assert (far.folder / "made").exists()
    app.page.keyboard.press("Control+`")
    expect(app.prompt).to_be_focused()
    far.block()
    expect(app.terminal.get_by_role("status")).to_contain_text("far")
    expect(app.row("there").get_by_role("img", name="Unreachable")).to_be_visible()
    app.open("here").run_in_terminal("echo still$kept", "stillyes")
    app.page.keyboard.press("Control+d")
    expect(app.terminal).to_be_hidden()

    mux.client.call("_acpmux/set_environment", {"env": mux.env | {"SHELL": "/usr/bin/false"}})
    app.press("Terminal")
    expect(app.page.get_by_text("The shell exited with status 1")).to_be_visible()


def test_it_shows_the_agents_own_turn_and_why_it_stays_awake(mux, visit):
    mux.say(mux.new(), "@@resting@@ @@end@@ @@working@@ @@timer 600@@ @@gate gate@@ @@resting@@")
    app = visit()
    app.open("a")
    expect(app.log).to_contain_text("The agent went on by itself.")
    expect(app.main.locator(".status")).to_contain_text("Running")
    mux.open_gate()
    expect(app.main.locator(".banners")).to_contain_text("It stays awake for a timer for")
    mux.client.stop("a")
    expect(app.log).to_contain_text("These ended with the agent: a timer for")


def test_a_new_chat_gets_a_worktree_from_a_chosen_base(mux, visit):
    make_dirty(mux.folder)
    git(mux.folder, "branch", "release")
    app = visit()
    app.press("Start a chat")
    app.dialog.get_by_label("Folder").fill(str(mux.folder))
    app.dialog.get_by_label("Work in a new git worktree").check()
    app.dialog.get_by_label("Base").fill("release")
    app.dialog.get_by_label("New branch").fill("cart")
    app.press("Start", app.dialog)
    expect(app.log).to_contain_text("lacks these ignored files")
    (chat,) = mux.client.chats()
    assert (chat["base"], git(chat["cwd"], "branch", "--show-current").strip()) == ("release", "cart")
