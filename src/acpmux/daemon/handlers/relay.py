"""The methods by which linked daemons hand each other mail, and tell of their chats' relatives."""

from __future__ import annotations

from msgspec.structs import replace

from acpmux.chats import labels
from acpmux.daemon import callers, mailing
from acpmux.daemon.context import Context, Handlers
from acpmux.daemon.services import Services
from acpmux.machines.machine import Machine
from acpmux.mail import letters
from acpmux.wire.display.summaries import for_outsiders
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import mail as methods
from acpmux.wire.results import Empty

handlers = Handlers()


def _from_dialed(services: Services, machine: Machine, hand: methods.Hand) -> methods.Hand:
    """Check a message that a dialed machine hands over, and keep only what can be believed of it.

    A message from outside the recipient's family is marked to be taken only from a chat that the recipient knows.
    """
    families = services.families
    letter = hand.letter
    sender = families.directory.get(letter.sender or "")
    recipient = families.directory.get(letter.to or "")
    if not letter.sender:
        raise callers.refused("A machine that this one dialed writes only for its own chats, never for the person.")
    if sender and letter.sender not in machine.mirror.chats:  # it has left, and its new machine sends this
        raise AcpmuxError("chat.transferred", "Its sender is not on that machine.", retryable=True)
    if recipient and letter.to in machine.mirror.chats:
        raise AcpmuxError("chat.transferred", "Its recipient is on that machine.", retryable=True)
    typed = letter.by_person and mailing.is_vouched(services.host.db, letter)
    letter = replace(letter, by_person=typed, sender_name=sender.name if sender else letter.sender_name)
    is_family = sender and recipient and families.are_family(sender, recipient)
    may_write_freely = is_family or _was_written_here(services, letter)
    return methods.Hand(letter, withdraw=hand.withdraw, if_known=not may_write_freely)


def _was_written_here(services: Services, letter: methods.Letter) -> bool:
    """Whether the sender wrote this letter before it moved away from here, when it could write to any chat."""
    kept = services.roster.away.get(str(letter.sender))
    entry = kept and kept.rows.mail.get(letter.id, sent=True)
    return bool(entry and entry.due and (entry.letter.to, entry.letter.body) == (letter.to, letter.body))


@handlers.add(methods.HAND)
async def hand(ctx: Context, p: methods.Hand) -> methods.Handed:
    services = ctx.services
    caller = ctx.connection.caller
    letter = p.letter
    if letter.body or not letter.receipts:
        letters.check_body(letter.body)
    for name in filter(None, (letter.sender_name, letter.to_name)):
        labels.check_name(name)
    courier = services.courier
    if ctx.by_person:
        return await courier.hand(p, onward="nowhere")
    if not isinstance(caller, callers.DialedMachine):
        raise callers.refused("Only a daemon itself hands mail on.")
    if not caller.machine.link:
        raise AcpmuxError("machine.unreachable", "The link is being made.", retryable=True)
    asked = _from_dialed(services, caller.machine, p)
    try:
        handed = await courier.hand(asked, onward="dialed")
    except AcpmuxError as error:
        # Both errors read the same, so that a dialed machine cannot learn which chats exist.
        if asked.if_known and error.reason in ("chat.not_found", "caller.refused"):
            raise callers.refused("No such chat among its family and its threads.") from None
        raise
    if asked.if_known or not handed["session"]:
        return {**handed, "session": None}
    return {**handed, "session": for_outsiders(handed["session"])}


@handlers.add(methods.KIN)
def take_kin(ctx: Context, p: methods.Kin) -> Empty:
    services = ctx.services
    dialer = services.fleet.dialers.get(ctx.connection.origin or "")
    if not ctx.by_person or not dialer:
        raise callers.refused("Only the machine that dialed tells of relatives.")
    dialer.take_kin(p)
    services.families.gather_chiefs()
    services.roster.watchers.notify()
    services.courier.send_due()
    return {}
