"""Moving chats between machines, and syncing folders."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from acpmux.cli import questions
from acpmux.cli.command import NEEDS_PERSON, Run, arg, command, flag, usage
from acpmux.cli.output import display, progress, receipts
from acpmux.client import AcpmuxError
from acpmux.wire.way_out import WayOut

if TYPE_CHECKING:
    from acpmux.wire.methods.moves import Moves, Stop, Synced

_INCLUDE = arg("--include", action="append", default=[], metavar="GLOB", help="ignored files that travel too")
_DRY_RUN = flag("--dry-run", help="say what would happen, and change nothing")
_MOVING = (
    arg("chats", nargs="*", metavar="CHAT", help="a name, MACHINE/NAME, or an id"),
    flag("--interrupt", help="cancel a running turn; the agent goes on with it there"),
    flag("--after-turn", help="wait for a running turn"),
    flag("--with-children", help="its descendants too, each with its own folder"),
    _INCLUDE,
    _DRY_RUN,
    flag("--no-wait", help="return once the move has passed its checks"),
    flag("--abandon", help="for a machine that is gone for good: go on here as a new chat"),
)
_WHEN = {"i": "interrupt", "interrupt": "interrupt", "w": "after_turn", "wait": "after_turn"}


def _abandon(run: Run) -> None:
    if len(run.args.chats) != 1:
        raise usage("--abandon takes one chat.")
    if run.args.dry_run:
        raise usage("--abandon has no dry run.")
    question = "Its work on the other machine will not come back into this chat. Abandon the move?"
    if not run.args.yes and questions.can_ask(run) and not questions.agrees(run, question):
        raise AcpmuxError("interrupted", "Nothing changed.")
    result = run.client.abandon_move(run.args.chats[0])
    lines = [f"{result['session']['name']} goes on here as a new chat, with policy {result['session']['policy']}."]
    if result["dropped"]:
        lines += ["These prompts may have run there, so they are not queued:"]
    run.show(result, "\n".join([*lines, *(display.indented(each, "  > ") for each in result["dropped"])]))


def _call(run: Run, chats: list[str], **options: Any) -> Moves:
    try:
        with progress.Bar(run) as bar:
            return run.client.move(*chats, **options, on_progress=bar.show)
    except KeyboardInterrupt:
        raise AcpmuxError("interrupted", "The move goes on. The same command joins it.", retryable=True) from None
    except AcpmuxError as error:
        question = f"There is no other machine. Have {error.details.get('provider')} make one? It may cost money."
        if "provider" not in error.details or options["dry_run"] or not questions.agrees(run, question):
            raise
        return _call(run, chats, **options | {"create": True})


def _again(run: Run, result: Moves, stops: list[Stop], options: dict[str, Any]) -> Moves:
    """Try some of the stopped moves again, and return the result with their new outcomes."""
    again = _call(run, [stop["sessionId"] for stop in stops], **options | {"with_children": False})
    remaining = [stop for stop in result["stops"] if stop not in stops] + again["stops"]
    return {"ok": not remaining, "moves": result["moves"] + again["moves"], "stops": remaining}


def _ask_about_turns(run: Run, result: Moves, options: dict[str, Any]) -> Moves:
    """Ask what to do with the chats that were refused for being in a turn, and try those again.

    The answer is added to `options`, so that a later try does not ask again.
    """
    busy = [stop for stop in result["stops"] if stop["error"]["reason"] == "transfer.busy"]
    question = f"In a turn: {', '.join(stop['name'] for stop in busy)}. i = interrupt, w = wait for it, n = leave it"
    if not busy or not (when := _WHEN.get(questions.ask(run, question))):
        return result
    options["when"] = when
    return _again(run, result, busy, options)


def _takes_way_out(run: Run, conflict: str, paths: list[str], way: WayOut) -> bool:
    if run.args.dry_run or not questions.can_ask(run):
        return False
    run.warn(receipts.conflict(conflict, paths))
    place = way["path"] or "a new worktree"
    return questions.agrees(run, f"Land the other side's work in {place}, for you to merge? Yours stays as it is.")


def _ask_about_conflicts(run: Run, result: Moves, options: dict[str, Any]) -> Moves:
    """Offer to land each conflicting move elsewhere. Chats that share a folder are asked about once, and move
    together."""
    by_way: dict[str, list[Stop]] = {}
    for stop in result["stops"]:
        if "wayOut" in stop:
            by_way.setdefault(repr(stop["wayOut"]), []).append(stop)
    for stops in by_way.values():
        first, names = stops[0], ", ".join(stop["name"] for stop in stops)
        way = first["wayOut"]
        if _takes_way_out(run, f"{names}: {_error(first).problem}", first.get("paths", []), way):
            elsewhere = options | {"worktree": bool(way["worktree"]), "path": way["path"]}
            result = _ask_about_turns(run, _again(run, result, stops, elsewhere), elsewhere)
    return result


def _error(stop: Stop) -> AcpmuxError:
    details = {key: value for key, value in stop.items() if key in ("sessionId", "paths", "wayOut", "advice")}
    return AcpmuxError(**stop["error"], **details)


def _move(run: Run, **more: Any) -> None:
    args = run.args
    if args.abandon:
        _abandon(run)
        return
    if args.all == bool(args.chats):
        raise usage("Name the chats, or give --all.")
    if args.interrupt and args.after_turn:
        raise usage("Give --interrupt or --after-turn, not both.")
    when = "refuse"
    if args.interrupt:
        when = "interrupt"
    elif args.after_turn:
        when = "after_turn"
    options = {"machine": args.machine, "path": args.path, "when": when, "includes": args.include}
    options |= {"dry_run": args.dry_run, "wait": not args.no_wait, "with_children": args.with_children, **more}
    result = _ask_about_turns(run, _call(run, args.chats, **options), options)
    result = _ask_about_conflicts(run, result, options)
    is_one = len(args.chats) == 1 and not args.with_children
    if is_one and result["stops"]:
        if result["moves"]:  # it has moved, and its set-up has failed
            run.warn(receipts.moved(result["moves"][0]), "dim")
        raise _error(result["stops"][0])
    if is_one:
        run.show(result["moves"][0], receipts.moved(result["moves"][0]))
        return
    run.show(
        result, "\n\n".join(map(receipts.moved, result["moves"])) or ("" if result["stops"] else "No chats to move.")
    )
    if stops := result["stops"]:
        message = "\n".join(f"{stop['name']}: {stop['error']['message']}" for stop in stops)
        raise AcpmuxError(stops[0]["error"]["reason"], message, retryable=stops[0]["error"]["retryable"])


@command(
    "move",
    *_MOVING,
    flag("--all", help="every chat of this machine"),
    arg("--machine", metavar="M", help="where to (default: a personal machine that is linked)"),
    arg("--path", metavar="DIR", help="the folder that travels (default: the chat's working copy)"),
    flag("--yes", help="do not ask before making a first machine, or abandoning"),
)
def move(run: Run) -> None:
    """Move a live chat, with its folder and its agent's memory, to another machine.

    The folder here is left as it is. The move goes on if you interrupt this, and the same command joins it.

    Examples:
      acpmux move fix --dry-run
      acpmux move fix --machine box --interrupt
      acpmux move --all --after-turn
    """
    _move(run, create=run.args.yes)


@command(
    "bring-back",
    *_MOVING,
    flag("--all", help="every chat that left from here, or with --machine every chat there"),
    arg("--machine", metavar="M", help="with --all: where from"),
    arg("--path", metavar="DIR", help="where it lands (default: its original folder, or under ~/work)"),
    flag("--worktree", help="land it in a new worktree, and leave the original folder alone"),
    flag("--yes", help="with --abandon: do not ask"),
)
def bring_back(run: Run) -> None:
    """Bring a chat to this machine, into its original folder.

    What you did there meanwhile is kept, and merged as git would. On a conflict nothing changes, and a
    terminal offers to land the chat in a worktree.

    Examples:
      acpmux bring-back fix
      acpmux bring-back fix --worktree
    """
    _move(run, back=True, worktree=run.args.worktree)


def _sync(run: Run, *, worktree: str | None, into: str | None) -> Synced:
    args = run.args
    options = {"machine": args.machine, "includes": args.include, "copy": args.copy, "dry_run": args.dry_run}
    try:
        with progress.Bar(run) as bar:
            return run.client.sync(
                args.action, args.folder, **options, worktree=worktree, into=into, on_progress=bar.show
            )
    except KeyboardInterrupt:
        raise AcpmuxError("interrupted", "The sync goes on. The same command joins it.", retryable=True) from None


@command(
    "sync",
    arg("action", choices=["push", "pull", "undo"]),
    arg("folder", nargs="?", default=".", metavar="DIR", help="default: the working copy that you are in"),
    arg("--machine", metavar="M", help="default: a personal machine that is linked"),
    arg("--worktree", metavar="NAME", help="with pull: land in a new worktree, where nothing can conflict"),
    arg("--path", metavar="DIR", help="with pull: land in this other folder, as for one outside git"),
    arg("--copy", metavar="PATH", help="with pull: which copy to take, when that machine has several"),
    _INCLUDE,
    _DRY_RUN,
)
def sync(run: Run) -> int:
    """Copy a working copy, dirty as it is, to another machine, or take its changes back.

    It never overwrites a change that it has not seen. `undo` takes back the last push, pull or bring-back.
    The exit code is 5 if the folder was copied but its set-up failed.

    Examples:
      acpmux sync push --machine box
      acpmux sync pull ~/src/app --machine box
      acpmux sync undo --machine box --dry-run
    """
    args = run.args
    try:
        result = _sync(run, worktree=args.worktree, into=args.path)
    except AcpmuxError as error:
        way = error.details.get("wayOut") if args.action == "pull" else None
        if not way or not _takes_way_out(run, error.problem, error.details.get("paths", []), way):
            raise
        result = _sync(run, worktree=way["worktree"], into=way["path"])
    if args.action == "undo":
        run.show(result, receipts.undone(result, planned=args.dry_run))
    else:
        run.show(result, receipts.synced(result))
    return NEEDS_PERSON if result.get("setupFailed") else 0
