"""Git's settings as pairs of key and value, and as the text of a config file."""

from __future__ import annotations

from collections.abc import Iterable

Setting = tuple[str, str]


def parsed(entry: str) -> Setting:
    """One entry of `git config --list -z`. A key with no value means true."""
    key, has_value, value = entry.partition("\n")
    return key, value if has_value else "true"


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def text_of(settings: Iterable[Setting]) -> str:
    lines = []
    for key, value in settings:
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        heading = f"{section} {_quoted(subsection)}" if subsection else section
        lines.append(f"[{heading}]\n\t{name} = {_quoted(value)}\n")
    return "".join(lines)
