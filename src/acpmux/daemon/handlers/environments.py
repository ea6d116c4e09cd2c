"""The methods by which a chat gets a shell's variables.

The variables belong to the connection. They are never a parameter of a call that could be passed on to another machine,
so no link carries them.
"""

from __future__ import annotations

from acpmux.agents.environment import daemon_environment
from acpmux.chats import turn_events as on
from acpmux.chats.process import sleep
from acpmux.daemon.context import Context, Handlers
from acpmux.store.variables import Variables
from acpmux.wire import params, results
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import environment as methods

handlers = Handlers()


@handlers.add(methods.SHELL)
def shell(ctx: Context, p: methods.FromShell) -> results.Empty:
    if ctx.connection.over_link:
        raise AcpmuxError("caller.refused", "A shell's variables stay on its own machine.")
    daemon_environment.check_usable(p.env | {"PWD": p.cwd})
    ctx.connection.shell = p
    return {}


@handlers.add(methods.GIVE_VARIABLES)
async def give_variables(ctx: Context, p: params.OnChat) -> methods.Given:
    chat = ctx.chat(p.session_id)
    host = ctx.host
    if ctx.connection.over_link:
        way_out = f"Run `acpmux shell {chat.name}`, and in that shell `acpmux env {chat.name}`."
        raise invalid(f"{chat.name} is on another machine, and a shell's variables never travel. {way_out}")
    given = await ctx.shell()
    if not given:
        raise invalid(f"Call {methods.SHELL.name} first, on the same connection.")
    places = (await host.chat_environment(chat.record)).memory_places if chat.record.agent_has_memory else {}
    host.variables.put(chat.id, Variables(given, places))
    now = (await host.chat_environment(chat.record)).env
    kept = sorted(name for name in places if now.get(name) != given.env.get(name))
    if chat.agent and not chat.agent.has_open_tool_calls and not sleep.would_end(chat):
        chat.apply(on.IdleExpired())  # puts the agent to sleep, unless it is at work
    pending = chat.state.phase in ("starting", "ready")
    await chat.watchers.until(lambda: chat.state.phase != "stopping")
    advice = f"{chat.name} has this shell's variables."
    if pending:
        advice = f"{chat.name} is at work, and gets this shell's variables at its agent's next start."
        advice += f" `acpmux stop {chat.name}` brings that about."
    if kept:
        advice += f" These stay as they were, since they say where its memory is: {', '.join(kept)}."
    return {"sessionId": chat.id, "name": chat.name, "pending": pending, "kept": kept, "advice": advice}
