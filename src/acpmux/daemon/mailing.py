"""What the handlers that touch mail share: who is writing to whom, and what an agent may not do to a held chat."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from acpmux.chats import managers
from acpmux.chats.chat import Chat
from acpmux.daemon.callers import refused
from acpmux.daemon.context import Context
from acpmux.machines import directory
from acpmux.mail import letters
from acpmux.mail.letters import Correspondent
from acpmux.mail.post import Sender
from acpmux.store.database import Database
from acpmux.store.mail import MailEntry
from acpmux.store.record_table import RecordTable
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.framing import Json
from acpmux.wire.methods.mail import Letter

_OWN_TAGS = "acpmux."


def sender(ctx: Context) -> Sender:
    if own := ctx.own_chat:
        return Sender.of(own)
    if agent := ctx.agent:
        known = ctx.services.fleet.relative(agent.id)
        return Sender(Correspondent(agent.id, known.name if known else agent.id[:8]))
    return Sender(letters.PERSON)


def recipient(ctx: Context, reference: str) -> Correspondent:
    try:
        chat = ctx.any_chat(reference) if reference == "@" else ctx.directory.find(reference)
    except AcpmuxError as error:
        # A chat on a dialed machine does not see those that it has written with elsewhere.
        peers = ctx.own_chat.rows.mail.peers() if ctx.own_chat and ctx.services.fleet.dialers else ()
        known = [each for each in peers if each.name and reference.casefold() in (each.id, each.name.casefold())]
        if error.reason not in ("chat.not_found", "chat.transferred") or len(known) != 1:
            raise
        return Correspondent(known[0].id, known[0].name)
    if isinstance(chat, Chat) and directory.is_record(chat) and not ctx.services.fleet.dialers:
        raise chat.transferred()
    return Correspondent(chat.id, chat.name)


def current(ctx: Context, address: Correspondent) -> Correspondent:
    """With the name that it has now."""
    return Correspondent(chat.id, chat.name) if (chat := ctx.directory.get(address.id or "")) else address


def prompt_as_mail(
    ctx: Context, to: Correspondent, content: list[Json], prompt_id: str | None
) -> tuple[Letter | MailEntry, str | None]:
    """The message that an agent's prompt is, or the entry that the same prompt made before, and its key."""
    post, author = ctx.services.post, sender(ctx)
    if to.id == author.address.id:
        raise refused("An agent cannot prompt its own chat.")
    key = prompt_id and f"to {to.id} {prompt_id}"
    entry = post.earlier(author, key) or post.mailbox(author).get(prompt_id or "", sent=True)
    if entry and entry.letter.sender == author.address.id:
        return entry, key
    if any(block.get("type") != "text" or not isinstance(block.get("text"), str) for block in content):
        raise invalid("What an agent sends to another chat is mail, which is text. Name the file's path instead.")
    return replace(post.write(author, to, "\n".join(block["text"] for block in content)), alone=True), key


class _Vouched(Struct):
    pass


def _vouches(db: Database) -> RecordTable[_Vouched]:
    return RecordTable(db.connection, "replies", _Vouched)


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(framing.dump(parts)).hexdigest()


def vouch(db: Database, chat_id: str, parent: str, text: str) -> None:
    """Note a reply that the person types in place of another machine's chat, whose word for that would not count."""
    with db.transaction(synced=True):
        _vouches(db).put(_digest(chat_id, parent, text), _Vouched())


def is_vouched(db: Database, letter: Letter) -> bool:
    return _vouches(db).get(_digest(letter.sender, letter.parent, letter.body)) is not None


def check_control(ctx: Context, chat: Chat) -> None:
    if not ctx.by_person and chat is not ctx.own_chat and managers.is_held(chat):
        raise refused(f"The person has taken {chat.name} over. Leave it alone until they hand it back.")


def check_tags(ctx: Context, chat: Chat | None, add: Mapping[str, str], remove: Sequence[str] = ()) -> None:
    """`chat` is None for a new one."""
    if ctx.by_person:
        return
    keys, tags = {*add, *remove}, chat.record.tags if chat else {}
    if any(key.startswith(_OWN_TAGS) for key in keys):
        raise refused(f"Only the person may change a tag that starts with {_OWN_TAGS}")
    families, chiefs = ctx.services.families, (each.get(managers.CHIEF_TAG) for each in (tags, add))
    if (managers.UNDER_TAG in keys and managers.HOLD_TAG in tags) or (
        managers.CHIEF_TAG in keys and any(map(families.is_needed_chief, chiefs))
    ):
        raise refused("Only the person may change a tag that decides who manages a chat that they have taken over.")
