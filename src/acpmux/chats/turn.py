"""The turn state machine: a state and an event in, a state and effects out. It is pure, and its state is stored.

Invariants:

- A prompt leaves the queue once, by BeginTurn or DropPrompt, and each BeginTurn gets one EndTurn.
- A prompt is sent only to a ready agent, with no other turn, no failure, and no stop or move in force.
- A turn that the agent begins by itself is a turn like any other, and each BeginOwnTurn gets one EndTurn too. Only a
  ready agent begins one, and SilenceExpired always ends it, so none runs for ever.
- A doubt is a failure that nothing replaces or clears but Resumed and DoubtLifted. No agent starts during one.
- A folder's set-up is the first step of a start. When it fails, a prompt only waits: the person chooses how to go on.
- Each request gets one CloseRequest, and none is open while there is no agent.

Starting and ending the agent, and timers, are not effects. The runner derives them from `phase` and `turn`, so a
new daemon needs only the stored state to go on.
"""

from __future__ import annotations

import itertools
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from acpmux.agents.reports.activity import Background
from acpmux.chats import turn_events as on
from acpmux.chats.turn_events import Effect, Event, Queued, Request
from acpmux.wire.errors import SETUP_FAILED, AcpmuxError
from acpmux.wire.framing import Json
from acpmux.wire.results import Error, Status

START_ATTEMPTS = 3
MESSAGES_A_TURN = 20
STRAY_SECONDS = 2
"""For this long after a turn, output is taken for the tail of that turn, unless the agent says that it works."""
MOST_IN_BACKGROUND = 100
MOST_DENIALS = 20

Phase = Literal["off", "starting", "ready", "stopping"]


class Turn(Struct, frozen=True, omit_defaults=True):
    """The turn that is running."""

    prompt_id: str
    cancelling: bool = False
    flagged: bool = False
    """The agent signalled a model error, and may still end the turn as a normal one."""
    spoiled: Error | None = None
    """The turn fails with this when it ends, whatever the agent says then."""
    given_up: Error | None = None
    """The daemon cancelled the turn because of this error, so the turn ends as failed and not as cancelled."""
    own: bool = False
    """The agent began the turn by itself, with no prompt. This is called an own turn."""
    empty: bool = False
    """This is an own turn that has had no output yet."""
    denials: tuple[on.Denial, ...] = ()
    continued: int = 0
    """How often the turn has gone on after denials. See `requests/denials.py`."""


class State(Struct, frozen=True, omit_defaults=True):
    """What a chat is doing: the phase of its agent, its turn, its queue and its open requests."""

    phase: Phase = "off"
    turn: Turn | None = None
    queue: tuple[Queued, ...] = ()
    requests: tuple[Request, ...] = ()
    failure: Error | None = None
    """Why the last turn or start failed. This pauses the queue until the person acts."""
    closed: bool = False
    """The chat was stopped on purpose, which also pauses the queue."""
    frozen: bool = field(default=False, name="held")
    """A move is under way. The queue waits, but not for the person."""
    wanted: bool = False
    """The agent is to be started, even with nothing queued."""
    setting_up: bool = False
    """The start that is wanted begins with the set-up of the chat's folder."""
    failed_starts: int = 0
    serving: bool = False
    """This agent process got as far as ready. Any history that it sends before that is a replay."""
    doubted: bool = False
    """The store was restored, so the chat may have moved or run its queue since. `failure` says so."""
    failure_before: Error | None = None
    """The failure that the chat would have if it were not in doubt."""
    activity: Literal["unknown", "working", "resting"] = "unknown"
    """Whether this agent process last said that it works or rests. Most agents never say."""
    rested_at: float | None = None
    """When the last turn of this agent process ended."""
    background: tuple[Background, ...] = ()
    """The timers, subagents and jobs that keep the agent from being put to sleep."""

    @property
    def returning(self) -> tuple[Background, ...]:
        """The background work that comes back when the agent next loads its memory, such as some timers."""
        return tuple(work for work in self.background if work.returns)

    @property
    def subagents(self) -> int:
        """How many of the agent's own subagents are at work."""
        return sum(work.kind == "subagent" for work in self.background)

    @property
    def awaits_output(self) -> bool:
        """Whether OutputSeen could change anything."""
        return self.turn is None or self.turn.empty

    @property
    def paused(self) -> bool:
        """Whether the queue waits for the person."""
        return self.failure is not None or self.closed

    @property
    def setup_failed(self) -> bool:
        return self.failure is not None and self.failure["reason"] == SETUP_FAILED

    @property
    def busy(self) -> bool:
        """Whether a turn runs, or is about to."""
        return self.turn is not None or (bool(self.queue) and not self.paused)

    def check_undoubted(self) -> None:
        """Refuse new work, or a move, while the chat is in doubt. New work would only wait unseen."""
        if self.doubted and self.failure:
            raise AcpmuxError(**self.failure)

    @property
    def status(self) -> Status:
        if self.requests:
            return "waiting"
        if self.frozen and not self.turn:
            return "moving"
        if self.busy or self.setting_up:
            return "running"
        if self.closed and not self.doubted:
            return "closed"
        if self.failure:
            return "failed"
        return "idle" if self.phase in ("starting", "ready") or self.wanted else "asleep"


Step = tuple[State, list[Effect]]

_CANCELLED: dict[str, Json] = {"permission": {"outcome": {"outcome": "cancelled"}}, "question": {"action": "cancel"}}


def step(state: State, event: Event) -> Step:
    """The state after an event, and what must be done: the reaction to the event, and then whatever has become due."""
    doubt = state.failure if state.doubted and not isinstance(event, on.Doubted) else None
    state, effects = _react(state, event)
    if doubt and state.doubted:
        # The doubt stays the failure that is shown. A newer failure is kept for when the doubt is lifted.
        before = state.failure if state.failure not in (None, doubt) else state.failure_before
        state = replace(state, failure=doubt, failure_before=before, wanted=False)
    if state.setting_up and not state.wanted:
        state = replace(state, setting_up=False)
    if isinstance(event, on.Prompted) and not event.at_once:
        return state, effects
    state, more = _advance(state)
    return state, effects + more


def _advance(state: State) -> Step:
    """Do what is due in this state: start the agent, or begin the next turn."""
    if state.frozen or state.doubted:
        return state, []
    due = bool(state.queue) and not state.paused and not state.turn
    if state.phase == "off" and (due or state.wanted):
        return replace(state, phase="starting"), []
    if state.phase == "ready" and due:
        # Messages at the head of the queue share one turn. Any other prompt gets its own.
        mail = itertools.takewhile(lambda queued: queued.joins, state.queue[:MESSAGES_A_TURN])
        prompt_id, *joined = [queued.prompt_id for queued in mail] or [state.queue[0].prompt_id]
        rest = state.queue[1 + len(joined) :]
        return replace(state, turn=Turn(prompt_id), queue=rest), [on.BeginTurn(prompt_id, joined=tuple(joined))]
    return state, []


def _react(state: State, event: Event) -> Step:
    """The direct result of an event. An event that does not fit the state changes nothing."""
    live = state.phase in ("starting", "ready")
    match event:
        case on.Prompted(prompt):
            return _enqueue(state, prompt), []
        case on.TurnAnswered() if state.turn and not state.turn.own:
            return _end_turn(state, event)
        case on.WorkReported() | on.RestReported() | on.OutputSeen() | on.SilenceExpired() if state.phase != "off":
            return _follow_own_work(state, event)
        case on.BackgroundBegun() | on.BackgroundEnded() | on.BackgroundChecked() if state.phase != "off":
            return replace(state, background=_background_after(state.background, event)), []
        case on.TurnSpoiled(error) if state.turn:
            return replace(state, turn=replace(state.turn, spoiled=error)), []
        case on.Dequeued(prompt_id):
            rest = tuple(queued for queued in state.queue if queued.prompt_id != prompt_id)
            return replace(state, queue=rest), [on.DropPrompt(prompt_id)] if rest != state.queue else []
        case on.Reordered(prompt_id, index):
            moved = [queued for queued in state.queue if queued.prompt_id == prompt_id]
            others = [queued for queued in state.queue if queued.prompt_id != prompt_id]
            return replace(state, queue=(*others[:index], *moved, *others[index:])), []
        case on.Resumed() if state.setup_failed:
            return _set_up(replace(state, closed=False)), []
        case on.SetupDue() if not state.turn and not state.requests:
            return _set_up(state), []
        case on.Resumed():
            return replace(state, failure=None, closed=False, doubted=False, failure_before=None), []
        case on.Doubted(error):
            before = state.failure_before if state.doubted else state.failure
            return replace(state, failure=error, doubted=True, failure_before=before, wanted=False), []
        case on.DoubtLifted() if state.doubted:
            return replace(state, failure=state.failure_before, doubted=False, failure_before=None), []
        case on.Frozen() | on.Thawed():
            return replace(state, frozen=isinstance(event, on.Frozen)), []
        case on.Vacated() if state.frozen and not state.turn:
            state, effects = _cancel(state)
            return replace(state, phase="stopping" if live else state.phase, wanted=False, failed_starts=0), effects
        case on.FolderChosen() if not state.turn and not state.requests:
            return replace(state, phase="stopping"), []
        case on.WakeAsked() if not state.frozen:
            return replace(state, wanted=state.phase != "ready"), []
        case on.CancelAsked() if state.busy and not state.turn and not state.frozen:
            state, effects = _cancel(state)
            due = state.queue[0].prompt_id
            effects += [on.BeginTurn(due, send=False), on.EndTurn(due, "cancelled", "cancelled", None)]
            return replace(state, queue=state.queue[1:]), effects
        case on.CancelAsked() if state.setting_up and not state.queue:
            return replace(state, phase="stopping" if live else state.phase, wanted=False), []
        case on.CancelAsked() if state.subagents and not state.turn and state.phase == "ready":
            # ACP can cancel only a turn, so a subagent that outlives its turn stops only with the agent's process.
            state, effects = _cancel(state)
            return replace(state, phase="stopping"), effects
        case on.TurnGivenUp(error) if state.turn and not state.turn.cancelling:
            return _cancel(replace(state, turn=replace(state.turn, given_up=error)))
        case on.CancelAsked():
            return _cancel(state)
        case on.StopAsked():
            state, effects = _cancel(state)
            phase = "stopping" if live else state.phase
            return replace(state, phase=phase, closed=True, wanted=False, failed_starts=0), effects
        case on.GraceExpired() if state.phase == "ready" and state.turn and state.turn.cancelling:
            return replace(state, phase="stopping", wanted=True), []
        case on.IdleExpired() if state.phase == "ready" and not state.turn and not state.requests:
            return replace(state, phase="stopping"), []
        case on.AgentReady(remembers) if state.phase == "starting":
            state = state if remembers else replace(state, background=())
            return replace(state, phase="ready", serving=True, wanted=False, failed_starts=0), []
        case on.StartFailed(error, may_retry) if state.phase == "starting":
            if may_retry and state.failed_starts + 1 < START_ATTEMPTS:
                return replace(state, phase="stopping", failed_starts=state.failed_starts + 1), []
            return replace(state, phase="stopping", failure=error, wanted=False, failed_starts=0), []
        case on.StartAbandoned() | on.RestartAsked() | on.AgentExited() if live:
            return replace(state, phase="stopping"), []
        case on.AgentGone(error):
            return _after_agent_gone(state, error)
        case on.ErrorFlagged() if state.turn:
            return replace(state, turn=replace(state.turn, flagged=True)), []
        case on.RequestOpened(request):
            if not live or (state.turn and state.turn.cancelling):
                return state, [on.CloseRequest(request, _CANCELLED[request.kind], "cancel")]
            return replace(state, requests=(*state.requests, request)), []
        case on.RequestDecided(request, result, by, reason) if request in state.requests:
            still_open = tuple(other for other in state.requests if other != request)
            return replace(state, requests=still_open), [on.CloseRequest(request, result, by, reason)]
        case on.DenialKept(denial) if state.turn:
            denials = (*state.turn.denials, denial)[-MOST_DENIALS:]
            return replace(state, turn=replace(state.turn, denials=denials)), []
        case on.TurnContinued() if state.turn:
            return replace(state, turn=replace(state.turn, denials=(), continued=state.turn.continued + 1)), []
    return state, []


def _set_up(state: State) -> State:
    """Ask for a start that begins with the set-up. An agent that is ready ends first."""
    failure = None if state.setup_failed else state.failure
    phase = "stopping" if state.phase == "ready" else state.phase
    return replace(state, phase=phase, failure=failure, wanted=True, setting_up=True)


def _follow_own_work(state: State, event: Event) -> Step:
    """Begin and end the turns that the agent takes by itself, from what it reports and prints."""
    turn = state.turn
    match event:
        case on.WorkReported(turn_id):
            return _begin_own_turn(replace(state, activity="working"), Turn(turn_id, own=True, empty=True))
        case on.OutputSeen() if turn:
            return replace(state, turn=replace(turn, empty=False)), []
        case on.OutputSeen(turn_id, at) if _is_work(state, at):
            return _begin_own_turn(state, Turn(turn_id, own=True))
        case on.RestReported(at):
            return _end_own_turn(replace(state, activity="resting"), at)
        case on.SilenceExpired(at) if turn and turn.own:
            if state.activity == "working":
                # The agent never reported that it stopped, so from now on only its output counts.
                state = replace(state, activity="unknown")
            return _end_own_turn(state, at)
    return state, []


def _is_work(state: State, at: float) -> bool:
    """Whether output outside any turn is new work. A greeting, a late replay and the tail of a turn are not."""
    if state.activity != "unknown":
        return state.activity == "working"
    return state.rested_at is not None and at - state.rested_at >= STRAY_SECONDS


def _begin_own_turn(state: State, turn: Turn) -> Step:
    if state.turn or state.phase != "ready":
        return state, []
    return replace(state, turn=turn), [on.BeginOwnTurn(turn.prompt_id)]


def _end_own_turn(state: State, at: float) -> Step:
    if not state.turn or not state.turn.own:
        return state, []
    not_fired = tuple(work for work in state.background if work.due is None or work.due > at)
    return _end_turn(replace(state, background=not_fired), on.TurnAnswered("end_turn", None, at))


def _background_after(before: tuple[Background, ...], event: Event) -> tuple[Background, ...]:
    match event:
        case on.BackgroundBegun(begun):
            known = next((work for work in before if work.key == begun.key), None)
            if known and known.kind == "subagent" and (known.until or 0) > (begun.until or 0):
                return before
            return (*(work for work in before if work is not known), begun)[-MOST_IN_BACKGROUND:]
        case on.BackgroundEnded(key):
            return tuple(work for work in before if work.key != key)
        case on.BackgroundChecked(jobs, at):
            return (*(work for work in before if work.kind != "job" and (work.until or 0) > at), *jobs)
    return before


def _enqueue(state: State, prompt: Queued) -> State:
    """Add a prompt. The person's goes ahead of mail, and lifts a stop, or any failure but a set-up's."""
    if not prompt.by_person:
        return replace(state, queue=(*state.queue, prompt), closed=state.closed and not prompt.wakes)
    place = max((index + 1 for index, queued in enumerate(state.queue) if queued.by_person), default=0)
    failure = state.failure if state.setup_failed else None
    return replace(state, queue=(*state.queue[:place], prompt, *state.queue[place:]), failure=failure, closed=False)


def _close_requests(state: State, by: str) -> list[Effect]:
    return [on.CloseRequest(request, _CANCELLED[request.kind], by) for request in state.requests]


def _cancel(state: State) -> Step:
    """Cancel the open requests, and ask the agent to cancel its turn unless it was asked already."""
    effects = _close_requests(state, "cancel")
    if state.turn and not state.turn.cancelling:
        return replace(state, turn=replace(state.turn, cancelling=True), requests=()), [on.SendCancel(), *effects]
    return replace(state, requests=()), effects


def _end_turn(state: State, answer: on.TurnAnswered) -> Step:
    """End the turn with the agent's answer. A failed turn pauses the queue."""
    turn = state.turn
    if not turn:
        return state, []
    state = replace(state, turn=None, rested_at=answer.at)
    cancelled = turn.cancelling or answer.stop_reason == "cancelled"
    if state.activity == "working" and (cancelled or answer.error):
        # After a cancel or an error, an agent reports late or never that it has stopped.
        state = replace(state, activity="resting")
    if cancelled and not turn.given_up:
        return state, [on.EndTurn(turn.prompt_id, "cancelled", "cancelled", None)]
    error = turn.given_up or answer.error or turn.spoiled
    if not error:
        return state, [on.EndTurn(turn.prompt_id, "completed", answer.stop_reason, None, void=turn.empty)]
    # An agent reads its login only when it starts, so it must end for a new login to take effect.
    phase = "stopping" if error["reason"] == "agent.login_required" else state.phase
    return replace(state, failure=error, phase=phase), [on.EndTurn(turn.prompt_id, "failed", None, error)]


def _after_agent_gone(state: State, error: Error) -> Step:
    """Forget the agent's process, and end the turn and the requests that it left open."""
    effects = _close_requests(state, "exit")
    turn = state.turn
    state = replace(state, phase="off", serving=False, turn=None, requests=())
    state = replace(state, activity="unknown", rested_at=None, background=state.returning)
    if not turn:
        return state, effects
    if turn.given_up:
        return replace(state, failure=turn.given_up), [
            *effects,
            on.EndTurn(turn.prompt_id, "failed", None, turn.given_up),
        ]
    if turn.cancelling:
        return state, [*effects, on.EndTurn(turn.prompt_id, "cancelled", "cancelled", None)]
    # Later prompts may count on work that was never done, so they wait for the person.
    return replace(state, failure=error), [*effects, on.EndTurn(turn.prompt_id, "outcome_unknown", None, error)]
