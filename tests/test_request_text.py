"""A request shows all that allowing it allows, once, and the person can choose among the agent's options."""

import json

import pytest

from acpmux.cli.output import request_text
from acpmux.wire.display import choices

DIFF = {"type": "diff", "path": "/p/f", "oldText": "keep\nold\n", "newText": "keep\nnew\n"}
SHOWN_DIFF = ["/p/f", "@@ -1,2 +1,2 @@", " keep", "-old", "+new"]


def text(words):
    return [{"type": "content", "content": {"type": "text", "text": words}}]


def options(*kinds):
    return [{"optionId": f"o{n}", "name": f"Name {n}", "kind": kind} for n, kind in enumerate(kinds)]


def offered(*kinds):
    return choices.offered({"kind": "permission", "requestId": "r1", "options": options(*kinds)}, "chat")


def lines(call, whole=True):
    shown = request_text.details({"toolCall": {"title": "T"} | call, "machine": "local", "name": "a"}, whole=whole)
    return [line[4:] for line in shown.splitlines()]


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        ({"rawInput": {"command": "git", "args": ["status", "a b"]}}, ["$ git status 'a b'"]),
        ({"rawInput": {"command": ["sh", "-c", "a; b"], "env": {"X": "1"}}}, ["$ sh -c 'a; b'", 'env: {"X": "1"}']),
        ({"rawInput": {"cmd": "rm -r build"}, "content": text("Tidy up")}, ["cmd: rm -r build", "Tidy up"]),
        (
            {"rawInput": {"cmd": "rm", "dry_run": False}, "content": text("format")},
            ["cmd: rm", "dry_run: false", "format"],
        ),
        ({"rawInput": "drop table t", "content": text("Query")}, ["input: drop table t", "Query"]),
        ({"kind": "delete", "locations": [{"path": "/etc/hosts"}]}, ["/etc/hosts"]),
        (
            {"rawInput": {"from": "/a", "to": "/b"}, "locations": [{"path": "/b"}, {"path": "/a"}]},
            ["from: /a", "to: /b", "/b", "/a"],
        ),
        ({"rawInput": {"patch": "+other"}, "content": [DIFF]}, ["patch: +other", *SHOWN_DIFF]),
    ],
)
def test_no_input_and_no_path_is_hidden(call, shown):
    assert lines(call) == shown


@pytest.mark.parametrize(
    "given",
    [
        {"file_path": "/p/f", "old_string": "old", "new_string": "new", "replace_all": False},
        {"file_path": "/p/f", "content": "keep\nnew\n"},
        {"filepath": "/p/f", "diff": "Index: /p/f\n===\n--- /p/f\n+++ /p/f\n@@ -1,2 +1,2 @@\n keep\n-old\n+new\n"},
    ],
)
def test_an_edits_input_is_not_repeated_beside_its_diff(given):
    assert lines({"rawInput": given, "content": [DIFF], "locations": [{"path": "/p/f"}]}) == SHOWN_DIFF


def test_a_description_is_shown_once_and_long_content_cannot_push_the_input_out():
    assert lines({"rawInput": {"command": "ls", "description": "List"}, "content": text("List")}) == ["$ ls", "List"]
    assert lines({"rawInput": {"cmd": "rm x"}, "content": text("fine\n" * 99)}, whole=False)[0] == "cmd: rm x"


@pytest.mark.parametrize(
    ("kinds", "listed"),
    [
        (["allow_once", "allow_always", "reject_once"], False),
        (["allow_once", "reject_once", "reject_once"], True),
        (["allow_always", "reject_once"], True),
        (["allow_once", "reject_always"], True),
        (["allow_once", "allow_always", "reject_once", "reject_always"], True),
    ],
)
def test_options_are_listed_only_when_they_carry_a_choice(kinds, listed):
    assert request_text.needs_listing(offered(*kinds)) == listed


def test_always_is_added_only_where_it_is_clear_what_it_allows():
    assert [each["name"] for each in offered("allow_once")] == ["Name 0", "Always allow", "Deny"]
    assert [each["name"] for each in offered("allow_once", "allow_once")] == ["Name 0", "Name 1", "Deny"]


def test_an_option_is_chosen_by_id_and_only_with_the_verb_that_fits_its_kind(mux):
    asked = {"toolCall": {"title": "T"}, "options": options("allow_once", "allow_once", "reject_once", "reject_once")}
    mux.client.submit(mux.new(), f"@@ask {json.dumps(asked)}@@" * 2)
    first = mux.until("a", "request_opened")
    assert "--option o1   # Name 1 [allow once]" in mux.run("pending").stdout
    for words in (["allow", "--option=o2"], ["deny", "--option=o1"], ["allow", "--always", "--option=o1"]):
        assert "is of kind" in mux.error(*words, "a")["message"]
    assert "o0 (Name 0), o1 (Name 1)" in mux.error("allow", "a", "--option", "x")["message"]
    mux.run("allow", "a", "--option", "o1")
    mux.until("a", "request_opened", since=first["seq"])
    mux.run("deny", "a", "--option", "o3")
    mux.settle()
    assert mux.client.history("a")[0]["reply"] == "chose o1chose o3"
