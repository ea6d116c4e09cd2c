"""Cursor's own requests for the person, turned into ACP's, and ACP's answers turned back into Cursor's.

Its question becomes a form, and its plan a permission request. So every front end shows them with no code of its own.
"""

from __future__ import annotations

import msgspec
from msgspec import Struct

from acpmux.wire.framing import Json, dig

_QUESTION = "cursor/ask_question"
_PLAN = "cursor/create_plan"
# Each id is also the outcome that Cursor expects for that choice.
_PLAN_OPTIONS = [
    {"optionId": "accepted", "name": "Accept the plan", "kind": "allow_once"},
    {"optionId": "rejected", "name": "Reject the plan", "kind": "reject_once"},
]


class _Choice(Struct):
    """One possible answer to a question."""

    id: str
    label: str


class _Question(Struct, rename="camel"):
    """One question, which becomes one field of the form."""

    id: str
    prompt: str
    options: list[_Choice]
    allow_multiple: bool | None = None


class _Questions(Struct):
    """The parameters of `cursor/ask_question`."""

    questions: list[_Question]
    title: str | None = None


class _Step(Struct):
    """One step of a plan."""

    content: str = ""


class _Phase(Struct):
    """A named group of steps."""

    name: str
    todos: list[_Step] = []


class _Plan(Struct, rename="camel"):
    """The parameters of `cursor/create_plan`."""

    tool_call_id: str
    plan: str
    name: str | None = None
    overview: str | None = None
    todos: list[_Step] = []
    phases: list[_Phase] | None = None


def _field(question: _Question) -> Json:
    choices = [{"const": choice.id, "title": choice.label} for choice in question.options]
    if question.allow_multiple:
        return {"type": "array", "title": question.prompt, "items": {"anyOf": choices}}
    return {"type": "string", "title": question.prompt, "oneOf": choices}


def _form(asked: _Questions) -> Json:
    fields = {question.id: _field(question) for question in asked.questions}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return {"mode": "form", "message": asked.title or "Cursor has a question", "requestedSchema": schema}


def _listed(heading: str, steps: list[_Step]) -> str:
    return "\n".join([f"{heading}:", *(f"- {step.content}" for step in steps)])


def _permission(plan: _Plan) -> Json:
    """A permission request that shows the whole plan as text."""
    passages = [plan.overview, plan.plan]
    if plan.todos:
        passages.append(_listed("Steps", plan.todos))
    passages += [_listed(phase.name, phase.todos) for phase in plan.phases or []]
    text = {"type": "text", "text": "\n\n".join(filter(None, passages))}
    tool_call = {
        "toolCallId": plan.tool_call_id,
        "title": f"Plan: {plan.name}" if plan.name else "Plan",
        "kind": "switch_mode",
        "content": [{"type": "content", "content": text}],
    }
    return {"toolCall": tool_call, "options": _PLAN_OPTIONS}


def as_acp(method: str, params: Json) -> tuple[str, Json]:
    """The method and parameters in ACP's terms. Any other request is left as it is. Raises msgspec.ValidationError."""
    if method == _QUESTION:
        return "elicitation/create", _form(msgspec.convert(params, _Questions))
    if method == _PLAN:
        return "session/request_permission", _permission(msgspec.convert(params, _Plan))
    return method, params


def _answers(result: Json) -> Json:
    """Cursor's outcome for ACP's response to a form."""
    if result.get("action") == "decline":
        return {"outcome": "skipped"}
    content = result.get("content")
    if result.get("action") != "accept" or not isinstance(content, dict):
        return {"outcome": "cancelled"}
    answers = [
        {"questionId": question, "selectedOptionIds": chosen if isinstance(chosen, list) else [chosen]}
        for question, chosen in content.items()
    ]
    return {"outcome": "answered", "answers": answers}


def result_for(method: str, result: Json) -> Json:
    """ACP's `result`, as an agent that asked with `method` expects it."""
    if method == _QUESTION:
        return {"outcome": _answers(result)}
    if method == _PLAN:
        return {"outcome": {"outcome": dig(result, "outcome", "optionId") or "cancelled"}}
    return result
