"""Standing answers to permission requests."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acpmux.cli.command import Run, arg, command, usage
from acpmux.cli.output import display

if TYPE_CHECKING:
    from acpmux.wire.methods.rules import Rules

_COLOURS = {"allow": "green", "ask": "yellow", "deny": "red"}
_OUTCOMES = {"allow": "Allowed", "ask": "Asked", "deny": "Denied"}
_WORDS = {"add": ["allow|ask|deny", "PATTERN"], "ls": [], "rm": ["RULE"], "test": ["REQUEST"]}


def _show_change(run: Run, changed: Rules) -> None:
    run.show(changed, changed.get("advice", ""))


def _list(run: Run) -> None:
    rules = run.client.rules(project=run.args.project, chat=run.args.chat)
    if run.args.json or not rules:
        run.show({"rules": rules}, "There are no rules. `acpmux rule add --help` shows how to add one.")
        return
    rows = [[rule["id"], rule["effect"], rule["pattern"], rule["scope"]] for rule in rules]
    display.print_table([["ID", "EFFECT", "PATTERN", "WHERE"], *rows], _COLOURS, column=1)


def _check(run: Run) -> None:
    args = run.args
    wanted = _WORDS[args.action]
    if len(args.words) != len(wanted):
        hint = " Put a pattern or a command in quotes, as 'pytest *'." if len(args.words) > len(wanted) > 0 else ""
        raise usage(f"Write it as `{' '.join(['acpmux rule', args.action, *wanted])}`.{hint}")
    scopes = [scope for scope in (args.project, args.project_of, args.chat) if scope is not None]
    if len(scopes) > 1:
        raise usage("Give only one of --project, --project-of and --chat.")
    if "" in scopes:
        raise usage("--project, --project-of and --chat cannot be empty.")
    if (args.action == "rm" and scopes) or (args.action != "add" and args.project_of):
        raise usage(f"That option does not go with {args.action}. See `acpmux rule --help`.")
    if args.action == "add" and args.words[0].lower() not in _OUTCOMES:
        raise usage(f"A rule is allow, ask or deny, not {args.words[0]}.")


@command(
    "rule",
    arg("action", choices=list(_WORDS), help="add a rule, list the rules, remove one, or try a request"),
    arg("words", nargs="*", metavar="WORD", help="add: allow|ask|deny PATTERN; rm: an id or pattern; test: a request"),
    arg("--project", metavar="DIR", help="in that folder's project: its worktrees and copies too"),
    arg("--project-of", metavar="CHAT", help="with add: in that chat's project, on any machine"),
    arg("--chat", metavar="CHAT", help="only in that chat"),
)
def rule(run: Run) -> None:
    """Add, list, remove or try the rules that answer permission requests.

    With no scope, a rule holds everywhere. Deny beats ask, and ask beats allow.
    A pattern is a command's words, edit:PATH, mcp:SERVER/TOOL or host:NAME.
    ls also lists the rules of each trusted .acpmux.toml and of your Claude Code settings.
    test says what a request would get and why, by default in a new chat in this folder.

    Examples:
      acpmux rule add allow 'pytest *' --project .
      acpmux rule add deny 'git push *'
      acpmux rule ls
      acpmux rule test 'git push origin main'
      acpmux rule rm 'git push *'
    """
    _check(run)
    args = run.args
    client = run.client
    if args.action == "add":
        effect, pattern = args.words
        scope = {"project": args.project, "project_of": args.project_of, "chat": args.chat}
        _show_change(run, client.add_rule(effect.lower(), pattern, **scope))
    elif args.action == "rm":
        _show_change(run, client.remove_rule(args.words[0]))
    elif args.action == "test":
        tested = client.test_rule(args.words[0], project=args.project or ".", chat=args.chat)
        run.show(tested, f"{_OUTCOMES[tested['effect']]}, under the policy {tested['policy']}. {tested['reason']}")
    else:
        _list(run)
