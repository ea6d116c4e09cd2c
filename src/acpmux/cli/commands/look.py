"""Reading chats."""

from __future__ import annotations

import json
import time
from typing import TYPE_CHECKING

from acpmux.cli.command import CHAT, NEEDS_PERSON, TIMEOUT, Run, arg, command, count, flag, positive, tags
from acpmux.cli.output import describe, display, tables
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.text import update_of

if TYPE_CHECKING:
    from acpmux.wire.events import Event
    from acpmux.wire.methods.attention import FamilyUsage
    from acpmux.wire.results import Chat, Turn


def _nothing_listed(run: Run, *, outages: bool) -> str:
    if run.args.needs_me:
        return "Nothing needs you, as far as is known." if outages else "Nothing needs you."
    return "No chat has those tags." if run.args.tag else "No chats. `acpmux new` starts one."


@command(
    "ls",
    flag("--tree", help="show each child under its parent"),
    flag("--needs-me", help="only chats that are blocked, failed, held or finished unread, longest wait first"),
    tags("only chats with this tag; may be repeated"),
)
def ls(run: Run) -> None:
    """List the chats of every machine.

    A chat is idle, running, waiting (for you), asleep, moving, failed, closed or unreachable.

    Examples:
      acpmux ls
      acpmux ls --needs-me
      acpmux ls --tree
      acpmux ls --tag project=shop --json
    """
    args = run.args
    method = "needs_me" if args.needs_me else "list"
    listed = run.client.request(method, {"tags": dict(args.tag)})
    if args.json or not (chats := listed["sessions"]):
        run.show(listed, _nothing_listed(run, outages=bool(listed["unreachable"])))
    elif args.tree:
        tables.print_tree(chats)
    elif args.needs_me:
        tables.print_needs(chats)
    else:
        tables.print_chats(chats)
    run.warn(describe.alert_errors(listed["sessions"]) if args.needs_me else "")
    run.warn(describe.outages(listed["unreachable"]))


@command(
    "wait", arg("chats", nargs="*", metavar="CHAT", help="default: all"), tags("only chats with this tag"), TIMEOUT
)
def wait(run: Run) -> int:
    """Wait until chats are done, or one needs you.

    Done is no turn and an empty queue. The exit code is 5 when a chat is waiting or failed,
    and 4 when no chat has the tags.

    Examples:
      acpmux wait fix docs
      acpmux wait --tag batch=3 --timeout 600
    """
    waited = run.client.wait(*run.args.chats, tags=dict(run.args.tag), timeout=run.args.timeout)
    if not waited["sessions"] and (run.args.tag or run.args.chats):
        wanted = " ".join(f"{key}={value}" for key, value in run.args.tag)
        why = f"No chat to wait for has the tags {wanted}." if wanted else "The chat was removed."
        message = f"{why} `acpmux ls` lists the chats.\n{describe.outages(waited['unreachable'])}"
        raise AcpmuxError("chat.not_found", message.rstrip())
    run.warn("" if waited["sessions"] else "There is no chat to wait for.")
    needy = [chat for chat in waited["sessions"] if chat["sessionId"] in waited["needsPerson"]]
    run.show(waited, "\n".join(map(describe.next_step, needy)))
    run.warn("" if run.args.chats else describe.outages(waited["unreachable"]))
    return NEEDS_PERSON if needy else 0


def _family_usage(run: Run, chat: Chat) -> FamilyUsage | None:
    """The usage of a chat and its descendants, or None if it has no descendants."""
    try:
        family = run.client.family_usage(chat["sessionId"])
    except AcpmuxError as error:
        if error.reason == "method.unknown":  # the running daemon is older than this command
            return None
        raise
    return family if family["chats"] > 1 else None


@command("info", CHAT)
def info(run: Run) -> None:
    """Show one chat, with its usage and the settings that its agent offers.

    Examples:
      acpmux info fix
    """
    from acpmux.cli.output import details  # imported late, since most commands do not need it

    chat = run.client.info(run.args.chat)
    family, listed = _family_usage(run, chat), {each["sessionId"]: each for each in run.client.chats()}
    # `info` is answered by the chat's machine, and only the list knows of a failed move that this machine drove.
    if "moveError" in (own := listed.get(chat["sessionId"], chat)):
        chat.update({"moveError": own["moveError"], "needs": own.get("needs")})
    names = {chat_id: describe.address(each) for chat_id, each in listed.items()}
    run.show({**chat, "familyUsage": family} if family else chat, lambda: details.lines(chat, family, names))


@command("last", CHAT)
def last(run: Run) -> None:
    """Print the latest reply, as far as it has got.

    Examples:
      acpmux wait fix && acpmux last fix
    """
    history = run.client.request("history", {"sessionId": run.args.chat, "limit": 1})
    turn = history["turns"][0] if history["turns"] else {"promptId": None, "reply": "", "status": None}
    run.show({"sessionId": history["sessionId"], **turn}, str(turn["reply"]))
    run.warn(_ending(history["turns"][0]) if history["turns"] else "")


def _ending(turn: Turn) -> str:
    """A note on how a turn ended. It is empty only for a turn that the agent finished."""
    if turn["status"] != "completed":
        return f"[{turn['status']}] {turn['error']['message'] if turn['error'] else ''}".rstrip()
    return "" if turn["stopReason"] in ("end_turn", None) else f"[ended early: {turn['stopReason']}]"


def _turn_lines(turn: Turn) -> str:
    parts = [turn["prompt"] if turn.get("own") else display.indented(turn["prompt"], "> ")]
    start = 0
    for steer in turn.get("steered", ()):
        parts += [turn["reply"][start : steer["at"]].strip("\n"), display.indented(steer["prompt"], ">> ")]
        start = steer["at"]
    parts += [turn["reply"][start:].strip("\n"), _ending(turn)]
    if turn["later"]:
        parts += ["[after the turn]", turn["later"].rstrip("\n")]
    parts += [f"! {note}" for note in turn.get("notes", ())]
    return "\n".join(filter(None, parts))


@command("history", CHAT, arg("-n", "--limit", type=positive, metavar="N", help="only the last N turns"))
def history(run: Run) -> None:
    """Print a chat's prompts and replies.

    Examples:
      acpmux history fix
      acpmux history fix -n 3 --json
    """
    result = run.client.request("history", {"sessionId": run.args.chat, "limit": run.args.limit})
    run.show(result, lambda: "\n\n".join(map(_turn_lines, result["turns"])) or "No turns yet.")


def _event_line(event: Event) -> str:
    data = event["data"]
    if data.get("method") == "session/update" and not event["kind"].endswith(("_notification", "_request")):
        data = {key: value for key, value in update_of(data).items() if key != "sessionUpdate"}
    clock = time.strftime("%H:%M:%S", time.localtime(event["at"]))
    return f"{event['seq']:>5} {clock} {event['kind']} {json.dumps(data, ensure_ascii=False)}"


@command(
    "log",
    CHAT,
    arg("--since", type=count, default=0, metavar="SEQ", help="only events after this number"),
    flag("-f", "--follow", help="go on printing events; with --json, one object a line"),
)
def log(run: Run) -> None:
    """Print a chat's log: every event, numbered.

    Examples:
      acpmux log fix --since 120
      acpmux log fix -f --json
    """
    with run.client.attach(run.args.chat, since=run.args.since) as stream:
        if run.args.json and not run.args.follow:
            run.show({"sessionId": stream.chat["sessionId"], "events": list(stream.past())})
            return
        for event in stream if run.args.follow else stream.past():
            run.show(event, "" if run.args.json else _event_line(event))
