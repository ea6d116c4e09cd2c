"""What the handlers that touch mail share: who writes to whom, and what an agent may not do after a take-over."""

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
    """The caller, as the sender of a message."""
    if own := ctx.own_chat:
        return Sender.of(own)
    if agent := ctx.agent:
        known = ctx.services.fleet.relative(agent.id)
        return Sender(Correspondent(agent.id, known.name if known else agent.id[:8]), sandboxed=agent.sandboxed)
    return Sender(letters.PERSON)


def recipient(ctx: Context, reference: str) -> Correspondent:
    """The chat that a caller names as the recipient of a message."""
    try:
        chat = ctx.any_chat(reference) if reference == "@" else ctx.directory.find(reference)
    except AcpmuxError as error:
        # A dialed machine does not list the chats of other machines, so look among the caller's past correspondents.
        peers = ctx.own_chat.rows.mail.peers() if ctx.own_chat and ctx.services.fleet.dialers else ()
        known = [peer for peer in peers if peer.name and reference.casefold() in (peer.id, peer.name.casefold())]
        if error.reason not in ("chat.not_found", "chat.transferred") or len(known) != 1:
            raise
        return Correspondent(known[0].id, known[0].name)
    if isinstance(chat, Chat) and directory.is_record(chat) and not ctx.services.fleet.dialers:
        raise chat.transferred()
    return Correspondent(chat.id, chat.name)


def current(ctx: Context, address: Correspondent) -> Correspondent:
    """The same correspondent, under the name that its chat has now."""
    chat = ctx.directory.get(address.id or "")
    return Correspondent(chat.id, chat.name) if chat else address


def prompt_as_mail(
    ctx: Context, to: Correspondent, content: list[Json], prompt_id: str | None
) -> tuple[Letter | MailEntry, str | None]:
    """Turn an agent's prompt to another chat into a letter, and return it with the key to store it under.

    If the same prompt was sent before, its stored entry is returned in place of a new letter.
    """
    post = ctx.services.post
    author = sender(ctx)
    if to.id == author.address.id:
        raise refused("An agent cannot prompt its own chat.")
    key = prompt_id and f"to {to.id} {prompt_id}"
    entry = post.earlier(author, key) or post.mailbox(author).get(prompt_id or "", sent=True)
    if entry and entry.letter.sender == author.address.id:
        return entry, key
    if any(block.get("type") != "text" or not isinstance(block.get("text"), str) for block in content):
        raise invalid("What an agent sends to another chat is mail, which is text. Name the file's path instead.")
    body = "\n".join(block["text"] for block in content)
    return replace(post.write(author, to, body), alone=True), key


class _Vouched(Struct):
    """An empty record. That its key exists is all that is stored."""


def _vouches(db: Database) -> RecordTable[_Vouched]:
    return RecordTable(db.connection, "replies", _Vouched)


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(framing.dump(parts)).hexdigest()


def vouch(db: Database, chat_id: str, parent: str, text: str) -> None:
    """Record a reply that the person types in place of another machine's chat.

    The reply comes back from that machine marked as the person's, and the mark is believed only with this record.
    """
    with db.transaction(synced=True):
        _vouches(db).put(_digest(chat_id, parent, text), _Vouched())


def is_vouched(db: Database, letter: Letter) -> bool:
    return _vouches(db).get(_digest(letter.sender, letter.parent, letter.body)) is not None


def check_control(ctx: Context, chat: Chat) -> None:
    """Refuse an agent's attempt to control another chat that the person has taken over."""
    if not ctx.by_person and chat is not ctx.own_chat and managers.is_taken_over(chat):
        raise refused(f"The person has taken {chat.name} over. Leave it alone until they hand it back.")


def check_tags(ctx: Context, chat: Chat | None, add: Mapping[str, str], remove: Sequence[str] = ()) -> None:
    """Refuse an agent's change to a tag that is the person's to set. `chat` is None for a chat yet to be made."""
    if ctx.by_person:
        return
    keys = {*add, *remove}
    tags = chat.record.tags if chat else {}
    if any(key.startswith(_OWN_TAGS) for key in keys):
        raise refused(f"Only the person may change a tag that starts with {_OWN_TAGS}")
    old_and_new_chief = (tags.get(managers.CHIEF_TAG), add.get(managers.CHIEF_TAG))
    changes_own_manager = managers.UNDER_TAG in keys and managers.TAKE_OVER_TAG in tags
    changes_a_chief = managers.CHIEF_TAG in keys and any(map(ctx.services.families.is_needed_chief, old_and_new_chief))
    if changes_own_manager or changes_a_chief:
        raise refused("Only the person may change a tag that decides who manages a chat that they have taken over.")
