"""The method table. Dispatch, access checks, routing, the schema and the reference page all come from it.

Each module here is one topic, and adds its entries to `METHODS` when it is imported. The entries of `core` can be named
directly, as in `methods.INFO`.
"""

import importlib
import json
import pkgutil
import re
from typing import Any

import msgspec

from acpmux.wire.framing import Json
from acpmux.wire.methods.core import *  # noqa: F403
from acpmux.wire.methods.moves import SYNC_FORMAT
from acpmux.wire.table import METHODS as METHODS
from acpmux.wire.table import Access as Access
from acpmux.wire.table import Method as Method

for _topic in pkgutil.iter_modules(__path__):  # noqa: F405
    importlib.import_module(f"{__name__}.{_topic.name}")

CAPABILITIES = sorted({SYNC_FORMAT, *(method.capability for method in METHODS.values())})


def schema() -> Json:
    """Describe every method and its types as JSON Schema."""
    table = list(METHODS.values())
    types = [kind for method in table for kind in (method.params, method.result)]
    schemas, definitions = msgspec.json.schema_components(types)
    methods = {
        method.name: {
            "summary": method.summary,
            "access": method.access.value,
            "alsoFor": [caller for caller in ("scoped", "dialed") if getattr(method, caller)],
            "notFor": _barred(method),
            "route": method.route.value,
            "repeat": method.repeat.value,
            "capability": method.capability,
            "params": takes,
            "result": gives,
        }
        for method, takes, gives in zip(table, schemas[::2], schemas[1::2], strict=True)
    }
    return _without_module_paths({"methods": methods, "$defs": definitions})


def _barred(method: Method[Any, Any]) -> list[str]:
    """The callers that an entry keeps out, though its `access` would let them in."""
    barred = {"browser": method.no_browser, "sandboxed": method.no_sandbox, "dialer": method.dialed_only}
    return [caller for caller, is_barred in barred.items() if is_barred]


def _without_module_paths(described: Json) -> Json:
    """msgspec gives the whole path of a class whose name two modules use. Here `rows.Answer` becomes `RowsAnswer`."""
    path = re.compile(r"acpmux\.wire\.(?:\w+\.)?(\w+)\.(?=[A-Z])")
    shortened: Json = json.loads(path.sub(lambda found: found[1].title(), json.dumps(described)))
    return shortened
