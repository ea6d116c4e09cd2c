"""Where an agent says that it is: the session that it writes to, and the folder that it works in.

ACP fixes both when a session opens, but an agent can change them by itself and go on under the same `sessionId`.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from acpmux.wire.framing import Json, dig


class Report(Struct, frozen=True, forbid_unknown_fields=True):
    """A notification that names the session or the folder. Each place in its params is given as keys joined by dots."""

    when: dict[str, str]
    """The values by which it is known."""
    session: str | None = None
    folder: str | None = None


def _text_at(params: Json, place: str | None) -> str | None:
    value = dig(params, *place.split(".")) if place else None
    return value if isinstance(value, str) else None


def read(reports: Sequence[Report], params: Json) -> tuple[str | None, str | None]:
    """The session and the folder that a notification names, if it does."""
    for report in reports:
        if all(_text_at(params, place) == value for place, value in report.when.items()):
            return _text_at(params, report.session), _text_at(params, report.folder)
    return None, None
