"""What the person can do to a chat, as data that a palette, a menu and a key all run in the same way.

To run an action: put each of its `asks` to the person, add what was chosen to `params`, have `confirm` accepted if
there is one, call `method`, and show the result's `advice` and the keys in `shows`.
"""

from typing import Any, NotRequired, TypedDict

ActionId = str
"""A key of the table in `daemon/views/action_table.py`."""


class Label(TypedDict):
    key: str | None
    """For a catalog of translations, such as `action.move`. None for a name, which is never translated."""
    text: str
    """The label in English."""


class Choice(TypedDict):
    label: Label
    detail: str
    current: bool
    params: dict[str, Any]
    """These are merged into the action's `params` when this choice is picked."""


class Ask(TypedDict):
    """A pick from `choices`, or when there are none, a line of text for the parameter `param`."""

    label: Label
    choices: list[Choice]
    param: str | None
    """A dot leads into an object: the text for `values.cwd` is sent as `values: {cwd: text}`."""
    initial: str


class Action(TypedDict):
    id: ActionId
    """Five actions have a result that is more than text: `diff`, `shell`, `fork`, `restore` and `trust`."""
    label: Label
    method: str
    params: dict[str, Any]
    asks: list[Ask]
    confirm: Label | None
    """A warning, for what cannot be undone or costs money."""
    shows: NotRequired[list[str]]
    """The keys of the result whose values, where present, are text for the person."""
