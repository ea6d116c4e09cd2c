"""Answers a call: checks it against the method table, and gives it to its handler or to another machine."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Awaitable
from typing import Any

import msgspec

from acpmux.daemon import callers
from acpmux.daemon.connection import Connection
from acpmux.daemon.context import Context
from acpmux.daemon.handlers.table import HANDLERS, HOOKS
from acpmux.daemon.remote import routing
from acpmux.daemon.services import Services
from acpmux.machines.directory import Directory
from acpmux.store.database import Database
from acpmux.store.recovery import damage
from acpmux.wire import methods
from acpmux.wire.errors import AcpmuxError, invalid, unknown_method
from acpmux.wire.framing import Json
from acpmux.wire.methods import Method
from acpmux.wire.peer import Call

log = logging.getLogger(__name__)


def dispatch(connection: Connection, call: Call, name: str, params: Any) -> None:
    """Answer a call now, or start the task that will. Any error becomes the call's answer."""
    services = connection.services
    try:
        result = _check_and_route(connection, call, name, {} if params is None else params)
    except Exception as error:
        _fail(services, call, name, error)
        return
    if asyncio.iscoroutine(result):
        # The task runs on if the caller leaves, because a stop or a removal must not end halfway.
        services.tasks.start(_complete(services, call, name, result))
    elif result is not None:
        call.answer(result)


def _check_and_route(connection: Connection, call: Call, name: str, params: Any) -> Any:
    method = methods.METHODS.get(name)
    if not connection.greeted and not (method and method.greeting):
        raise AcpmuxError("frame.invalid", "Send initialize first.")
    if not method:
        raise unknown_method(name)
    callers.check_method(connection.caller, method, over_link=connection.over_link)
    try:
        typed = msgspec.convert(params, method.params)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise invalid(f"Wrong parameters for {name}: {error}.") from None
    ctx = Context(connection, call, method.access)
    if isinstance(connection.caller, callers.DialedMachine) and getattr(typed, "session_id", None):
        ctx.directory = Directory(ctx.roster, ctx.services.fleet)  # its chat's descendant may be on a third machine
    seconds = routing.startup_wait(ctx, method, typed)
    if seconds is None:
        return _route(ctx, method, params, typed)
    return _route_after_first_dials(seconds, ctx, method, params, typed)


async def _route_after_first_dials(
    seconds: float, ctx: Context, method: Method[Any, Any], params: Json, typed: Any
) -> Any:
    await ctx.services.fleet.first_dials(seconds)
    result = _route(ctx, method, params, typed)
    if asyncio.iscoroutine(result):
        return await result
    return result


def _route(ctx: Context, method: Method[Any, Any], params: Json, typed: Any) -> Any:
    for hook in HOOKS.get(method.name, ()):
        hook(ctx, typed)
    if elsewhere := routing.elsewhere(ctx, method, typed):
        return routing.forward(ctx, method, params, elsewhere)
    return HANDLERS[method.name](ctx, typed)


async def _complete(services: Services, call: Call, name: str, work: Awaitable[Any]) -> None:
    try:
        result = await work
        if result is not None:
            call.answer(result)
    except Exception as error:
        _fail(services, call, name, error)


def _fail(services: Services, call: Call, name: str, error: Exception) -> None:
    db = services.host.db
    if isinstance(error, AcpmuxError):
        call.fail(error)
    elif damage.is_damage(error):
        call.fail(db.note_damage(error))
    elif isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
        services.tasks.start(_fail_after_checking_store(db, call, name, error))
    else:
        call.fail(_bug(name, error))


async def _fail_after_checking_store(db: Database, call: Call, name: str, error: Exception) -> None:
    """A decoding error is either a spoiled value in the store or a bug. Only a check of the store can tell which."""
    problem = await asyncio.to_thread(damage.find, db.path)
    call.fail(db.note_damage(problem) if problem else _bug(name, error))


def _bug(name: str, error: Exception) -> AcpmuxError:
    log.error("%s failed", name, exc_info=error)
    return AcpmuxError("internal", f"{name} failed: {error!r}. This is a bug; the daemon's log has more.")
