"""A command's own questions to the person. With no terminal the answer is no."""

from __future__ import annotations

import sys

from acpmux.cli.command import Run


def can_ask(run: Run) -> bool:
    from acpmux.cli.conversation import live  # imported late, since most commands ask nothing

    return not run.args.json and live.on_terminal()


def ask(run: Run, question: str) -> str:
    """Ask a question, and return what was typed, in lower case. The answer is empty when nobody can be asked."""
    if not can_ask(run):
        return ""
    run.warn(question, "bold")
    return sys.stdin.readline().strip().lower()


def agrees(run: Run, question: str) -> bool:
    return ask(run, f"{question} [y/N]") in ("y", "yes")
