"""Every text that acpmux puts at the start of a prompt, for the agent to read.

Some agents take the first words of a prompt for the chat's title, and only the words show whose they were. So the
texts are all here, and `opens` is derived from them. A new preface needs only a place in `_ALL`.
"""

INTRODUCTION = (
    "[You run in an acpmux chat. When the work calls for it, the MCP server acpmux lets you start other agents and"
    " mail them: start_session, list_sessions, get_session, wait_for_sessions, send_message, reply, inbox and"
    " stop_session. Without that server, `acpmux --help` in your shell shows the same.]"
)
RECAP = (
    "[Your own memory of this conversation could not be loaded. This transcript has its prompts and replies,"
    " without tool calls. It is history: do not act on it again.]"
)
INTERRUPTED = (
    "[acpmux interrupted your turn to move this chat. Check how far the work had got, do not repeat what is done, and"
    " finish it. The interrupted prompt was:]"
)
MOVED = "[This chat has moved. Its folder is now {new}. Paths under {old} are void.{more}]"
RELOCATED = "[This chat's folder is now {new}. Work there, and no longer under {old}.]"
COPIED = "[This conversation was copied. Its folder is now {new}, and not the one in earlier turns.]"
DENIED = "[Your request was denied: {what}]\n{why}"
MAIL_NOTICE = "[acpmux notice {id} about {chat}]"
MAIL_MESSAGE = "[acpmux message {id} from {sender}{answers}]"

_ALL = (INTRODUCTION, RECAP, INTERRUPTED, MOVED, RELOCATED, COPIED, DENIED, MAIL_NOTICE, MAIL_MESSAGE)
_COMPARED_CHARS = 16
"""An agent cuts its title short, so only this much of a preface is compared."""
_OPENINGS = tuple(text.partition("{")[0][:_COMPARED_CHARS] for text in _ALL)


def opens(text: str) -> bool:
    """Whether a text begins with one of the prefaces."""
    return text.startswith(_OPENINGS)
