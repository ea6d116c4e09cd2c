"""Mail and family status between linked daemons, and what is believed of a dialed machine's mail."""

from __future__ import annotations

from msgspec.structs import replace

from acpmux.chats import labels
from acpmux.daemon import callers, mailing
from acpmux.daemon.context import Context, Handlers
from acpmux.daemon.services import Services
from acpmux.machines.machine import Machine
from acpmux.mail import letters
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import mail as methods
from acpmux.wire.results import Empty
from acpmux.wire.summaries import for_outsiders

handlers = Handlers()


def _from_dialed(services: Services, machine: Machine, hand: methods.Hand) -> methods.Hand:
    families, letter = services.families, hand.letter
    sender, recipient = (families.directory.get(each or "") for each in (letter.sender, letter.to))
    if not letter.sender:
        raise callers.refused("A machine that this one dialed writes only for its own chats, never for the person.")
    if sender and letter.sender not in machine.mirror.chats:  # it has left, and its new machine sends this
        raise AcpmuxError("chat.transferred", "Its sender is not on that machine.", retryable=True)
    if recipient and letter.to in machine.mirror.chats:
        raise AcpmuxError("chat.transferred", "Its recipient is on that machine.", retryable=True)
    typed = letter.by_person and mailing.is_vouched(services.host.db, letter)
    letter = replace(letter, by_person=typed, sender_name=sender.name if sender else letter.sender_name)
    is_family = sender and recipient and families.are_family(sender, recipient)
    return methods.Hand(letter, hand.withdraw, not (is_family or _was_written_here(services, letter)))


def _was_written_here(services: Services, letter: methods.Letter) -> bool:
    """Before its sender moved away, when it could write to any chat."""
    kept = services.roster.away.get(str(letter.sender))
    entry = kept and kept.rows.mail.get(letter.id, sent=True)
    return bool(entry and entry.due and (entry.letter.to, entry.letter.body) == (letter.to, letter.body))


@handlers.add(methods.HAND)
async def hand(ctx: Context, p: methods.Hand) -> methods.Handed:
    services, caller, letter = ctx.services, ctx.connection.caller, p.letter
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
        if asked.if_known and error.reason in ("chat.not_found", "caller.refused"):  # it may not learn what exists
            raise callers.refused("No such chat among its family and its threads.") from None
        raise
    return {**handed, "session": None if asked.if_known or not handed["session"] else for_outsiders(handed["session"])}


@handlers.add(methods.KIN)
def take_kin(ctx: Context, p: methods.Kin) -> Empty:
    services = ctx.services
    if not ctx.by_person or not (dialer := services.fleet.dialers.get(ctx.connection.origin or "")):
        raise callers.refused("Only the machine that dialed tells of relatives.")
    dialer.take_kin(p)
    services.families.gather_chiefs()
    services.roster.watchers.notify()
    services.courier.send_due()
    return {}
