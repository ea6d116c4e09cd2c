"""Who gets in, and what they may then do."""

import http.client
import json
import re
import socket
import struct
from contextlib import closing
from urllib.parse import urlsplit

import pexpect
from playwright.sync_api import expect

from acpmux.wire import framing, limits, methods
from tests.mux import ACPMUX

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}
# Sends the frames on a WebSocket of the page's, one at a time, and gives all that came back.
TALK = """async (frames) => {
    const socket = new WebSocket("/acp", ["acpmux", "acpmux.key." + localStorage.getItem("key")]), heard = [];
    await new Promise((open) => (socket.onopen = open));
    for (const [id, [method, params]] of [["initialize", { protocolVersion: 1 }], ...frames].entries()) {
        socket.send(JSON.stringify({ jsonrpc: "2.0", id, method, params }, null, 1));
        await new Promise((done) => {
            socket.onmessage = ({ data }) => heard.push(JSON.parse(data)) && heard.at(-1).id === id && done();
        });
    }
    socket.close();
    return heard.slice(1);
}"""


def ask(url, method, path, body=None, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(url).port)) as connection:
        connection.request(method, path, body, headers | (UPGRADE if path == "/acp" else {}))
        response = connection.getresponse()
        response.body = response.read()
        return response


def redeem(url, **headers):
    """The headers that show the new sign-in."""
    response = ask(url, "POST", "/sign-in", url.partition("=")[2], **headers)
    assert response.status == 200, response.body
    return {"Cookie": response.headers["Set-Cookie"].partition(";")[0], "Acpmux-Key": json.loads(response.body)["key"]}


def answers(url, headers, *frames):
    """By hand, since a browser under test copies each frame to its driver. The answers must be short."""
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as raw, raw.makefile("rb") as heard:
        lines = [f"{name}: {value}" for name, value in (headers | UPGRADE | {"Host": "localhost"}).items()]
        raw.sendall("\r\n".join(["GET /acp HTTP/1.1", *lines, "", ""]).encode())
        while heard.readline().strip():
            pass
        for frame in frames:
            raw.sendall(struct.pack("!BBQ4x", 0x81, 0xFF, len(frame)) + frame)
            size = heard.read(2)[1]
            yield json.loads(heard.read(size if size < 126 else int.from_bytes(heard.read(2))))


def reasons(frames):
    return [frame["error"]["data"]["reason"] if "error" in frame else None for frame in frames if "id" in frame]


def test_a_socket_takes_both_secrets_of_a_live_sign_in_and_the_apps_own_address(mux):
    url = mux.json("web")["url"]
    origin, secret = url.split("/#sign-in=")
    page = ask(url, "GET", "/")
    assert page.status == 200 and "default-src 'none'; script-src 'self';" in page.headers["Content-Security-Policy"]
    assert ask(url, "GET", "/assets/..%2f..%2fsite.py").status == ask(url, "GET", "/missing").status == 404
    assert ask(url, "POST", "/sign-in", secret, Origin="http://other.example").status == 403
    assert ask(url, "POST", "/sign-in", b"\xff").status == ask(url, "GET", "/acp").status == 401

    both, other = redeem(url), redeem(mux.client.web_link()["url"])
    assert ask(url, "POST", "/sign-in", secret).status == 401
    opened = ask(url, "GET", "/acp", **both, Origin=origin)
    assert opened.status == 101 and opened.headers["Acp-Connection-Id"]
    for name in both:
        assert ask(url, "GET", "/acp", **{name: both[name]}).status == 401
        assert ask(url, "GET", "/acp", **both | {name: other[name]}).status == 401
    for foreign in ("http://other.example", "http://127.0.0.1:1", "null"):
        assert ask(url, "GET", "/acp", **both, Origin=foreign).status == 403
    for path in ("/", "/acp"):
        assert ask(url, "GET", path, **both, Host="other.example", Origin="http://other.example").status == 403

    frames = [
        framing.request(1, "initialize", {"protocolVersion": 1, "pad": "x" * n}) for n in (limits.FRAME_BYTES, 200)
    ]
    assert reasons(answers(url, both, *frames)) == ["limit.frame", None]

    stored = b"".join(file.read_bytes() for file in mux.home.iterdir() if file.is_file())
    for each in (secret, both["Cookie"].partition("=")[2], both["Acpmux-Key"].partition(".")[2]):
        assert each.encode() not in stored

    first, _ = mux.json("web", "ls")["signIns"]
    assert first["id"] in mux.run("web", "ls").stdout
    mux.run("web", "revoke", first["id"].upper())
    assert (ask(url, "GET", "/acp", **both).status, ask(url, "GET", "/acp", **other).status) == (401, 101)
    assert mux.error("web", "revoke", first["id"])["reason"] == "resource.not_found"
    unused = mux.client.web_link()["url"]
    mux.run("web", "revoke", "all")
    assert ask(url, "GET", "/acp", **other).status == 401
    assert ask(url, "POST", "/sign-in", unused.partition("=")[2]).status == 401


def test_a_public_url_is_the_links_address_and_a_busy_port_is_named(mux):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        mux.configure(tables=f'[web]\nport = {port}\nPublic_URL = "HTTPS://Box.Example:443/"')
        assert f"port {port}: Address already in use" in mux.error("web")["message"]
    made = mux.client.web_link()

    shown = pexpect.run(f"{ACPMUX} web", env=mux.env, encoding="utf-8")
    assert "https://box.example/#sign-in=" in shown and shown.count("█ ▄▄▄▄▄ █") == 3  # a QR code's corners
    assert made["url"].startswith("https://box.example/#sign-in=") and made["port"] == port
    tunnel = {"Host": "box.example", "Origin": "https://box.example"}
    both = redeem(url := made["localUrl"], **tunnel)
    cookie = ask(url, "GET", "/sign-in", **both, **tunnel).headers["Set-Cookie"]
    assert {"HttpOnly", "Secure", "SameSite=Strict"} <= set(cookie.split("; "))
    assert ask(url, "GET", "/acp", **both, **tunnel).status == 101
    assert ask(url, "GET", "/acp", **both, **tunnel | {"Origin": "http://box.example"}).status == 403


def test_a_link_signs_one_browser_in_until_it_is_revoked(mux, visit):
    opened = mux.root / "opened"
    (browser := mux.root / "browser").write_text(f'#!/bin/sh\necho "$1" > {opened}.new; mv {opened}.new {opened}')
    browser.chmod(0o755)
    shown = mux.run("web", env={"BROWSER": str(browser)}).stdout.strip()
    mux.say(mux.new(), f"@@gate {opened}@@")
    app = visit(opened.read_text().strip()).open("a")
    assert "sign-in" not in app.page.url and app.page.evaluate("document.cookie") == ""

    late = visit(app.url)
    expect(late.page.get_by_role("heading")).to_have_text("That link has been used, or has expired")
    late.page.reload()
    expect(late.page.get_by_role("heading", name="This browser is not signed in")).to_be_visible()
    late.page.goto(shown)  # the link that was printed is another
    late.open("a")

    # It is an ACP agent like any other.
    chat = mux.client.info("a")["sessionId"]
    prompt = ["session/prompt", {"sessionId": chat, "prompt": [{"type": "text", "text": "hello"}]}]
    link = ["_acpmux/link", {"daemonId": "x", "version": "1", "capabilities": [], "timeout": 1}]
    heard = app.page.evaluate(TALK, [link, prompt])
    assert reasons(heard) == ["caller.refused", None] and "You said: hello" in json.dumps(heard)

    first, second = mux.client.sign_ins()
    assert first["connected"] and re.fullmatch(r"Chrome on \w+", first["browser"])
    mux.client.revoke_sign_in(first["id"])
    expect(app.page.get_by_role("heading", name="This browser is not signed in")).to_be_visible()
    late.from_palette("Sign out")
    expect(late.page.get_by_role("heading", name="This browser is not signed in")).to_be_visible()
    assert mux.client.sign_ins() == [] and second["chat"] is None


def test_a_scoped_sign_in_has_its_chat_and_descendants_and_nothing_else(mux, machine, visit):
    far = machine()
    mux.say(mux.new("secret"), "the same word")
    mux.say(far.start("distant"), "the same word")
    mux.say(mux.new("shared"), f"@@run acpmux new -d -n child --machine far --cwd {far.folder}@@ the same word")
    ids = {chat["name"]: chat["sessionId"] for chat in mux.client.chats()}
    app = visit(mux.json("web", "--chat", "shared")["url"])
    expect(app.main.get_by_role("heading")).to_have_text("shared")
    expect(app.chats.get_by_role("link")).to_have_count(2)
    expect(app.page.get_by_role("button", name=re.compile("^(Terminal|New chat|Take over|Mail)$"))).to_have_count(0)
    app.open("child").send("@@shell echo it ran@@")
    app.press("Allow Yes")
    expect(app.log.locator(".reply")).to_have_text("it ran")

    # Its prompt is not the person's, here or on another machine, so the guard goes on holding.
    for chat in ("shared", "child"):
        mux.say("secret", f"@@mcp send_message {json.dumps({'to': chat, 'text': 'again'})}@@" * 3)
        mux.until(chat, "mail_held")
        app.open(chat).send("go on")
        expect(app.log.get_by_text("You said: go on")).to_be_visible()
        assert mux.client.info(chat)["heldMail"] > 0

    for_scoped = {name for name, method in methods.METHODS.items() if method.scoped}
    assert not [name for name in for_scoped if "machine" in methods.METHODS[name].params.__struct_fields__]
    others = [[name, {"sessionId": ids["shared"]}] for name in methods.METHODS.keys() - for_scoped]
    assert {"_acpmux/terminal", "_acpmux/app_reply", "_acpmux/agent_hold", "_acpmux/resume"} <= dict(others).keys()
    assert all(str(reason).endswith("refused") for reason in reasons(app.page.evaluate(TALK, others)))

    on_chat = ["info", "history", "transcript", "attach", "cancel", "allow", "diff", "children"]
    outside = [ids["secret"], ids["distant"], "secret", "far/distant"]
    reaching = [[f"_acpmux/{name}", {"sessionId": chat}] for name in on_chat for chat in outside]
    reaching += [[f"_acpmux/{name}", {"chat": chat}] for name in ("actions", "usage") for chat in outside]
    reaching += [["_acpmux/send", {"sessionId": chat, "prompt": [{"type": "text", "text": "x"}]}] for chat in outside]
    assert set(reasons(app.page.evaluate(TALK, reaching))) == {"chat.not_found"}

    listed, found = app.page.evaluate(TALK, [["_acpmux/chat_list", {}], ["_acpmux/search", {"words": "same word"}]])
    assert listed["result"]["order"] == [ids["shared"], ids["child"]] and listed["result"]["machines"] == []
    (below,) = app.page.evaluate(TALK, [["_acpmux/children", {"sessionId": ids["shared"]}]])
    assert [chat["name"] for chat in below["result"]["sessions"]] == ["child"]
    assert {hit["name"] for hit in found["result"]["hits"]} == {"shared"}


def test_a_servers_own_page_works_with_the_laptops_daemon_stopped(mux, machine, visit):
    far = machine()
    mux.client.submit(far.start(), "@@say One, @@ @@shell echo two@@")
    refused = mux.error("web", "--machine", "far", "--chat", mux.new("on-the-laptop"), code=4)
    assert refused["message"].startswith("on-the-laptop is not on far.")
    shown = mux.run("web", "--machine", "far")
    assert f"ssh with `-L {urlsplit(shown.stdout).port}:" in shown.stderr
    mux.run("daemon", "stop")
    app = visit(shown.stdout.strip()).open("a")
    expect(app.chats.get_by_role("link")).to_have_count(1)
    app.press("Allow Yes")
    expect(app.log.locator(".reply")).to_have_text(["One,", "two"])
    assert len(far.client.sign_ins()) == 1
