"""The calls that examine machines, and that back up and mend their stores."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from acpmux.client.calls import Calls
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError

if TYPE_CHECKING:
    from acpmux.wire.methods.doctor import Finding, Findings
    from acpmux.wire.methods.recovery import BackedUp, RestoredStore


class DoctorCalls(Calls):
    def doctor(self, machine: str | None = None) -> Findings:
        """What chats need on one machine, or on all, with the fix for each thing that is amiss."""
        try:
            return cast("Findings", self._repeat("doctor", target=machine))
        except AcpmuxError as error:
            if error.reason != "store.damaged":  # which keeps the daemon that would examine the rest from starting
                raise
            detail, _, fix = error.message.rpartition(". ")
            found: Finding = {"machine": link.LOCAL, "check": "store", "state": "problem", "detail": detail, "fix": fix}
            return {"ok": False, "findings": [found]}

    def back_up_store(self, machine: str | None = None) -> BackedUp:
        """Back up a machine's store now, beside its daily backups."""
        return cast("BackedUp", self._repeat("backup", machine=machine))

    def restore_store(self, machine: str | None = None) -> RestoredStore:
        """Mend a machine's damaged store from its backups, and say what is lost. A sound one is left as it is."""
        if link.is_local(machine):
            return self._dialer.restore()
        return cast("RestoredStore", self._once("machine_daemon", name=machine, action="restore"))
