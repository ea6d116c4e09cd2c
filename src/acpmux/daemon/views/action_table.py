"""Every action, declared once: its label, its method, when it applies, and what a front end asks first.

A new entry in `ACTIONS` appears in the palettes and menus of the terminal UI and the web app, with no code there.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from acpmux.daemon.views.action_forms import (
    Form,
    ask_to_pick,
    ask_to_write,
    make_choice,
    make_label,
    move_form,
)
from acpmux.wire import link, methods
from acpmux.wire.display.actions import Action, ActionId
from acpmux.wire.display.summaries import working_folder
from acpmux.wire.errors import SETUP_FAILED
from acpmux.wire.framing import Json
from acpmux.wire.methods import Method, diff, environment, gc, lineage, mail, projects, rules, views
from acpmux.wire.results import Chat
from acpmux.wire.way_out import WayOut


@dataclass
class Situation:
    """All that decides which actions apply to a chat. It needs no call to the chat's machine."""

    chat: Chat
    in_move: bool
    """This daemon is driving a move of the chat."""
    can_call_off: bool
    destinations: dict[str, bool]
    """The machines that the chat could move to, each with whether its link is up. Those with a link come first."""
    can_make_machine: bool
    """There is no other machine, and a provider could make one."""
    has_shell: bool
    """The caller has sent its shell's variables."""

    @property
    def is_local(self) -> bool:
        return self.chat["machine"] == link.LOCAL

    @property
    def busy(self) -> bool:
        return self.chat["status"] in ("running", "waiting")

    @property
    def reachable(self) -> bool:
        return self.chat["status"] != "unreachable" and "transferredTo" not in self.chat

    @property
    def settled(self) -> bool:
        """The chat can be reached, and is not frozen for a move."""
        return self.reachable and self.chat["status"] != "moving"

    @property
    def movable(self) -> bool:
        return self.settled and not self.in_move

    @property
    def setup_failed(self) -> bool:
        error = self.chat["error"]
        return error is not None and error["reason"] == SETUP_FAILED

    def on_chat(self, **more: object) -> Json:
        """The parameters of a call about this chat."""
        return {"sessionId": self.chat["sessionId"], **more}


@dataclass(frozen=True)
class Declared:
    """One action. It is offered only if it `applies`, the caller may call `method`, and the chat's machine has that."""

    text: str
    method: Method[Any, Any]
    applies: Callable[[Situation], object]
    form: Callable[[Situation], Form] = lambda now: Form(now.on_chat())
    shows: tuple[str, ...] = ()
    """The keys of the method's result whose text a front end shows. It shows `advice` without being told."""


def _never(now: Situation) -> bool:
    return False


def _can_resume(now: Situation) -> bool:
    status = now.chat["status"]
    is_paused = (status == "failed" and not now.setup_failed) or (status == "closed" and now.chat["queued"] > 0)
    return now.settled and (is_paused or bool(now.chat.get("heldFrom")))


def _can_remove(now: Situation) -> bool:
    return "transferredTo" in now.chat or (now.chat["status"] != "moving" and not now.in_move)


def _move_away(now: Situation) -> Form:
    if not now.destinations:
        warning = "There is no other machine, so your provider makes one. That may cost money."
        return move_form(now.chat, {"create": True}, confirm=make_label("confirm.create", warning))
    if len(now.destinations) == 1:
        return move_form(now.chat, {"target": next(iter(now.destinations))})
    choices = [
        make_choice(make_label(None, name), {"target": name}, "" if is_linked else "unreachable")
        for name, is_linked in now.destinations.items()
    ]
    return move_form(now.chat, {}, ask_to_pick(make_label("ask.machine", "To which machine?"), choices))


def _call_off(now: Situation) -> Form:
    """A move is called off by a move to where the chat is."""
    return Form({"chat": now.chat["sessionId"], "target": now.chat["machine"]})


def _rename(now: Situation) -> Form:
    return Form(now.on_chat(), [ask_to_write(make_label("ask.name", "New name"), "name", now.chat["name"])])


def _change_folder(now: Situation) -> Form:
    question = make_label("ask.folder", "The folder that it works in from now on")
    return Form(now.on_chat(), [ask_to_write(question, "values.cwd", now.chat["cwd"])])


def _add_rule(now: Situation) -> Form:
    chat_id = now.chat["sessionId"]
    effects = [
        make_choice(make_label(f"choice.{effect}", effect.title()), {"effect": effect})
        for effect in ("allow", "ask", "deny")
    ]
    scopes = [
        make_choice(make_label("choice.project", "In this project"), {"projectOf": chat_id}, now.chat["project"]),
        make_choice(make_label("choice.chat", "In this chat"), {"chat": chat_id}),
        make_choice(make_label("choice.everywhere", "Everywhere"), {}),
    ]
    pattern = make_label("ask.pattern", "A pattern, such as pytest *, edit:src/**, mcp:github or host:example.com")
    asks = [
        ask_to_pick(make_label("ask.effect", "What should the rule do?"), effects),
        ask_to_write(pattern, "pattern", ""),
        ask_to_pick(make_label("ask.scope", "Where should it hold?"), scopes),
    ]
    return Form({}, asks)


def _remove(now: Situation) -> Form:
    warning = "This deletes the chat and its history for good, on every machine."
    return Form(now.on_chat(), confirm=make_label("confirm.remove", warning))


ACTIONS: dict[ActionId, Declared] = {
    "cancel": Declared(
        "Cancel the turn", methods.CANCEL, lambda now: now.reachable and (now.busy or now.chat.get("subagents"))
    ),
    "resume": Declared("Resume", methods.RESUME, _can_resume),
    "set_up": Declared(
        "Run the set-up again",
        projects.SET_UP,
        applies=lambda now: now.settled and now.setup_failed,
        form=lambda now: Form({"chat": now.chat["sessionId"]}),
    ),
    "skip_setup": Declared(
        "Go on without the set-up",
        projects.SET_UP,
        applies=lambda now: now.settled and (now.setup_failed or now.chat.get("settingUp")),
        form=lambda now: Form({"chat": now.chat["sessionId"], "skip": True}),
    ),
    # A front end shows the result of this call, and sends its text to `trust` if the person agrees.
    "trust": Declared(
        "Show and trust the project file",
        projects.PROJECT_FILE,
        applies=lambda now: now.reachable and "untrustedFile" in now.chat,
        form=lambda now: Form({"chat": now.chat["sessionId"]}),
    ),
    "take_over": Declared(
        "Take over",
        mail.AGENT_HOLD,
        applies=lambda now: now.settled and now.chat.get("managers") and not now.chat["held"],
        form=lambda now: Form(now.on_chat(held=True)),
    ),
    "hand_back": Declared(
        "Hand back",
        mail.AGENT_HOLD,
        applies=lambda now: now.settled and now.chat["held"],
        form=lambda now: Form(now.on_chat(held=False)),
    ),
    "move": Declared(
        "Move to Cloud",
        views.MOVE_START,
        applies=lambda now: now.movable and (now.destinations or now.can_make_machine),
        form=_move_away,
    ),
    "bring_back": Declared(
        "Bring Back",
        views.MOVE_START,
        applies=lambda now: now.movable and not now.is_local,
        form=lambda now: move_form(now.chat, {"back": True}),
    ),
    "call_off": Declared("Call off the move", views.MOVE_START, lambda now: now.can_call_off, _call_off),
    # The choices of these four come from the chat's agent, so `actions.listed` makes their forms.
    "model": Declared("Change the model", methods.SET, lambda now: now.settled and now.chat["model"]),
    "mode": Declared("Change the mode", methods.SET, lambda now: now.settled and now.chat["mode"]),
    "policy": Declared("Change the policy", methods.SET, lambda now: now.settled),
    "option": Declared("Change an option", methods.SET, _never),
    "add_rule": Declared("Add a rule", rules.ADD, lambda now: "project" in now.chat, _add_rule),
    # The choices of this one are the chat's rules, so `actions.listed` makes its form.
    "rules": Declared("List or remove its rules", rules.REMOVE, _never),
    "diff": Declared("Show changes", diff.DIFF, lambda now: now.reachable),
    "shell": Declared(
        "Open a shell",
        methods.TERMINAL,
        applies=lambda now: now.reachable,
        form=lambda now: Form({"machine": now.chat["machine"], "cwd": working_folder(now.chat)}),
    ),
    "fork": Declared("Fork", lineage.FORK, lambda now: now.movable),
    "fork_worktree": Declared(
        "Fork into a worktree",
        lineage.FORK,
        applies=lambda now: now.movable and not now.chat["scratch"],
        form=lambda now: Form({"sessionId": now.chat["sessionId"], "worktree": True}),
    ),
    "rename": Declared("Rename", methods.RENAME, lambda now: now.settled, _rename),
    "folder": Declared("Change the folder", methods.SET, lambda now: now.movable and not now.busy, _change_folder),
    "variables": Declared(
        "Give it this shell's variables",
        environment.GIVE_VARIABLES,
        applies=lambda now: now.settled and now.is_local and now.has_shell,
    ),
    "stop": Declared("Stop the agent", methods.STOP, lambda now: now.settled and now.chat["status"] != "closed"),
    "remove": Declared("Remove", methods.REMOVE, _can_remove, _remove, shows=("worktreeKept", "worktreeRemoved")),
    # Only a move's bulletin offers this one.
    "restore": Declared("Get them back", gc.RESTORE, _never),
}
"""In a menu's order."""


def describe(which: ActionId, form: Form) -> Action:
    """An action as a front end gets it."""
    declared = ACTIONS[which]
    return {
        "id": which,
        "label": make_label(f"action.{which}", declared.text),
        "method": declared.method.name,
        "params": form.params,
        "asks": list(form.asks),
        "confirm": form.confirm,
        "shows": list(declared.shows),
    }


def move_again(chat: Chat, params: Json) -> Action:
    """The action that repeats a move which stopped."""
    return describe("bring_back" if params.get("back") else "move", move_form(chat, params))


def land_elsewhere(chat: Chat, params: Json, way: WayOut) -> Action:
    """The action that repeats a move after a conflict, into a place where nothing can conflict."""
    if way["path"]:
        action = move_again(chat, params | {"worktree": False})
        ask = ask_to_write(make_label("ask.landing", "A new or empty folder to land in"), "path", way["path"])
        action["asks"].insert(0, ask)
        action["label"] = make_label("action.land_in_folder", "Land in another folder")
    else:
        action = move_again(chat, params | {"worktree": True, "path": None})
        action["label"] = make_label("action.land_in_worktree", "Land in a worktree")
    return action


def shell(machine: str, cwd: str) -> Action:
    return describe("shell", Form({"machine": machine, "cwd": cwd}))


def restore(kept_id: str, machine: str) -> Action:
    return describe("restore", Form({"id": kept_id, "target": machine}))
