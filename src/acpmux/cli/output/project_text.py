"""A project's file and its standing, as the person reads them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acpmux.cli.output import display
from acpmux.wire import link

if TYPE_CHECKING:
    from acpmux.wire.methods.projects import ProjectFile


def _place(file: ProjectFile) -> str:
    return file["path"] if link.is_local(file["machine"]) else f"{file['path']} on {file['machine']}"


def content(file: ProjectFile) -> str:
    """The whole file under its path, or nothing if there is none."""
    if file["text"] is None:
        return ""
    return f"{_place(file)}:\n{display.indented(file['text'].rstrip(), '  | ')}"


def standing(file: ProjectFile) -> str:
    """Whether the file is in effect, and which trusted rules hold although it is not."""
    place = _place(file)
    if file["state"] == "trusted":
        return f"{place} is trusted, until it is edited. `acpmux trust --revoke` takes that back."
    said = {
        "missing": f"There is no project file at {place}.",
        "untrusted": f"{place} is not trusted, and has no effect.",
        "changed": f"{place} is not the content that you trusted, and has no effect.",
    }[file["state"]]
    if not file["keeps"]:
        return said
    rules = display.indented("\n".join(file["keeps"]), "  ")
    return f"{said}\nThese rules that you trusted still hold, until `acpmux trust --revoke`:\n{rules}"
