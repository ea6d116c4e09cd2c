"""What needs no daemon."""

from rich.cells import cell_len

from acpmux.tui import lines
from acpmux.tui.chats import Chats
from acpmux.tui.page import markdown


def listed(name, status, at=0, parent=None, depth=0):
    session = {"sessionId": name, "status": status, "activeAt": at, "startedBy": parent, "spawnedBy": None}
    return {"session": session, "depth": depth, "needsPerson": status == "waiting"}


def take(chats, changed, order=None):
    chats.take({"cursor": "c", "order": order, "changed": changed, "machines": [], "moves": []})


def test_chats_that_stopped_long_ago_leave_the_tree_unless_open_or_a_parent():
    everyone = [listed(str(number), "closed", number) for number in range(1000)]
    everyone.insert(1, listed("child", "running", parent="0", depth=1))
    take(chats := Chats(), everyone, [each["session"]["sessionId"] for each in everyone])
    latest = ["995", "996", "997", "998", "999"]
    assert chats.tree(None) == ["0", "child", *latest]
    assert chats.tree("7") == ["0", "child", "7", *latest]
    assert chats.beside("7", 1) == "995"
    take(chats, [listed("8", "waiting", 8), listed("child", "closed", parent="0", depth=1)])
    assert (chats.tree("7"), chats.blocked) == (["7", "8", *latest], {"8"})


def test_wide_text_wraps_between_words_and_a_narrow_table_loses_nothing():
    drawn = [line.text.rstrip() for line in lines.wrapped([("✅ 完成 all tests pass now", "")], 15)]
    assert drawn == ["✅ 完成 all", "tests pass now"]
    table = [line.text for line in markdown.lines_of(f"| a | b |\n|-|-|\n| {'x' * 60} | {'語' * 30} |", 40)]
    assert max(map(cell_len, table)) <= 40
    assert ["".join(table).count(letter) for letter in "x語"] == [60, 30]
