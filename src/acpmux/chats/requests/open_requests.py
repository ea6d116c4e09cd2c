"""Permission requests and questions: stored, shown to every client, and answered once."""

from __future__ import annotations

from contextlib import suppress
from typing import cast

import msgspec

from acpmux.agents import catalog
from acpmux.agents.asking import pi
from acpmux.agents.catalog import Spec
from acpmux.chats import own_settings
from acpmux.chats import turn_events as on
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.prompts import steering
from acpmux.chats.requests import answers, cursor_requests, denials, inquiries, policies
from acpmux.chats.requests.judgements import Judgements
from acpmux.chats.requests.matching.actions import read_action
from acpmux.store.config import Config
from acpmux.wire import acp, link, results
from acpmux.wire.display import tool_calls
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.events import Asked, RequestOpened
from acpmux.wire.framing import Json, RequestId, dig
from acpmux.wire.results import Option

REMEMBER: Option = {"optionId": "acpmux.always", "name": "Always allow", "kind": "allow_always"}
"""What an editor is offered in place of an agent's own lasting allowance. The daemon then adds a rule."""


def read_permission(params: Json, known_calls: dict[str, Json]) -> Asked:
    """A permission request as front ends show it. Raises msgspec.ValidationError."""
    asked = msgspec.convert(params, acp.RequestPermission)
    given = pi.tool_call_in(asked.tool_call) or asked.tool_call
    tool_call = tool_calls.with_earlier(known_calls.get(str(given.get("toolCallId")), {}), given)
    options: list[Option] = [
        {"optionId": option.option_id, "name": option.name, "kind": option.kind} for option in asked.options
    ]
    title = str(tool_call.get("title") or tool_call.get("kind") or "a tool call")
    return {"kind": "permission", "title": title, "options": options, "toolCall": tool_call}


def read_question(params: Json) -> Asked:
    """A question as front ends show it. Raises msgspec.ValidationError."""
    asked = msgspec.convert(params, acp.CreateElicitation)
    question: Asked = {"kind": "question", "title": asked.message, "options": []}
    if asked.mode == "url":
        question["url"] = asked.url or ""
    else:
        question["schema"] = params.get("requestedSchema") or {}
    return question


def open_request(
    chat: Chat, change: Change, config: Config, agent_id: RequestId, method: str, shown: Asked, judgements: Judgements
) -> None:
    """Stores a request, and lets the policy answer it. Raises Unjudged.

    The agent's own frame must be the last event in the log, since `frame_of` looks for it there.
    """
    request = on.Request(change.progress.last_seq + 1, shown["kind"], agent_id, method)
    spec = _spec(change, config)
    if spec and spec.keeps_allowances and request.kind == "permission":
        shown = shown | {"options": policies.revocable(shown["options"], shown["toolCall"])}
    change.log("request_opened", {"requestId": request.id, **shown})
    change.touch()
    change.apply(on.RequestOpened(request))
    apply_policy(chat, change, config, request, shown, judgements)


def _spec(change: Change, config: Config) -> Spec | None:
    with suppress(AcpmuxError):
        return catalog.find(config, change.record.agent)
    return None


def apply_policy(
    chat: Chat, change: Change, config: Config, request: on.Request, shown: Asked, judgements: Judgements
) -> None:
    """Answers the request if a rule or the policy decides it. Raises Unjudged."""
    if request.kind != "permission":
        return
    inquiry = inquiries.about(chat, change, _spec(change, config), shown["toolCall"])
    judgement = judgements.of(inquiry)
    inquiries.note_shell_folders(chat, change, inquiry, judgement)
    verdict = policies.with_always(judgement.verdict, change.record, shown["toolCall"])
    by = "rule" if verdict.rules else "policy"
    reason = verdict.reason if verdict.rules else None
    if verdict.effect == "deny":
        if reason and request in change.state.requests:
            denials.keep(change, denials.rules_reason(shown["title"], reason), by_person=False)
        change.apply(on.RequestDecided(request, policies.denial(shown["options"]), by, reason))
    elif verdict.effect == "allow":
        # A lasting allowance would outlive a narrowing of the policy, so only the widest policy falls back on one.
        kinds = ["allow_once", "allow_always"] if change.record.policy == "approve-all" else ["allow_once"]
        option = policies.pick(shown["options"], *kinds)
        if option:
            change.apply(on.RequestDecided(request, policies.outcome(option), by, reason))


def shown(chat: Chat, request: on.Request) -> RequestOpened:
    """The request as front ends show it, read from the log."""
    return chat.rows.log.request_opened(request.seq)


def frame_of(chat: Chat, request: on.Request) -> Json:
    """The agent's request, in ACP's terms."""
    frame = chat.rows.log.get(request.seq - 1).frame
    method, params = cursor_requests.as_acp(frame["method"], frame["params"])
    return {"method": method, "params": params}


def pending(chat: Chat) -> list[results.Request]:
    """The chat's open requests."""
    named = {"sessionId": chat.id, "name": chat.record.name, "machine": link.LOCAL}
    return [cast(results.Request, {**named, **shown(chat, request)}) for request in chat.state.requests]


def find(chat: Chat, request_id: str | None) -> on.Request:
    """The open request with this id or, with no id, the only one."""
    still_open = chat.state.requests
    name = chat.record.name
    if request_id is None and len(still_open) > 1:
        listed = ", ".join(f"{request.id} ({shown(chat, request)['title']})" for request in still_open)
        raise AcpmuxError("request.ambiguous", f"{name} has several open requests. Name one: {listed}")
    for request in still_open:
        if request_id is None or request.id == request_id.lower():
            return request
    which = f"request {request_id}: it was answered or cancelled, or never made" if request_id else "request"
    raise AcpmuxError("resource.not_found", f"{name} has no open {which}.")


def _decide(
    chat: Chat, request: on.Request, result: Json, outcome: str, remember: str = "", message: str = ""
) -> results.Decision:
    """Stores the person's answer.

    `remember` is the fingerprint of a call that is allowed from now on, and `message` the reason for a denial.
    """
    asked = shown(chat, request)
    for_agent = denials.persons_reason(asked["title"], message) if message else ""
    # An agent that goes on after a denial should have the reason before its next step, and not only when it stops.
    if for_agent and steering.can_steer(chat):
        steering.begin(chat, [{"type": "text", "text": for_agent}], None)
        for_agent = ""
    lasting = [option["optionId"] for option in asked["options"] if option["kind"] == "allow_always"]
    with chat.change() as change:
        if dig(result, "outcome", "optionId") in lasting:
            own_settings.expect_mode_change(chat, change)
        if for_agent:
            denials.keep(change, for_agent, by_person=True)
        change.apply(on.RequestDecided(request, result, "person", message or None))
        if remember:
            change.update(always_allowed=[*change.record.always_allowed, remember])
    return {"sessionId": chat.id, "requestId": request.id, "title": asked["title"], "outcome": outcome}


def _chosen(options: list[Option], option_id: str, kind: str) -> Option:
    """The option with this id, whose kind must start with `kind`: a slip must not turn a no into a yes."""
    fitting = [option for option in options if option["kind"].startswith(kind)]
    for option in fitting:
        if option["optionId"] == option_id:
            return option
    other = next((option for option in options if option["optionId"] == option_id), None)
    why = f"Option {option_id} is of kind {other['kind']}." if other else f"The request has no option {option_id}."
    listed = ", ".join(f"{option['optionId']} ({option['name']})" for option in fitting)
    raise invalid(f"{why} Choose from: {listed}." if fitting else f"{why} It has none of kind {kind}.")


def check_is_permission(chat: Chat, request: on.Request) -> None:
    if request.kind != "permission":
        raise invalid(f"{request.id} is a question. Use `acpmux answer {chat.record.name}`.")


def can_become_rule(chat: Chat, asked: Asked) -> bool:
    """Whether a permission request is of a kind that a rule can name and answer."""
    action = read_action(asked["toolCall"], chat.record.agent)
    is_nameable = action.kind not in ("read", "other") and not action.is_vague
    return is_nameable and policies.pick(asked["options"], "allow_once") is not None


def allow(chat: Chat, request: on.Request, *, always: bool, option_id: str | None = None) -> results.Decision:
    """Allows a request, and adds no rule. `always` takes the agent's lasting option, or has the call remembered."""
    check_is_permission(chat, request)
    asked = shown(chat, request)
    if option_id is None:
        kinds = ["allow_always", "allow_once"] if always else ["allow_once"]
        option = policies.pick(asked["options"], *kinds)
    else:
        option = _chosen(asked["options"], option_id, "allow_always" if always else "allow")
    if not option:
        lasting = policies.pick(asked["options"], "allow_always")
        raise invalid("The agent can only allow this for good: add --always." if lasting else "It can only be denied.")
    remember = policies.fingerprint(asked["toolCall"]) if always and option["kind"] == "allow_once" else ""
    outcome = "allowed always" if always or option["kind"] == "allow_always" else "allowed"
    return _decide(chat, request, policies.outcome(option), outcome, remember)


def deny(chat: Chat, request: on.Request, *, option_id: str | None = None, message: str = "") -> results.Decision:
    """Denies a permission request, or declines a question. The agent is told `message` as the reason."""
    options = shown(chat, request)["options"]
    if option_id is not None:
        return _decide(
            chat, request, policies.outcome(_chosen(options, option_id, "reject")), "denied", message=message
        )
    if request.kind == "question":
        return _decide(chat, request, {"action": "decline"}, "declined", message=message)
    return _decide(chat, request, policies.denial(options), "denied", message=message)


def answer(chat: Chat, request: on.Request, content: Json) -> results.Decision:
    """Answers a question. One that only asks the person to open an address has no form, and takes no content."""
    if request.kind != "question":
        raise invalid(f"{request.id} is a permission request. Use `acpmux allow` or `acpmux deny`.")
    schema = shown(chat, request).get("schema")
    content = answers.complete(schema, content)
    result: Json = {"action": "accept"}
    if schema is not None:
        result["content"] = content
    return _decide(chat, request, result, "answered")


def take_acp_answer(chat: Chat, request: on.Request, result: Json) -> None:
    """Takes an editor's response. One that decides nothing, as when its tab closes, leaves the request open."""
    if request.kind == "question":
        if result.get("action") in ("accept", "decline"):
            _decide(chat, request, result, "answered")
        return
    options: list[Option] = shown(chat, request)["options"]
    if dig(result, "outcome", "outcome") != "selected":
        return
    chosen = dig(result, "outcome", "optionId")
    if chosen in [option["optionId"] for option in options]:
        _decide(chat, request, result, "answered")
    elif chosen == REMEMBER["optionId"]:
        allow(chat, request, always=True)
