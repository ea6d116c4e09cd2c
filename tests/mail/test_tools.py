"""`acpmux mcp`, children, and what a parent is told."""

import asyncio
import json
from contextlib import ExitStack
from unittest import mock

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from acpmux.chats.prompts.prefaces import INTRODUCTION
from acpmux.client.channel import Channel
from acpmux.wire.methods.tools import TOOLS
from tests.mail.acting import acting, environment, id_of, refusal, until_mail
from tests.moves.working_copy import make_dirty
from tests.mux import ACPMUX, Wire


def test_the_official_client_drives_every_tool_and_a_wait_outlives_the_daemon(mux):
    make_dirty(mux.folder)
    mux.new("parent"), mux.new("stranger")
    mux.client.submit("parent", "@@sleep@@")
    server = StdioServerParameters(command=ACPMUX, args=["mcp"], env=mux.env | environment(mux, "parent"))

    async def drive(session):
        async def call(tool, **arguments):
            result = await session.call_tool(tool, arguments)
            answer = json.loads(result.content[0].text)
            assert result.is_error == ("error" in answer)
            return answer

        await session.initialize()
        listed = {tool.name: tool.input_schema for tool in (await session.list_tools()).tools}
        assert list(listed) == list(TOOLS) and all("key" not in each["properties"] for each in listed.values())
        prompt = f"@@gate {mux.folder}/gate@@ @@say result@@"
        child = await call("start_session", name="child", model="large", folder="src", worktree=True, prompt=prompt)
        shown = mux.client.info("child")
        assert (shown["startedBy"], shown["spawnedBy"], shown["model"]) == (id_of(mux, "parent"), None, "large")
        assert child["cwd"].endswith("/src") and not child["cwd"].startswith(f"{mux.folder}/src")
        assert [each["name"] for each in (await call("list_sessions", mine=True))["sessions"]] == ["child"]
        assert (await call("wait_for_sessions", timeout=0))["timedOut"]
        waiting = asyncio.create_task(call("wait_for_sessions", timeout=1000))
        await call("list_sessions")
        mux.run("daemon", "restart")
        mux.open_gate()
        assert [each["reply"] for each in (await waiting)["sessions"]] == ["result"]
        assert (await call("get_session", session="child"))["reply"] == "result"
        assert mux.client.queue("parent")["queue"] == []  # it has seen the news itself
        question = acting(mux, "child").message("parent", "which?")
        assert [each["body"] for each in (await call("inbox"))["new"]] == ["which?"]
        assert (await call("reply", replyTo=question["id"], text="that"))["threadId"] == question["threadId"]
        assert (await call("send_message", to="stranger", text="hello"))["state"] == "delivered"
        assert (await call("stop_session", session="child"))["status"] == "closed"
        for tool in ("get_session", "stop_session"):
            assert (await call(tool, session="stranger"))["error"]["reason"] == "caller.refused"
        assert (await call("send_message", to="child"))["error"]["reason"] == "validation.invalid"

    async def main():
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await drive(session)

    asyncio.run(main())


def test_the_relay_answers_what_is_no_request_and_goes_on(mux):
    calls = [{"id": 1, "method": "resources/list"}, {"id": 2, "method": "tools/call", "params": {"name": "nope"}}]
    lines = [
        "\ufeff{",
        "",
        "[]",
        *map(json.dumps, [*calls, {"method": "notifications/cancelled"}, {"id": 0, "method": "ping"}]),
    ]
    answers = list(map(json.loads, mux.run("mcp", input="\r\n".join(lines)).stdout.splitlines()))
    codes = sorted((str(each["id"]), each.get("error", {}).get("code", 0)) for each in answers)
    assert codes == [("0", 0), ("1", -32601), ("2", -32602), ("None", -32700), ("None", -32600)]


def test_the_relay_answers_a_batch_as_one_and_sends_a_newer_client_back_to_the_handshake(mux):
    calls = [
        {"id": 1, "method": "server/discover"},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "ping"},
    ]
    relay = mux.spawn("mcp")
    relay.stdin.write(f"{json.dumps(calls[1:2])}\n{json.dumps(calls)}\n".encode())
    relay.stdin.flush()
    answers = json.loads(relay.stdout.readline())
    assert {each["id"]: each.get("error", {}).get("code") for each in answers} == {1: -32601, 2: None}


def test_run_by_the_person_the_tools_start_chats_where_it_runs(mux):
    call = {"id": 1, "method": "tools/call", "params": {"name": "start_session", "arguments": {"name": "a"}}}
    relay = mux.spawn("mcp")
    relay.stdin.write(json.dumps(call).encode() + b"\n")
    relay.stdin.flush()
    assert not json.loads(relay.stdout.readline())["result"]["isError"]
    assert ((chat := mux.client.info("a"))["cwd"], chat["startedBy"]) == (str(mux.folder), None)


def test_an_agent_gets_the_server_at_every_start_and_learns_of_it_once(mux):
    first = mux.report(mux.new())
    mux.client.stop("a")
    second = mux.report("a")
    assert [[server["name"] for server in each["session"]["mcpServers"]] for each in (first, second)] == [
        ["acpmux"]
    ] * 2
    assert (first["prompt"][0]["text"], len(second["prompt"])) == (INTRODUCTION, 1)
    assert all(tool in INTRODUCTION for tool in TOOLS)


def test_a_parent_is_told_once_when_a_child_needs_the_person_finishes_or_fails(mux):
    parent = acting(mux, mux.new("parent"))
    parent.new(name="child", cwd=mux.folder)
    parent.message("child", "@@tools edit@@ @@tools execute@@")
    assert "Use edit" in until_mail(mux, "parent", "needs the person")
    mux.client.allow("child")
    mux.until("child", "request_opened", "Use execute")
    mux.client.allow("child")
    assert "Its reply:\nedit" in until_mail(mux, "parent", "has finished")
    mux.run("daemon", "restart")
    parent.message("child", "@@error 429@@")
    until_mail(mux, "parent", "has failed")
    mux.kill_daemon()
    mux.say("parent", "nothing more came")
    assert len(mux.client.history("parent")) == 4
    assert refusal(parent.reply, mux.client.history("parent")[0]["promptId"], "x").reason == "validation.invalid"


def test_children_are_paged_and_pushed_to_an_attached_client_and_no_other_chat_is(mux):
    parent, _ = acting(mux, mux.new("parent")), mux.new("unrelated")
    parent.new(name="first", cwd=mux.folder)
    with Wire(mux.paths.socket) as wire:

        def pushed():
            while (message := wire.read())["method"] != "_acpmux/descendant":
                pass
            news = message["params"]
            return (news["session"]["name"], news["session"]["status"]) if "session" in news else news["removed"]

        wire.call("_acpmux/hello")
        wire.call("_acpmux/attach", sessionId="parent")
        assert pushed() == ("first", "idle")
        mux.say("unrelated", "not pushed")
        deep = acting(mux, "first").new(name="deep", cwd=mux.folder)["sessionId"]
        mux.client.submit("deep", "@@sleep@@")
        assert [pushed(), pushed()] == [("deep", "idle"), ("deep", "running")]
        page = mux.client.call("_acpmux/children", {"sessionId": "parent", "limit": 1})
        rest = mux.client.call("_acpmux/children", {"sessionId": "parent", "limit": 1, "cursor": page["nextCursor"]})
        assert [[chat["name"] for chat in each["sessions"]] for each in (page, rest)] == [["first"], ["deep"]]
        assert "nextCursor" not in rest and refusal(acting(mux, "deep").children, "parent").reason == "caller.refused"
        mux.client.remove("deep")
        while (news := pushed()) != deep:
            assert news[0] == "deep"


def test_a_parent_that_awaited_a_reply_is_not_told_of_it_however_late_its_connection_closes(mux):
    mux.client.submit(mux.new("parent"), "@@sleep@@")
    mux.until_status("parent", "running")
    (parent := acting(mux, "parent")).new(name="child", cwd=mux.folder)
    with ExitStack() as late:
        with mock.patch.object(Channel, "close", lambda channel: late.enter_context(channel.socket)):
            assert parent.send("child", "@@say here@@")["reply"] == "here"
        mux.client.cancel("parent")
        mux.settle()
    assert len(mux.client.history("parent")) == 1
