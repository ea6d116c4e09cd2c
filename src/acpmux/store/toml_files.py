"""Reading the TOML files that people write by hand. Each ValueError names the key or the line, and what to do."""

from __future__ import annotations

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from acpmux.wire.errors import did_you_mean

MOVE_UP = "Move it above the first [table]."
"""The advice for a top-level key that was written below a table's heading."""


def decode(data: bytes) -> str:
    """A file's text, without its byte order mark."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text. Save the file as UTF-8.") from None


def _odd_character(text: str, error: tomllib.TOMLDecodeError) -> str:
    """A curly quote, a no-break space or a lone CR looks right, so its place alone says too little."""
    place = re.search(r"at line (\d+), column (\d+)", str(error))
    if not place:
        return ""
    line = text.replace("\r\n", "\n").split("\n")[int(place[1]) - 1]
    found = line[int(place[2]) - 1 :][:1]
    if found == "\r":
        return ". Save the file with LF or CRLF line ends."
    return "" if found.isascii() else f". That is a {unicodedata.name(found, 'character')}. Type it again in ASCII."


def load(text: str) -> dict[str, Any]:
    """The top-level table of a TOML text."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem = str(error).replace("at end of document", f"at the end of line {len(text.rstrip().splitlines())}")
        raise ValueError(f"{problem}{_odd_character(text, error)}") from None
    except RecursionError:
        raise ValueError("its brackets are nested too deeply.") from None


def fold(table: Any, where: str, known: type[Struct] | None, misplaced: Mapping[str, str]) -> dict[str, Any]:
    """A table with its keys in lower case. With `known`, each key must be one of its fields.

    `where` is the table's name and a dot. `misplaced` has the advice for keys that belong in another table.
    """
    if not isinstance(table, dict):
        raise ValueError(f"{where[:-1]} must be a table, such as [{where[:-1]}].")
    folded: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_") if known else key.lower()
        if name in folded:
            raise ValueError(f"{where}{key} is given twice, in two spellings. Keep one.")
        if known and name not in known.__struct_fields__:
            advice = misplaced.get(name) or did_you_mean(name, list(known.__struct_fields__))
            raise ValueError(f"{where}{key} is not a key. {advice}")
        folded[name] = value
    return folded
