"""Deciding a permission request, and filling in a question's form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from acpmux.tui.dialogs import MenuChoice, Pick, Write
from acpmux.tui.flows import pick
from acpmux.wire.errors import AcpmuxError

if TYPE_CHECKING:
    from acpmux.tui.app import Tui
    from acpmux.wire.rows import Answer, Field, RequestRow


async def _fill(app: Tui, chat_id: str, request: RequestRow, field: Field, problem: str) -> Any:
    """None leaves the field out."""
    title = request.title
    note = "\n".join(filter(None, [problem, field["label"], field["description"]]))
    choices: list[tuple[MenuChoice, Any]] = [(MenuChoice(each["label"]), each["value"]) for each in field["choices"]]
    if field["kind"] == "many":
        chosen, cursor = set(field["default"] if isinstance(field["default"], list) else ()), 0
        while True:
            marked = [MenuChoice(f"[{'x' if value in chosen else ' '}] {option.label}") for option, value in choices]
            if (cursor := await app.ask(Pick(title, [*marked, MenuChoice("Done")], cursor, note))) == len(choices):
                return [value for _, value in choices if value in chosen]
            chosen ^= {choices[cursor][1]}
    if field["kind"] == "boolean":
        choices = [(MenuChoice("Yes"), True), (MenuChoice("No"), False)]
    if choices:
        default = next((number for number, (_, value) in enumerate(choices) if value == field["default"]), 0)
        return await pick(app, title, choices + [(MenuChoice("Skip"), None)] * (not field["required"]), default, note)
    key = chat_id, request.request_id, field["name"]
    dialog = Write(title, app.answers.get(key, "" if field["default"] is None else str(field["default"])), note)
    try:
        return await app.ask(dialog) or None
    finally:
        app.answers[key] = dialog.editor.text


async def decide(app: Tui, chat_id: str, request: RequestRow, answer: Answer) -> None:
    """A row is its machine's word, so it chooses neither the method nor the chat."""
    kind = answer["kind"]
    method = "answer" if kind == "submit" else "allow" if kind.startswith("allow") else "deny"
    params = {key: value for key, value in answer["params"].items() if key in ("optionId", "always")}
    params |= {"sessionId": chat_id, "requestId": request.request_id}
    fields = request.fields if kind == "submit" else []
    unfilled, values, problem = fields, dict[str, Any](), ""
    while True:
        for field in unfilled:
            values[field["name"]] = await _fill(app, chat_id, request, field, problem)
        content = {"content": {name: value for name, value in values.items() if value is not None}} if fields else {}
        try:
            await app.daemon.call(f"_acpmux/{method}", params | content)
        except AcpmuxError as error:
            unfilled, problem = [each for each in fields if each["name"] == error.details.get("field")], error.message
            if not unfilled:
                raise
        else:
            return
