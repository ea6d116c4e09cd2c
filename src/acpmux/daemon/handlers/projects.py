"""The methods that show and trust a project's file, and that go on after a failed set-up."""

from __future__ import annotations

import os

from acpmux.chats.chat import Chat
from acpmux.chats.projects import chat_setup, folder_setup, project_file, trust
from acpmux.daemon import rule_changes, setups
from acpmux.daemon.context import Context, Handlers
from acpmux.folders import places
from acpmux.machines import directory
from acpmux.machines.mirror import RemoteChat
from acpmux.store.trust import TrustedFiles
from acpmux.wire import link, results
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import projects as methods
from acpmux.wire.methods.projects import ProjectFile, TrustedFile

handlers = Handlers()


def _remote_chat(ctx: Context, p: methods.OnProject) -> RemoteChat | None:
    if (p.folder is None) == (p.chat is None):
        raise invalid("Give a folder or a chat, and not both.")
    chat = None if p.chat is None else ctx.any_chat(p.chat)
    return chat if isinstance(chat, RemoteChat) else None


def _standing(ctx: Context, p: methods.OnProject) -> trust.Standing:
    if p.folder is None:
        record = ctx.chat(p.chat or "").record
        return trust.standing(ctx.host, record.cwd, record)
    places.check_absolute(p.folder)
    if not os.path.isdir(p.folder):
        raise invalid(f"There is no such folder: {p.folder}")
    return trust.standing(ctx.host, p.folder)


async def _read(ctx: Context, p: methods.OnProject) -> ProjectFile:
    remote = _remote_chat(ctx, p)
    if remote:
        far_file = await remote.machine.ask(methods.PROJECT_FILE, {"chat": remote.id})
        return {**far_file, "machine": remote.machine.name}
    file = _standing(ctx, p)
    rules = file.settings.rules
    return {
        "machine": link.LOCAL,
        "project": file.project,
        "path": file.path,
        "text": file.text,
        "state": file.state,
        "problem": file.problem,
        "keeps": [*(f"deny {pattern}" for pattern in rules.deny), *(f"ask {pattern}" for pattern in rules.ask)],
    }


@handlers.add(methods.PROJECT_FILE)
async def read_file(ctx: Context, p: methods.OnProject) -> ProjectFile:
    file = await _read(ctx, p)
    ctx.services.project_watch.look_again()  # the person may have edited it while its chats were idle
    return file


def _project_here(file: ProjectFile, remote: RemoteChat | None) -> str | None:
    """The file's project as this machine names it, or None if only the chat's machine has that project."""
    if not remote:
        return file["project"]
    return remote.machine.record.projects.get(file["project"])


async def _spread(ctx: Context, p: methods.OnProject) -> ProjectFile:
    """Put a stored change of trust into effect on every machine, and describe the file as it then stands."""
    ctx.services.project_watch.look_again()
    await rule_changes.review_requests(ctx)
    behind = await ctx.services.rule_sharer.share_all()
    file = await _read(ctx, p)
    if behind:
        names = ", ".join(machine.name for machine in behind)
        file["advice"] = f"This has not reached {names} yet, and follows by itself. `acpmux doctor` says why."
    return file


def _check(file: ProjectFile, shown: str) -> None:
    """Refuse to trust a content that is wrong, or that is not the file's."""
    if file["state"] == "missing":
        raise AcpmuxError("resource.not_found", f"There is no project file to trust: {file['path']}")
    if file["problem"]:
        raise AcpmuxError("project.invalid", file["problem"])
    if file["text"] != shown:
        message = f"{file['path']} has changed since you were shown it, so nothing was trusted. Look at it again."
        raise AcpmuxError("project.changed", message)
    try:
        project_file.parse(shown)  # another machine's word that it is sound is not enough
    except ValueError as error:
        raise AcpmuxError("project.invalid", f"{file['path']}: {error}") from None


@handlers.add(methods.TRUST)
async def trust_file(ctx: Context, p: methods.Trust) -> ProjectFile:
    remote = _remote_chat(ctx, p)
    file = await _read(ctx, p)
    _check(file, p.text)
    project = _project_here(file, remote)
    daemon_id = remote.machine.daemon_id if remote and not project else None
    is_main = os.path.dirname(file["path"]) == file["project"] and not (remote and project)
    trusted = TrustedFile(project or file["project"], link.address(file["machine"], file["path"]), p.text, daemon_id)
    TrustedFiles(ctx.host.db).add(trusted, alone=is_main)
    file = await _spread(ctx, p)
    if remote and file["state"] != "trusted":
        # The chat was begun on that machine itself, so what this one shares does not count for it.
        await remote.machine.ask(methods.TRUST, {"chat": remote.id, "text": p.text})
        file = await _spread(ctx, p)
    return file


@handlers.add(methods.UNTRUST)
async def untrust(ctx: Context, p: methods.OnProject) -> ProjectFile:
    remote = _remote_chat(ctx, p)
    file = await _read(ctx, p)
    project = _project_here(file, remote)
    trusted = TrustedFiles(ctx.host.db)
    if project:
        trusted.remove(trusted.of(project))
    if remote:
        copies_on = ctx.services.rule_sharer.copies_on
        trusted.remove(
            far
            for far in trusted.all()
            if far.daemon_id and file["project"] in copies_on(remote.machine, far.project, far.daemon_id)
        )
        await remote.machine.ask(methods.UNTRUST, {"chat": remote.id})
    return await _spread(ctx, p)


@handlers.add(methods.SET_UP)
async def set_up(ctx: Context, p: methods.SetUp) -> results.Chat:
    chat = ctx.any_chat(p.chat)
    if isinstance(chat, Chat):
        if ctx.connection.over_link:
            folder_setup.give(ctx.host, chat.record.cwd, p.setup_command)
        chat_setup.go_on(ctx.host, chat, skip=p.skip)
    else:
        # The person may have mended the command since this machine sent it along with the folder.
        command = ctx.host.config.last_good().setup_command
        await chat.machine.ask(methods.SET_UP, {"chat": chat.id, "skip": p.skip, "setupCommand": command})
    failure = await setups.failure_of(ctx, chat.id) if p.wait else None
    if failure:
        raise failure
    return directory.shown(ctx.any_chat(chat.id))
