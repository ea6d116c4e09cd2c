"""Making a whole result safe to show."""

from __future__ import annotations

from typing import Any

from acpmux.wire.text import visible

_SENT_BACK = frozenset({"params", "value", "default", "draft", "prompt"})
"""The values of these keys are left unchanged, because a client sends them back to the daemon."""


def visible_json(value: Any) -> Any:
    if isinstance(value, str):
        return visible(value)
    if isinstance(value, list):
        return [visible_json(each) for each in value]
    if isinstance(value, dict):
        return {key: each if key in _SENT_BACK else visible_json(each) for key, each in value.items()}
    return value
