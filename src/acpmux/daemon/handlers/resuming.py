"""What `resume` does on each daemon that its call passes, whichever machine has the chat."""

from acpmux.daemon.context import Context, Handlers
from acpmux.wire import methods, params

handlers = Handlers()


@handlers.before(methods.RESUME)
def acknowledge_stopped_move(ctx: Context, p: params.OnChat) -> None:
    """Resuming a chat shows that the person has seen its move stop. Only the daemon that drove the move knows of it."""
    ctx.services.mover.mark_told(ctx.any_chat(p.session_id).id)
