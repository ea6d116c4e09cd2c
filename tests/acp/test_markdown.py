"""The escaper alone, against a real CommonMark parser."""

import random
import re

import pytest

from acpmux.daemon.editors.escaping import OpenMessage
from acpmux.wire.markdown.blocks import Message, whole
from tests.acp.rendering import COMMONMARK, code, live

ACTIVE = ["<b>", "<img src=x>", "<div", "<!--", "![a](http://h/i)", "[a](javascript:x)", "<javascript:x>", "![a]"]
STARTS = ["", "", "", " ", "  ", "   ", "    ", "\t", "> ", ">", "- ", "-", "* ", "1. ", "2. ", "10) ", "-   ", "# "]
LINES = ["", "", "```", "```", "````", "~~~", "``` a|", "---", "--", "===", "-|-", "|-|", ":-", "[a]: data:x", "a|b"]
WORDS = [
    *("`", "`", "`", "``", "```", "\\", "|", " ", " ", "a", "1", "!", "[", "]", "(", ")", "<", ">", ":", '"', "~"),
    *(
        "`<b>`",
        "`a|<b>`",
        "](",
        "](http://h)",
        "](<",
        "](java&#115;cript&colon;x)",
        "http://h/",
        "<http://h",
        "<1",
        "@h.c>",
    ),
    *ACTIVE,
]


def soup(rng):
    def line():
        words = rng.choice(LINES) if rng.random() < 0.5 else "".join(rng.choices(WORDS, k=rng.randint(1, 5)))
        return "".join(rng.choices(STARTS, k=rng.choice([0, 1, 1, 2, 3]))) + words

    return "\n".join(line() for _ in range(rng.randint(1, 8)))


def document(rng, depth=0):
    """Lines as an agent means them, with live text in both its prose and its code."""
    lines = []
    for _ in range(rng.randint(1, 3)):
        active, kind = rng.choice(ACTIVE), rng.randrange(5 if depth < 2 else 3)
        if kind == 0:
            fence = rng.choice(["````", "~~~"])
            lines += [fence + "html", *rng.choices([active, "", "\tif a < b:", "```", "- `x", "a | b \\"], k=3), fence]
        elif kind == 1:
            lines += [f"Use `{active}`, not {rng.choice(ACTIVE[:2] + ACTIVE[4:])} or ``a ` |", f"b{active}\\``."]
        elif kind == 2:
            before = rng.choice([[f"## The `{active}` tag"], ["~~~", active, "~~~"], ["`a`", "==="], ["`a`", "***"]])
            lines += [*before, *rng.choice([[], [f"    {active}", "    a[0](b) `"]])]
        else:
            first, later = rng.choice([("> ", "> "), ("- ", "  "), ("1. ", "   "), ("12.  ", "     ")])
            lines += [(later if n else first) + line for n, line in enumerate(document(rng, depth + 1))]
        lines.append("")
    return lines


def streamed(rng, text, message):
    cuts = sorted(rng.choices(range(len(text) + 1), k=rng.choice([1, 4, len(text)])))
    return [*(message.feed(text[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)), message.end()]


def test_nothing_is_live_at_any_point_of_any_stream_and_no_word_is_lost():
    rng, were_live = random.Random(16), 0
    for _ in range(500):
        pieces = streamed(rng, text := soup(rng), Message())
        were_live += bool(live(text))
        assert "".join(pieces) == (unsplit := Message()).feed(text) + unsplit.end(), text
        assert not live(whole(text)), text
        for count in (len(pieces), rng.randrange(len(pieces))):
            assert not live("".join(pieces[:count])), text
        assert re.findall(r"[a-z]", re.sub("&lt;", "", "".join(pieces))) == re.findall(r"[a-z]", text)
    assert were_live > 200


def test_messages_are_inert_whether_an_editor_joins_them_or_not():
    rng = random.Random(17)
    for _ in range(300):
        message, shown, texts = None, [], [soup(rng) for _ in range(3)]
        for text in texts:
            shown.append("".join(streamed(rng, text, message := Message(message))))
        assert not any(map(live, ["".join(shown), "".join(shown[1:]), shown[2]])), texts


def test_code_comes_through_byte_for_byte():
    rng = random.Random(18)
    for _ in range(150):
        shown = "".join(streamed(rng, text := "\n".join(document(rng)), Message()))
        assert code(shown) == code(text) != [], text
        assert not live(shown), text


@pytest.mark.parametrize(
    "text",
    [
        "# Done!\n\n**Two** things: a < b, f(x) and a[0].\n\n1. one\n2. two\n   - [x] three\n\n---\n> so\n",
        'See [it](https://h/a_(b)?c=1&d "Title"), <https://h>, [a](a.py:12), [b](/app/[id]/b.ts:3) and [c](file:///c).',
        "| a | b |\n|:--|--:|\n| `<b>` | `c \\| d` |\n",
        "Run:\n\n    cat <a >b\n",
        "-     cat <a\n      cat <b\n-\n      cat <c\n\n>     cat <d\n",
    ],
)
def test_ordinary_markdown_is_unchanged(text):
    assert whole(text) == text


@pytest.mark.parametrize("text", ["<b>a</b>", "![a](http://h/i)", "[a](javascript:x)", "[a]: data:x", "a ` <i>"])
def test_what_was_live_is_shown_as_typed(text):
    assert "".join(each.content for each in COMMONMARK.parse(whole(text))[1].children) == text


def test_an_indent_that_an_editor_may_trim_or_take_for_a_quotes_lets_nothing_through():
    assert not live(whole(">     a\n>     b\n    > <b>")) and not live(whole(">\n    > <b>"))
    assert not live(whole("\n    <b>\n    <i>").strip())


def test_a_carriage_return_is_shown_wherever_the_chunks_are_cut():
    text = "a\rb\r\nc\r\r\nd\r"
    for cut in range(len(text) + 1):
        (stream := OpenMessage()).begin("agent_message_chunk", None)
        shown = "".join(map(stream.feed, (text[:cut], "", text[cut:])))
        assert stream.holds_text
        assert shown + stream.end()[0]["content"]["text"] == "a␍b\nc␍\nd␍"


@pytest.mark.parametrize("start", ["`", "[a](", "<http://", "```", "- "])
def test_what_never_closes_is_not_held_without_bound(start):
    message = Message()
    shown = message.feed(start) + "".join(message.feed("-" * 1000) for _ in range(40))
    assert shown.count("-") > 20_000
