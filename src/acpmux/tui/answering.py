"""Deciding a permission request, and filling in a question's form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from acpmux.tui.dialogs import MenuChoice, Pick, Write
from acpmux.tui.interaction import FlowContext
from acpmux.wire.display import choices
from acpmux.wire.errors import AcpmuxError

if TYPE_CHECKING:
    from acpmux.wire.display.rows import Answer, Field, RequestRow


class Answering:
    """Sends the answer that the person chose, after a dialog for each field if it submits a form."""

    def __init__(self, context: FlowContext) -> None:
        self._ui = context.ui
        self._daemon = context.daemon
        self._typed: dict[tuple[str, str, str], str] = {}
        """What was typed for each chat, request and field, for when its dialog is opened again."""

    async def decide(self, chat_id: str, request: RequestRow, answer: Answer, *, with_reason: bool = False) -> None:
        """When the daemon refuses the value of one field, only that field is asked for again."""
        if answer["kind"] == "allow_always" and await self._allow_by_rules(chat_id, request):
            return
        method, params = choices.call_for(answer, chat_id, request.request_id)
        if with_reason:
            params["message"] = await self._ui.ask(Write(request.title, "", "Why not? The agent is told this."))
        fields = request.fields if answer["kind"] == "submit" else []
        unfilled = fields
        values: dict[str, Any] = {}
        problem = ""
        while True:
            for field in unfilled:
                values[field["name"]] = await self._fill(chat_id, request, field, problem)
            if fields:
                params["content"] = {name: value for name, value in values.items() if value is not None}
            try:
                await self._daemon.call(method, params)
                return
            except AcpmuxError as error:
                unfilled = [field for field in fields if field["name"] == error.details.get("field")]
                if not unfilled:
                    raise
                problem = error.message

    async def _allow_by_rules(self, chat_id: str, request: RequestRow) -> bool:
        """Let the person edit each proposed pattern, and allow by them. Returns False if none is proposed."""
        proposal = await self._daemon.ask("rule_propose", chat=chat_id, requestId=request.request_id)
        if not proposal["patterns"]:
            return False
        note = f"Requests that match this pattern are allowed {proposal['scope']}."
        patterns = [await self._ui.ask(Write("Always allow", proposed, note)) for proposed in proposal["patterns"]]
        params: dict[str, Any] = {"sessionId": chat_id, "requestId": request.request_id}
        rules = [pattern for pattern in patterns if pattern.strip()]
        if rules:
            params["rules"] = rules
        decision = await self._daemon.call("_acpmux/allow", params)
        if "advice" in decision:
            self._ui.tell(decision["advice"])
        return True

    async def _fill(self, chat_id: str, request: RequestRow, field: Field, problem: str) -> Any:
        """Ask for one field's value. None leaves the field out."""
        note = "\n".join(filter(None, [problem, field["label"], field["description"]]))
        if field["kind"] == "many":
            return await self._pick_many(request.title, field, note)
        if field["kind"] == "boolean" or field["choices"]:
            return await self._pick_one(request.title, field, note)
        key = chat_id, request.request_id, field["name"]
        default = "" if field["default"] is None else str(field["default"])
        dialog = Write(request.title, self._typed.get(key, default), note)
        try:
            return await self._ui.ask(dialog) or None
        finally:
            self._typed[key] = dialog.editor.text

    async def _pick_one(self, title: str, field: Field, note: str) -> Any:
        options: list[tuple[MenuChoice, Any]]
        if field["kind"] == "boolean":
            options = [(MenuChoice("Yes"), True), (MenuChoice("No"), False)]
        else:
            options = [(MenuChoice(choice["label"]), choice["value"]) for choice in field["choices"]]
        cursor = next((index for index, (_, value) in enumerate(options) if value == field["default"]), 0)
        if not field["required"]:
            options.append((MenuChoice("Skip"), None))
        return await self._ui.pick(title, options, cursor, note)

    async def _pick_many(self, title: str, field: Field, note: str) -> list[str]:
        """Each pick ticks or unticks a value, until the person picks Done."""
        listed = field["choices"]
        ticked = set(field["default"] if isinstance(field["default"], list) else ())
        cursor = 0
        while True:
            entries = [
                MenuChoice(f"[{'x' if choice['value'] in ticked else ' '}] {choice['label']}") for choice in listed
            ]
            cursor = await self._ui.ask(Pick(title, [*entries, MenuChoice("Done")], cursor, note))
            if cursor == len(listed):
                return [choice["value"] for choice in listed if choice["value"] in ticked]
            ticked ^= {listed[cursor]["value"]}
