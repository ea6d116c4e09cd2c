"""What follows a denial: the agent is told the reason, and a turn that a rule's denial cut short goes on.

ACP has no place for a reason, and some agents end their turn at a denial. So when the agent answers its prompt, it gets
another within the same turn. Whoever waits for that turn therefore waits for the rest of the work too.
"""

from __future__ import annotations

import itertools

from acpmux.chats import turn_events as on
from acpmux.chats.change import Change
from acpmux.chats.prompts import prefaces
from acpmux.store.log import Log
from acpmux.wire.events import Kind

MOST_IN_A_TURN = 5
"""How often rules' denials may make one turn go on, so that an agent which keeps trying cannot do so for ever."""
_SIGNS_OF_GOING_ON: tuple[Kind, ...] = ("agent_message_chunk", "tool_call")


def persons_reason(title: str, message: str) -> str:
    """The words that give an agent the person's reason."""
    return prefaces.DENIED.format(what=title[:200], why=f"The person says: {message}")


def rules_reason(title: str, reason: str) -> str:
    """The words that tell an agent which rule denied its request."""
    advice = "Do not try it again, or another way to the same end. Go on with the rest of the task, if there is any."
    return prefaces.DENIED.format(what=title[:200], why=f"{reason} {advice}")


def keep(change: Change, text: str, *, by_person: bool) -> None:
    """Keep a denial's reason until the agent stops, or for the next prompt if no prompt is being answered."""
    turn = change.state.turn
    if turn and not turn.own:
        change.apply(on.DenialKept(on.Denial(change.progress.last_seq, text, by_person)))
    elif by_person:
        change.add_notice(text)


def _went_on(change: Change, log: Log, since: int) -> bool:
    """Whether the agent has said or begun anything after the event `since`."""
    events = itertools.chain(change.events, log.scan(since + 1, None, _SIGNS_OF_GOING_ON))
    return any(event.seq > since and event.kind in _SIGNS_OF_GOING_ON for event in events)


def follow_up(change: Change, log: Log, answer: on.TurnAnswered) -> bool:
    """Prompt the agent about the turn's denials, if it has to be told. Returns whether the turn goes on."""
    turn = change.state.turn
    if not turn or not turn.denials:
        return False
    messages = [denial.text for denial in turn.denials if denial.by_person]
    if turn.cancelling or turn.spoiled or answer.error:
        for text in messages:
            change.add_notice(text)
        return False
    if not messages:
        if answer.stop_reason != "cancelled" and _went_on(change, log, turn.denials[-1].seq):
            return False
        if turn.continued >= MOST_IN_A_TURN:
            why = f"{change.record.agent} stopped at a rule's denial again, after going on {MOST_IN_A_TURN} times."
            change.note("rule.kept_denying", f"{why} Send a prompt to go on.")
            return False
    change.note("request.explained", f"{change.record.agent} was told why its request was denied, and goes on.")
    change.continue_turn("\n".join(dict.fromkeys(denial.text for denial in turn.denials)))
    return True
