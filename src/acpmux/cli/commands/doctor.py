"""Finding what keeps chats from working."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from acpmux.cli.command import Run, arg, command
from acpmux.cli.output import display

if TYPE_CHECKING:
    from acpmux.wire.methods.doctor import Finding

_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}
_NARROWEST = 30


def _rows(findings: list[Finding]) -> list[list[str]]:
    """The findings as rows of a table. A fix goes below what it mends, and both are wrapped inside their column."""
    heading = ["MACHINE", "CHECK", "STATE", "DETAIL"]
    leads = [[each["machine"], each["check"], each["state"]] for each in findings]
    room = display.columns() - sum(max(map(len, column)) + 2 for column in zip(heading[:-1], *leads, strict=True))
    rows = [heading]
    for lead, each in zip(leads, findings, strict=True):
        texts = [each["detail"], *([f"Fix: {each['fix']}"] if each["fix"] else [])]
        lines = [line for text in texts for line in (display.wrapped(text, room) if room >= _NARROWEST else [text])]
        rows += [[*(["", "", ""] if number else lead), line] for number, line in enumerate(lines or [""])]
    return rows


@command("doctor", arg("--machine", metavar="M", help="only that machine; `local` is this one"))
def doctor(run: Run) -> int:
    """Check every machine, and give the fix for each problem.

    It checks agents and their logins, Node, git, bubblewrap, versions, disk space, and whether chats outlive a logout.
    It changes nothing. A problem makes it exit 1, and a warning does not.

    Examples:
      acpmux doctor
      acpmux doctor --machine box
    """
    result = run.client.doctor(run.args.machine)
    if not run.args.json:
        display.print_table(_rows(result["findings"]), _STYLES, column=2)
    counts = Counter(each["state"] for each in result["findings"])
    del counts["ok"]
    amiss = [f"1 {state}" if count == 1 else f"{count} {state}s" for state, count in sorted(counts.items())]
    run.show(result, f"\n{' and '.join(amiss) or 'All is well'}.")
    return 0 if result["ok"] else 1
