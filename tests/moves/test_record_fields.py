"""Each field of a chat's record either travels with a move or belongs to one machine, and someone has decided which."""

from acpmux.store import chats
from acpmux.store.chats import Record

TRAVELLING = [
    *("id", "name", "agent", "cwd", "policy", "created_at", "creation_key", "title", "draft", "tags", "epoch"),
    *("spawned_by", "started_by", "delegator", "holds", "depth", "elders", "origin", "sandboxed", "base"),
    *("settings", "shown_mode", "shown_model", "has_started", "agent_session", "agent_has_memory", "fork_of"),
    *("memory", "recap", "notice", "marks", "alert_error", "spent", "secrets", "knows_all_secrets"),
]


def test_each_field_is_declared_once_as_travelling_or_as_one_machines():
    declared = [*TRAVELLING, *chats._KEPT_FOR_RETURN, *chats._VOID_AFTER_MOVE]
    way_out = (
        "A field that names a machine's folders, programs or keys, or what the person allowed there, goes into a list "
        "in store/chats.py. Any other goes into TRAVELLING, and another machine can then choose its value."
    )
    assert sorted(declared) == sorted(Record.__struct_fields__), way_out


def test_a_chat_that_comes_back_keeps_the_elders_that_it_left_with():
    before = Record("id", "a", "demo", "/here", "ask", 0, elders=["parent"])
    assert chats.localized(Record("id", "a", "demo", "/there", "ask", 0), before).elders == ["parent"]
