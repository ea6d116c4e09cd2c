"""Collects the handlers and hooks of every module in this package, by the name of their method."""

import importlib
import pkgutil
from typing import Any

import acpmux.daemon.handlers as package
from acpmux.daemon.context import Handler, Hook

HANDLERS: dict[str, Handler[Any, Any]] = {}
HOOKS: dict[str, list[Hook]] = {}
"""A method's hooks run in the alphabetical order of their modules."""

for _module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
    if _module.name != __name__:
        _handlers = importlib.import_module(_module.name).handlers
        HANDLERS.update(_handlers)
        for _name, _hook in _handlers.hooks:
            HOOKS.setdefault(_name, []).append(_hook)
