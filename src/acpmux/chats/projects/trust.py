"""Which of a project's settings are in effect in a folder.

The file is read once, and compared with the contents that the person trusted. Settings come only from a text that was
found equal, so what is checked is what runs. Call all this on the daemon's loop, since it reads the store.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from acpmux.chats.host import Host
from acpmux.chats.projects import project_file, renaming
from acpmux.chats.projects.project_file import ProjectRules, ProjectSettings
from acpmux.folders import projects
from acpmux.store.chats import Record
from acpmux.store.database import Database
from acpmux.store.rules import RuleBook
from acpmux.store.trust import TrustedFiles
from acpmux.wire.methods.projects import TrustedFile, TrustState

EVERYTHING = ("*", "edit:/**", "mcp:*", "host:*")
"""Patterns that together match every request."""


class Standing(NamedTuple):
    """A project's file as it is now, and what of it is in effect."""

    project: str
    path: str
    text: str | None
    state: TrustState
    problem: str | None
    settings: ProjectSettings
    """The file's settings if it is trusted. The deny and ask rules of every trusted content are always among them."""

    @property
    def awaits_trust(self) -> bool:
        return self.state in ("untrusted", "changed")


def _known(db: Database, record: Record | None) -> list[TrustedFile]:
    """What the person has trusted here, and for a chat also on the machines that it works for."""
    shares = RuleBook(db).shares_for(record) if record else []
    return [*TrustedFiles(db).here(), *(file for share in shares for file in share.trusted)]


def rules_in(file: TrustedFile) -> ProjectRules:
    """The rules that a trusted content has."""
    try:
        return project_file.parse(file.text).rules
    except ValueError:  # a newer acpmux shared it, and what it restricts must not go through
        return ProjectRules(ask=EVERYTHING)


def is_current(file: TrustedFile) -> bool:
    """Whether the main checkout of a project on this machine still has this trusted content."""
    try:
        return project_file.read(os.path.join(file.project, project_file.NAME)) == file.text
    except ValueError:
        return False


def restrictions(known: list[TrustedFile], roots: Sequence[str]) -> ProjectRules:
    """The trusted deny and ask rules. They hold in the projects below their own too, or `git init` would lift them."""
    around = [rules_in(file) for file in known if any(PurePath(root).is_relative_to(file.project) for root in roots)]
    return ProjectRules(
        ask=tuple(dict.fromkeys(pattern for rules in around for pattern in rules.ask)),
        deny=tuple(dict.fromkeys(pattern for rules in around for pattern in rules.deny)),
    )


def _judge(known: list[TrustedFile], project: str, path: str, elder_projects: Sequence[str] = ()) -> Standing:
    text = None
    problem = None
    written = ProjectSettings()
    try:
        text = project_file.read(path)
        written = project_file.parse(text or "")
    except ValueError as error:
        problem = f"{path}: {error}"
    trusted_texts = [file.text for file in known if file.project == project and not file.only_restricts]
    kept = restrictions(known, [project, *elder_projects])
    if text in trusted_texts and not problem:
        settings = replace(written, rules=replace(kept, allow=written.rules.allow))
        return Standing(project, path, text, "trusted", None, settings)
    state: TrustState = "changed" if trusted_texts else "untrusted"
    if text is None and not problem:
        state = "missing"
    return Standing(project, path, text, state, problem, ProjectSettings(rules=kept))


def standing(host: Host, folder: str, record: Record | None = None) -> Standing:
    """The standing of a folder's project file. With a `record`, it is judged for that chat."""
    project = (record and record.project) or renaming.root_of(host, folder)
    return _judge(_known(host.db, record), project, project_file.path_for(folder, project))


def settings_for(host: Host, folder: str, record: Record | None = None) -> ProjectSettings:
    """The trusted settings of a folder: its set-up, check, base and rules."""
    return standing(host, folder, record).settings


def rules_for(db: Database, record: Record) -> ProjectRules:
    """The rules that a chat has from project files. No file is read unless some content is trusted."""
    known = _known(db, record)
    if not known:
        return ProjectRules()
    project = record.project or projects.root_of(record.cwd)
    return _judge(known, project, project_file.path_for(record.cwd, project), record.elder_projects).settings.rules


def for_setup(host: Host, folder: str, record: Record | None) -> Standing:
    """The file that sets up a new folder: its own if that is trusted, or else its main checkout's if that is.

    A worktree gets the committed file, and the person may have mended and trusted the checkout's since.
    """
    own = standing(host, folder, record)
    if own.state == "trusted":
        return own
    shared = _judge(_known(host.db, record), own.project, os.path.join(own.project, project_file.NAME))
    return shared if shared.state == "trusted" else own
