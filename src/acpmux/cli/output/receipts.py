"""What a move or a sync did, in words. The results are not yet safe to print."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acpmux.wire import link
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.wire.methods.moves import Left, Receipt, Synced

_LISTED = 12
_LISTED_REMOVALS = 50
_MEMORY = {"native": "the agent's own", "transcript": "a transcript, without its tool calls"}


def _size(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} bytes"


def _left(left: list[Left], most: int = _LISTED) -> list[str]:
    more = [f"and {len(left) - most} more, which --json lists"] if len(left) > most else []
    return [*(f"{each['path']} ({each['reason']})" for each in left[:most]), *more]


def _table(heading: str, rows: dict[str, list[str]]) -> str:
    lines = [heading]
    for label, values in rows.items():
        # Spaces stay as they are, since a value may be a command that quotes a path.
        texts = [visible(value).replace("\n", " ") for value in values]
        lines += [f"  {'' if place else label:<14}{text}" for place, text in enumerate(texts)]
    return "\n".join(lines)


def _changes(result: Receipt | Synced, *, planned: bool) -> dict[str, list[str]]:
    """The first rows of a receipt: what became of the receiver's own work."""
    rows = {"WOULD REMOVE" if planned else "REMOVED": _left(result["removed"], _LISTED_REMOVALS)}
    # A sync also keeps the earlier version of a file that was edited further. That needs no mention, so the command to
    # get things back is shown only if something was removed.
    if result["removed"] and "restore" in result:
        rows["to get back"] = [result["restore"]]
    if result["removed"] and "undo" in result:
        rows["to undo later" if planned else "to undo all"] = [result["undo"]]
    rows["would merge" if planned else "merged"] = result["merged"]
    return rows


def conflict(cause: str, paths: list[str]) -> str:
    """The cause of a conflict, followed by its paths unless the cause names all of them."""
    if all(path in cause for path in paths):
        return cause
    more = [f"and {len(paths) - _LISTED} more"] if len(paths) > _LISTED else []
    return "\n".join([cause, *(f"  {line}" for line in [*paths[:_LISTED], *more])])


def _offline(receipt: Receipt) -> list[str]:
    if receipt["machine"] == link.LOCAL:
        return []
    if receipt["stillHere"]:
        lines = [f"is still needed by {', '.join(receipt['stillHere'])}"]
    else:
        lines = ["may now go offline" if receipt["mayGoOffline"] else "could then go offline"]
    waits = ", ".join(receipt["waitsForThisMachine"])
    if waits:
        lines.append(f"is all that links the chat to its family and mail: {waits}")
    return lines


def moved(receipt: Receipt) -> str:
    name, where, outcome = receipt["name"], link.in_words(receipt["machine"]), receipt["outcome"]
    if outcome == "started":
        return f"{name} is on its way to {where}. Keep this machine online; the same command waits for the receipt."
    if outcome == "already_there" and not receipt["digest"]:
        return f"{name} is already on {where}, in {receipt['cwd']}."
    verb = {"moved": "now runs", "planned": "would run", "already_there": "already runs"}[outcome]
    planned, sent = outcome == "planned", _size(receipt["bytesSent"])
    matched = f"its digest matched ({str(receipt['digest'])[:12]})" + (f"; {sent} sent" if outcome == "moved" else "")
    rows = {
        **_changes(receipt, planned=planned),
        "folder": [f"about {sent} to send" if planned else matched],
        "memory": [_MEMORY[receipt["memory"]]],
        "stays behind": _left(receipt["left"]),
        "would stop" if planned else "stopped": receipt["stopped"],
        "folder shared": [f"with {', '.join(receipt['sharing'])}, not moved"] if receipt["sharing"] else [],
        "this machine": _offline(receipt),
        "warning": receipt["warnings"],
    }
    earlier = ". When it moved:" if outcome == "already_there" else ""
    return _table(f"{name} {verb} on {where}, in {receipt['cwd']}{earlier}", rows)


def synced(result: Synced) -> str:
    planned = result["digest"] is None
    changes = "1 change" if result["changed"] == 1 else f"{result['changed']} changes"
    heading = f"{'Would sync' if planned else 'Synced'} to {result['path']} on {link.in_words(result['machine'])}"
    state = (
        f"about {_size(result['bytesSent'])} to send"
        if planned
        else f"{_size(result['bytesSent'])} sent; its digest matched"
    )
    rows = {
        **_changes(result, planned=planned),
        "folder": [f"{changes}; {state}"],
        "stays behind": _left(result["left"]),
        "warning": result["warnings"],
    }
    return _table(heading, rows)


def undone(result: Synced, *, planned: bool) -> str:
    if not result["path"]:
        return "There is nothing to take back. That sync is undone already, or `acpmux gc` has removed its snapshot."
    where = "" if link.is_local(result["machine"]) else f" on {result['machine']}"
    heading = f"{'Would take' if planned else 'Took'} back the last sync into {result['path']}{where}"
    rows = {**_changes(result, planned=planned), "warning": result["warnings"], "kept in": result.get("rescued", [])}
    return _table(heading, rows)
