"""Trusting a project's file, and going on after a failed set-up."""

from __future__ import annotations

from acpmux.cli import questions, trusting
from acpmux.cli.command import CHAT, Run, arg, command, flag, usage
from acpmux.cli.output import describe, project_text
from acpmux.client import AcpmuxError


@command(
    "trust",
    arg("folder", nargs="?", metavar="DIR", help="default: the project that you are in"),
    arg("--chat", metavar="CHAT", help="the file in that chat's folder, on any machine"),
    flag("--show", help="only show the file, and whether it is trusted"),
    flag("--revoke", help="take the trust back, which also lifts the file's deny and ask rules"),
    flag("--yes", help="do not ask on a terminal"),
)
def trust(run: Run) -> None:
    """Show a project's .acpmux.toml, and let that very content take effect.

    Its set-up then runs in new worktrees and copies, and its rules count, on every machine.
    After an edit it needs trust again. Until then only the deny and ask rules that you trusted hold.

    Examples:
      acpmux trust
      acpmux trust ~/src/app --show
      acpmux trust --chat box/fix
      acpmux trust --revoke
    """
    args = run.args
    if args.chat and args.folder:
        raise usage("Give a folder or --chat, not both.")
    if args.show and args.revoke:
        raise usage("Give --show or --revoke, not both.")
    if args.revoke:
        file = run.client.untrust(args.folder, chat=args.chat)
        run.show(file, project_text.standing(file))
        run.warn(file.get("advice", ""))
        return
    file = run.client.project_file(args.folder, chat=args.chat)
    if file["problem"]:
        raise AcpmuxError("project.invalid", file["problem"])
    if args.show or file["state"] == "trusted":
        run.show(file, f"{project_text.content(file)}\n{project_text.standing(file)}".strip())
        return
    if file["text"] is None:
        raise AcpmuxError("resource.not_found", project_text.standing(file))
    shown = project_text.content(file)
    if questions.can_ask(run) and not args.yes:
        if not trusting.is_agreed(run, file):
            raise AcpmuxError("interrupted", "Nothing changed.")
        shown = ""
    file = run.client.trust(file["text"], args.folder, chat=args.chat)
    run.show(file, f"{shown}\n{project_text.standing(file)}".strip())
    run.warn(file.get("advice", ""))


@command("setup", CHAT, flag("--skip", help="go on without it, and end it if it runs"))
def set_up(run: Run) -> None:
    """Run a chat's failed set-up again, or go on without it.

    It waits for the set-up, and the exit code is 5 if that fails again. The prompts that waited then run.

    Examples:
      acpmux setup fix
      acpmux setup fix --skip
    """
    chat = run.client.set_up(run.args.chat, skip=run.args.skip)
    outcome = "goes on without its set-up" if run.args.skip else "is set up"
    run.show(chat, f"{describe.address(chat)} {outcome}.")
