"""What an agent offers: its capabilities, commands and settings.

Agents give settings in three shapes: config options, `modes`, and the older `models`. Here they are one list of
config options, in which the mode and the model also answer to the keys "mode" and "model".
"""

from __future__ import annotations

from typing import Any

from acpmux.wire.errors import did_you_mean, invalid
from acpmux.wire.framing import Json, dig

Value = str | bool

# Each older shape: its key, its lists' keys, and the method that sets it.
_OLDER = {
    "mode": ("modes", "currentModeId", "availableModes", "id", "session/set_mode", "modeId"),
    "model": ("models", "currentModelId", "availableModels", "modelId", "session/set_model", "modelId"),
}
BOOLEANS = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def _objects(value: Any, key: str) -> list[Json]:
    """The objects in a list that have a text under `key`. Anything else that an agent sends is ignored."""
    return [item for item in value if isinstance(dig(item, key), str)] if isinstance(value, list) else []


def key_of(option: Json) -> str:
    key: str = option["category"] if option.get("category") in ("mode", "model") else option["id"]
    return key


def choices(option: Json) -> list[Json]:
    """The choices of a config option, whether or not they are in groups."""
    groups = _objects(option.get("options"), "group") or [option]
    return [choice for group in groups for choice in _objects(group.get("options"), "value")]


class AgentCapabilities:
    """An agent's capabilities, commands and settings. It is immutable, so each change returns a new one."""

    def __init__(self, data: Json) -> None:
        self.data = data

    def can(self, *capability: str) -> bool:
        # ACP announces some capabilities with an empty object.
        return dig(self.data, "capabilities", *capability) not in (None, False)

    def _own_options(self) -> list[Json]:
        options = _objects(self.data.get("configOptions"), "id")
        return [option for option in options if isinstance(option.get("currentValue"), Value)]

    @property
    def options(self) -> list[Json]:
        options = self._own_options()
        for key, (field, current, available, id_key, _, _) in _OLDER.items():
            value = dig(self.data, field, current)
            if isinstance(value, str) and key not in map(key_of, options):
                listed = _objects(dig(self.data, field, available), id_key)
                values = [{"value": item[id_key], "name": item.get("name") or item[id_key]} for item in listed]
                named = {"id": key, "name": key.title(), "category": key, "type": "select"}
                options.append({**named, "currentValue": value, "options": values})
        return options

    def option(self, key: str) -> Json | None:
        key = key.lower()
        return next((option for option in self.options if key in (key_of(option).lower(), option["id"].lower())), None)

    def value(self, key: str) -> Any:
        return dig(self.option(key), "currentValue")

    def absorbing(self, source: Json) -> AgentCapabilities:
        """A copy with the settings that a response or an update has. Lists are replaced, never merged."""
        fresh = {key: source[key] for key in ("modes", "models", "configOptions") if source.get(key) is not None}
        if isinstance(source.get("availableCommands"), list):
            fresh["commands"] = source["availableCommands"]
        offer = AgentCapabilities(self.data | fresh) if fresh else self
        mode = source.get("currentModeId") or AgentCapabilities(fresh).value("mode")
        return offer.choosing("mode", mode) if isinstance(mode, str) else offer

    def choosing(self, key: str, value: Value) -> AgentCapabilities:
        """A copy with one setting changed, in every shape that shows it."""
        data = dict(self.data)
        data["configOptions"] = [
            option | {"currentValue": value} if key_of(option) == key else option for option in self._own_options()
        ]
        if key in _OLDER:
            field, current = _OLDER[key][:2]
            if isinstance(data.get(field), dict):
                data[field] = data[field] | {current: value}
        return AgentCapabilities(data)

    def parse(self, key: str, value: Value) -> tuple[str, Value]:
        """The setting and the choice that the person means."""
        option = self.option(key)
        if not option:
            known = ["policy", "cwd", "memory", *map(key_of, self.options)]
            raise invalid(f"This chat has no setting named {key}. {did_you_mean(key, known)}")
        key = key_of(option)
        text = str(value).lower()
        if option.get("type") == "boolean":
            if text not in BOOLEANS:
                raise invalid(f"{key} is true or false, not {value}.")
            return key, BOOLEANS[text]
        listed = choices(option)
        exact = [choice for choice in listed if choice["value"] == value]
        for choice in exact or listed:
            if text in (choice["value"].lower(), str(choice.get("name")).lower()):
                return key, choice["value"]
        values = [choice["value"] for choice in listed]
        raise invalid(f"{value} is not a {key} of this agent. {did_you_mean(text, values)}")

    def request(self, key: str, value: Value) -> tuple[str, Json]:
        """The method that changes a setting, and its parameters apart from `sessionId`."""
        own = next((option for option in self._own_options() if key_of(option) == key), None)
        if own is None or (key == "mode" and self.data.get("modes")):
            method, parameter = _OLDER[key][-2:]
            return method, {parameter: value}
        kind = {"type": "boolean"} if isinstance(value, bool) else {}
        return "session/set_config_option", {"configId": own["id"], "value": value, **kind}
