"""How each kind of row looks. A sign goes with every colour, for a terminal that has none."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rich.text import Text
from textual.strip import Strip

from acpmux.tui import lines
from acpmux.tui.lines import Passage, led, one_line, wrapped
from acpmux.wire.display import rows
from acpmux.wire.display.rows import Row

_TOOL_SIGNS = {
    "pending": ("○", "dim"),
    "in_progress": ("●", "yellow"),
    "completed": ("✓", "green"),
    "failed": ("✗", "red"),
    "cancelled": ("-", "dim"),
}
_STEP_SIGNS = {"completed": ("[x] ", "dim"), "in_progress": ("[>] ", "bold"), "pending": ("[ ] ", "")}
_OUTCOMES = {
    "open": ("Waits for you", "bold yellow"),
    "allowed": ("Allowed", "dim"),
    "allowed_always": ("Always allowed", "dim"),
    "denied": ("Denied", "red"),
    "answered": ("Answered", "dim"),
    "declined": ("Declined", "red"),
    "cancelled": ("Not answered", "dim"),
}
_FOLDED_DIFF_LINES = 8
_FOLDED_TEXT_LINES = 12


class Look(NamedTuple):
    """All that decides how a row is drawn, apart from the row itself."""

    width: int
    unfolded: bool
    buttons: tuple[str, ...]
    hurried: bool
    """Whether this is the first paint, where a reply is plain text because Markdown and a lexer are slow to load."""


def is_foldable(row: Row) -> bool:
    return isinstance(row, rows.ThoughtRow | rows.ToolRow | rows.RequestRow | rows.PromptRow | rows.MailRow)


def is_step(row: Row) -> bool:
    """Whether a row is one step of the agent's work. Such rows are drawn with no gap between them."""
    return isinstance(row, rows.ThoughtRow | rows.ToolRow | rows.RequestRow | rows.NoteRow)


def _pictures(images: list[rows.Picture]) -> list[Passage]:
    return [(f"[{image['mimeType']}: `acpmux web` shows it]", "dim") for image in images]


def passages(row: Row) -> Iterator[Passage]:
    """All that a row says, with no layout: for reading it whole, and for copying."""
    match row:
        case rows.ToolRow():
            yield from lines.of_parts(row.parts)
            yield from _pictures(row.images)
        case rows.RequestRow():
            yield from lines.of_parts([*row.parts, *row.given])
            if row.url:
                yield f"Open this yourself, if you trust it: {row.url}", ""
        case rows.PlanRow():
            for entry in row.entries:
                sign, style = _STEP_SIGNS[entry["status"]]
                yield sign + entry["text"], style
        case rows.ImageRow():
            yield from _pictures([row.image])
        case rows.MailRow():
            yield row.message["body"], ""
        case _:
            yield row.text, ""


def whole(row: Row) -> Iterator[Passage]:
    """A row's `passages`, with a request's form, and with the title where the passages would not say it."""
    if isinstance(row, rows.ToolRow | rows.RequestRow):
        title = " ".join(row.title.removesuffix("…").split())
        commands = (" ".join(part["text"].split()) for part in row.parts if part["kind"] == "command")
        is_repeated = any(command.startswith(title) for command in commands)
        if not is_repeated and (isinstance(row, rows.RequestRow) or not row.parts):
            yield row.title, "bold"
    yield from passages(row)
    if isinstance(row, rows.RequestRow) and row.outcome == "open":
        yield from ((f"  {each['label']}", "dim") for each in row.fields)


def _cut(drawn: list[Strip], most: int, width: int) -> list[Strip]:
    if len(drawn) <= most + 1:
        return drawn
    return [*drawn[:most], one_line(Text(f"… {len(drawn) - most} more lines", "dim"), width)]


def _prompt(row: rows.PromptRow, width: int, unfolded: bool) -> list[Strip]:
    note = [("(put into the running turn)", "dim")] if row.steered else []
    drawn = wrapped([*([(row.text, "bold")] if row.text else []), *_pictures(row.images), *note], width - 2)
    return led(drawn if unfolded else _cut(drawn, _FOLDED_TEXT_LINES, width - 2), "> ", style="bold cyan")


def _thought(row: rows.ThoughtRow, width: int, unfolded: bool) -> list[Strip]:
    if unfolded:
        return led(wrapped([(row.text.strip(), "dim italic")], width - 2), "▾ ", style="dim")
    gist = row.text.strip().partition("\n")[0][:width].replace("**", "")
    return [one_line(Text(f"▸ Thought: {gist}", "dim italic"), width)]


def _tool(row: rows.ToolRow, width: int, unfolded: bool) -> list[Strip]:
    sign, style = _TOOL_SIGNS[row.status]
    heading = Text.assemble((f"{sign} ", style), row.title)
    if row.status in ("failed", "cancelled"):
        heading.append(f" ({row.status})", style)
    if row.added or row.removed:
        heading.append_tokens([(f" +{row.added}", "green"), (f" -{row.removed}", "red")])
    if unfolded:
        body = wrapped([*passages(row)] or [(row.title, "")], width - 4)
    else:
        changes = [each for part in row.parts if part["kind"] == "diff" for each in lines.diff(part["text"])]
        shown = changes if row.status == "completed" else []  # until the call completes, its request shows the diff
        body = _cut(wrapped((each for each in shown if each[0][:1] != "@"), width - 4), _FOLDED_DIFF_LINES, width - 4)
    return [one_line(heading, width), *led(body, "  │ ", "  │ ", "dim")]


def _request(row: rows.RequestRow, width: int, unfolded: bool) -> list[Strip]:
    outcome, style = _OUTCOMES[row.outcome]
    by = {"policy": " by the policy", "rule": " by a rule"}.get(row.by or "", "")
    body = [*(passages(row) if unfolded else lines.of_parts(row.given))]
    if row.reason:
        body.append((row.reason, "dim"))
    heading = one_line(Text(f"? {outcome}{by}: {row.title}", style), width)
    return [heading, *led(wrapped(body, width - 4), "  │ ", "  │ ", "dim")]


def _mail(row: rows.MailRow, look: Look) -> list[Strip]:
    message, width = row.message, look.width
    if message["kind"] == "notice":
        who = f"About {message['fromName']}"
    elif row.incoming:
        who = f"From {message['fromName'] or 'you'}"
    else:
        who = f"To {message['toName'] or 'you'}"
    states = [None if message["state"] == "delivered" else message["state"], message["reason"]]
    notes = ["typed by you"] if message["byPerson"] and message["from"] else []
    notes += filter(None, states)
    heading = Text.assemble((who, "bold magenta"), ("".join(f" · {each}" for each in notes).replace("_", " "), "dim"))
    buttons = Text()
    for label in look.buttons:
        buttons.append(Text.assemble((label, "underline"), meta={"button": label})).append(" ")
    gone = message["state"] in ("unsent", "retracted")
    body = wrapped([(message["body"], "dim strike" if gone else "")], width - 2)
    return [
        *led([one_line(heading, width - 2)], "╭ ", style="magenta"),
        *led(body if look.unfolded else _cut(body, _FOLDED_TEXT_LINES, width - 2), "│ ", "│ ", "magenta"),
        *led([one_line(buttons, width - 2)], "╰ ", style="magenta"),
    ]


def _reply(row: rows.ReplyRow, width: int) -> list[Strip]:
    from acpmux.tui.page import markdown  # imported late, to keep the first paint quick

    return markdown.lines_of(row.text, width)


def _body(row: Row, look: Look) -> list[Strip]:
    width, unfolded = look.width, look.unfolded
    match row:
        case rows.PromptRow():
            return _prompt(row, width, unfolded)
        case rows.ReplyRow():
            return wrapped([(row.text.strip(), "")], width) if look.hurried else _reply(row, width)
        case rows.ThoughtRow():
            return _thought(row, width, unfolded)
        case rows.ToolRow():
            return _tool(row, width, unfolded)
        case rows.RequestRow():
            return _request(row, width, unfolded)
        case rows.MailRow():
            return _mail(row, look)
        case rows.PlanRow():
            return wrapped([("Plan", "bold"), *passages(row)], width)
        case rows.NoteRow():
            return led(wrapped([(row.text, "dim")], width - 2), "· ", style="dim")
        case rows.EndRow():
            sign, style = ("✗ ", "red") if row.error else ("· ", "yellow")
            return led(wrapped([(row.text, style)], width - 2), sign, style=style) if row.text else []
        case rows.ImageRow():
            return wrapped(passages(row), width)


def draw(row: Row, look: Look) -> list[Strip]:
    drawn = _body(row, look)
    if row.clipped and (look.unfolded or not is_foldable(row)) and not isinstance(row, rows.ImageRow):
        more = Text.assemble(("… ", "dim"), ("view it whole", "underline"), meta={"button": "view"})
        return [*drawn, one_line(more, look.width)]
    return drawn
