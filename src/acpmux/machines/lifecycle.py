"""Adding, updating, creating and removing machines. Each can be run again after it was cut short."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import msgspec

from acpmux import __version__
from acpmux.chats.host import Host
from acpmux.folders.cleanup import copies
from acpmux.machines.fleet import Fleet
from acpmux.machines.install import build, over_shell
from acpmux.machines.link import dialing, route
from acpmux.machines.machine import Machine, pause_after
from acpmux.machines.providers import registry
from acpmux.store.machines import DialTarget, MachineRecord
from acpmux.wire import methods
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.framing import Json
from acpmux.wire.methods import gc as gc_methods
from acpmux.wire.results import Linked

_BOOT_SECONDS = 300
_LINK_SECONDS = 60
_EXAMPLES = 10


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version.partition("+")[0])]


def _listed(heading: str, lines: list[str]) -> str:
    more = [f"and {len(lines) - _EXAMPLES} more"] if len(lines) > _EXAMPLES else []
    return "\n  ".join([f"\n{heading}", *lines[:_EXAMPLES], *more]) if lines else ""


class Setup:
    """Adds, updates, creates, removes or destroys the machine with one name. `say` gets lines of progress."""

    def __init__(self, host: Host, fleet: Fleet, name: str, say: Callable[[str], None]) -> None:
        self._host = host
        self._fleet = fleet
        self._name = name
        self._say = say

    @contextmanager
    def alone(self) -> Iterator[None]:
        if (name := self._name.casefold()) in self._fleet.busy:
            message = f"Another command is still setting {self._name} up, or removing it. Try again when it is done."
            raise AcpmuxError("machine.busy", message, retryable=True)
        self._fleet.busy.add(name)
        try:
            yield
        finally:
            self._fleet.busy.discard(name)

    def _name_taken(self) -> AcpmuxError:
        return AcpmuxError("name_taken", f"Another machine has that name. Choose another, or remove it: {self._name}")

    async def _meet(self, way: DialTarget) -> Linked:
        async with dialing.dial(self._host, self._name, way, asked=True) as (_, linked):
            if (known := self._fleet.get(self._name)) and known.daemon_id not in (None, linked["daemonId"]):
                raise invalid(known.wrong_daemon().message)
            if linked["daemonId"] == self._host.db.meta("daemon_id"):
                raise invalid(f"{route.describe(way)} leads to this very daemon.")
            for other in self._fleet.machines.values():
                if other.daemon_id == linked["daemonId"] and other is not self._fleet.get(self._name):
                    raise invalid(f"That machine is already added, as {other.name}.")
            return linked

    async def _meet_installed(self, way: DialTarget) -> Linked:
        """Greet the machine's daemon, after installing this build there unless it runs that already."""
        env = await self._host.environment.get()
        try:
            linked = await self._meet(way)
        except AcpmuxError as error:
            # Any other failure may be a broken acpmux there, which installing mends.
            if error.reason == "validation.invalid" or route.is_refused_login(error):
                raise
        else:
            if linked["build"] == await asyncio.to_thread(build.identify):
                return linked
            if _release(linked["build"]) > _release(__version__):
                message = f"{self._name} runs acpmux {linked['build']}, which is newer. Update this machine instead."
                raise AcpmuxError("machine.newer", message)
        await over_shell.install(self._name, way, env, self._say)
        return await self._meet(way)

    async def _link(self, machine: Machine, linked: Linked) -> Machine:
        if machine.daemon_id is None:
            machine.update(linked=linked)
        elif machine.record.linked and machine.record.linked["build"] != linked["build"]:
            machine.cut("it was updated")
        self._fleet.dial(machine)
        await machine.reach(_LINK_SECONDS)
        return machine

    async def add(self, way: DialTarget, *, may_install: bool) -> Machine:
        self._fleet.check_name(self._name)
        if (machine := self._fleet.get(self._name)) and machine.record.route != way:
            raise self._name_taken()
        try:
            linked = await (self._meet_installed(way) if may_install else self._meet(way))
        except AcpmuxError as error:
            if error.reason not in ("machine.not_installed", "machine.lacks_python"):
                raise
            lacks = await over_shell.lacks(self._name, way, await self._host.environment.get())
            cause = f"acpmux cannot be installed on {self._name}." if may_install else f"{self._name} has no acpmux."
            way_out = "" if may_install else " Add --install to put this build there."
            raise AcpmuxError(error.reason, cause + way_out + _listed("It lacks:", lacks), lacks=lacks) from None
        return await self._link(machine or self._fleet.add(MachineRecord(self._name, way)), linked)

    async def update(self) -> Machine:
        machine = self._fleet.find(self._name)
        return await self._link(machine, await self._meet_installed(machine.record.route))

    async def create(self, provider: str | None) -> Machine:
        self._fleet.check_name(self._name)
        env = await self._host.environment.get()
        is_first_try = not self._fleet.get(self._name)
        if not (machine := self._fleet.get(self._name)):
            plan = registry.plan(self._host.config.read(), provider, self._name, self._host.db.meta("daemon_id"))
            plan = await registry.pin(plan, env)
            # The machine is stored before it is made, so that whatever a failed attempt leaves can be destroyed.
            way = DialTarget(plan.destination, plan.connect or [])
            machine = self._fleet.add(MachineRecord(self._name, way, msgspec.to_builtins(plan), created=False))
        elif machine.record.linked or not machine.record.plan:
            raise self._name_taken()
        plan, way = msgspec.convert(machine.record.plan, registry.ProviderPlan), machine.record.route
        if provider and provider.lower() != plan.provider:
            raise invalid(f"{plan.provider} began to make {self._name}. First `acpmux machine destroy {self._name}`.")
        try:
            if not machine.record.created:
                self._say(f"Creating {self._name} with {plan.provider}")
                await registry.run(plan.create, env, self._say)
                machine.update(created=True)
            self._say(f"Waiting for {self._name} to answer")
            return await self._link(machine, await self._once_booted(way))
        except AcpmuxError as error:
            if is_first_try and error.reason == "provider.program_missing":
                await self._fleet.remove(machine)  # nothing was made, and destroy would lack the same program
                raise
            way_out = f"Run this again to go on, or `acpmux machine destroy {self._name}` to remove what was made."
            raise AcpmuxError(error.reason, f"{error.message}\n{way_out}", retryable=error.retryable) from None

    async def _once_booted(self, way: DialTarget) -> Linked:
        deadline, failures = time.monotonic() + _BOOT_SECONDS, 0
        while True:
            try:
                return await (self._meet(way) if route.runs_link_itself(way) else self._meet_installed(way))
            except AcpmuxError as error:
                if error.reason != "machine.unreachable" or time.monotonic() > deadline:
                    raise
                if failures == 3:
                    self._say(f"Still waiting. {error.message}")
            await asyncio.sleep(min(5, pause_after(failures := failures + 1)))

    async def _check_nothing_is_lost(self, machine: Machine, *, whole_home: bool) -> None:
        if not machine.record.created:
            return
        if not machine.record.linked:
            message = f"{machine.name} was made but never linked, so nobody can tell what it holds. --force goes ahead."
            raise AcpmuxError("machine.unreachable", message)
        try:
            await machine.reach()
            asked: Json = {"wholeHome": whole_home}
            if gc_methods.GC.capability in machine.record.linked["capabilities"]:
                asked["saved"] = await asyncio.to_thread(copies.saved_here, f"{self._host.home.state}/folders")
            held = await machine.ask(methods.HOLDINGS, asked)
        except AcpmuxError as error:
            message = f"{error.message}\nSo it may hold chats or work that exist nowhere else. --force goes ahead."
            raise AcpmuxError(error.reason, message, retryable=error.retryable) from None
        chats = _listed("Chats:", [f"{machine.name}/{name}" for name in held["chats"]])
        work = _listed("Work:", [f"{each['path']}: {each['reason']}" for each in held["work"]])
        if chats or work:
            message = f"{machine.name} holds what exists nowhere else.{chats}{work}\nSave it first, or add --force."
            raise AcpmuxError("machine.holds_work", message, chats=held["chats"], work=held["work"])

    async def remove(self, withdraw: Callable[[Machine], Awaitable[None]], *, force: bool) -> None:
        """Forget the machine. `withdraw` is the last use of its link."""
        machine = self._fleet.find(self._name)
        if not force:
            await self._check_nothing_is_lost(machine, whole_home=False)
        if not force and machine.record.plan:
            way_out = f"`acpmux machine destroy {machine.name}` ends it, and --force only forgets it."
            raise AcpmuxError("machine.provided", f"A provider made {machine.name}, and it would run on. {way_out}")
        await withdraw(machine)
        await self._fleet.remove(machine)

    async def destroy(self, *, force: bool) -> None:
        machine = self._fleet.find(self._name)
        if not machine.record.plan:
            raise invalid(f"No provider made {machine.name}. `acpmux machine rm {machine.name}` forgets it.")
        if not force:
            await self._check_nothing_is_lost(machine, whole_home=True)
        await machine.end()
        machine.error = route.unreachable(machine.name, "it is being destroyed")
        try:
            commands = msgspec.convert(machine.record.plan, registry.ProviderPlan).destroy
            await registry.run(commands, await self._host.environment.get(), self._say)
        except AcpmuxError:
            machine.error = None
            if machine.record.linked:
                self._fleet.dial(machine)
            raise
        await self._fleet.remove(machine)
