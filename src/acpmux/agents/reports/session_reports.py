"""Where an agent says that it is: the session that it writes to, and the folder that it works in.

ACP fixes both when a session opens, but an agent can change them by itself and go on under the same `sessionId`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from acpmux.wire.framing import Json, dig


class SessionReport(Struct, frozen=True, forbid_unknown_fields=True):
    """A notification that names the session or the folder. Each place in its params is given as keys joined by dots."""

    when: dict[str, str]
    """The values by which it is known."""
    each: str | None = None
    """A list whose items are read in place of the params."""
    about: str | None = None
    """Where it may name a session. One about another session is passed over."""
    session: str | None = None
    folder: str | None = None
    binds: bool = False
    """From then on the agent opens the session only in exactly that folder."""


class ReportedSession(NamedTuple):
    session: str | None
    folder: str | None
    binds: bool


def _text_at(item: Any, place: str | None) -> str | None:
    value = dig(item, *place.split(".")) if place else None
    return value if isinstance(value, str) else None


def read(reports: Sequence[SessionReport], params: Json) -> Iterator[ReportedSession]:
    """What a notification says, in order."""
    for report in reports:
        items = dig(params, *report.each.split(".")) if report.each else [params]
        for item in items if isinstance(items, list) else []:
            is_own = _text_at(item, report.about) in (None, params.get("sessionId"))
            if is_own and all(_text_at(item, place) == value for place, value in report.when.items()):
                yield ReportedSession(_text_at(item, report.session), _text_at(item, report.folder), report.binds)
