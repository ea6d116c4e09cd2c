"""The program that a client runs for `acpmux daemon restore`. It prints the result, or the error, as JSON.

With `--check` it only looks for damage, which is safe while a daemon runs.
"""

from __future__ import annotations

import sqlite3
import sys

from acpmux.agents import strays
from acpmux.daemon.startup import take_lock
from acpmux.store.database import StoreUnavailable
from acpmux.store.recovery import damage, restoring
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.home import Home
from acpmux.wire.methods.recovery import RestoredStore


def _restore(home: Home, *, only_check: bool) -> RestoredStore:
    try:
        strays.refuse_agent(home)
        if not only_check:
            take_lock(home)
        problem = restoring.problem(home)
        if not problem:
            damage.forget(home.store)
        elif not only_check:
            return restoring.restore(home, problem)
    except (OSError, sqlite3.OperationalError) as error:
        raise StoreUnavailable(home.state, error) from None
    result = restoring.nothing_restored()
    result["damage"] = problem
    return result


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(framing.dump({"result": _restore(Home(), only_check="--check" in sys.argv)}))
    except AcpmuxError as refusal:
        sys.stdout.buffer.write(framing.dump({"error": refusal.to_wire()}))
