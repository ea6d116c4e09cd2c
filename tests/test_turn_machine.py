"""The turn state machine alone: races as short tables of events, and its invariants over random ones."""

import itertools

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from acpmux.agents.reports.activity import Background
from acpmux.chats import turn_events as on
from acpmux.chats.turn import START_ATTEMPTS, STRAY_SECONDS, State, step
from acpmux.store.chats import pack
from acpmux.wire import framing

ERROR = {"reason": "agent.error", "message": "no", "retryable": False}


def prompt(name, by_person=True):
    return on.Prompted(on.Queued(name, by_person))


def after(*events):
    state, effects = State(), []
    for event in events:
        state, effects = step(state, event)
    return state, effects


RUNNING = (prompt("a"), on.AgentReady())


def test_the_persons_prompts_go_before_an_agents():
    state, _ = after(*RUNNING, prompt("m1", False), prompt("p1"), prompt("m2", False), prompt("p2"))
    assert [each.prompt_id for each in state.queue] == ["p1", "p2", "m1", "m2"]


def test_only_the_persons_prompt_lifts_a_failure():
    failed = (*RUNNING, on.TurnAnswered(None, ERROR))
    assert after(*failed, prompt("b", False))[0].status == "failed"
    assert after(*failed, prompt("b"))[1] == [on.BeginTurn("b")]


def test_an_error_in_answer_to_a_cancel_is_a_cancel():
    state, effects = after(*RUNNING, on.CancelAsked(), on.TurnAnswered(None, ERROR))
    assert (state.status, effects) == ("idle", [on.EndTurn("a", "cancelled", "cancelled", None)])


def test_a_request_that_crosses_a_cancel_is_cancelled_at_once():
    request = on.Request(1, "permission", 0)
    _, effects = after(*RUNNING, on.CancelAsked(), on.RequestOpened(request))
    assert effects == [on.CloseRequest(request, {"outcome": {"outcome": "cancelled"}}, "cancel")]


def test_a_dead_agents_last_answer_does_not_begin_the_next_turn():
    last_words = (*RUNNING, prompt("b"), on.AgentExited(), on.TurnAnswered("end_turn"))
    assert after(*last_words)[1] == [on.EndTurn("a", "completed", "end_turn", None)]
    assert after(*last_words, on.AgentGone(ERROR), on.AgentReady())[1] == [on.BeginTurn("b")]


def test_a_prompt_that_meets_a_chat_falling_asleep_wakes_it():
    asleep = (*RUNNING, on.TurnAnswered("end_turn"), on.IdleExpired())
    assert after(*asleep, prompt("b"), on.AgentGone(ERROR))[0].phase == "starting"


def test_a_cancel_while_the_agent_starts_ends_the_prompt_that_waits_for_it():
    waking = (prompt("a"), prompt("b"), on.CancelAsked())
    assert after(*waking)[1] == [on.BeginTurn("a", send=False), on.EndTurn("a", "cancelled", "cancelled", None)]
    assert after(*waking, on.AgentReady())[1] == [on.BeginTurn("b")]


def test_restarts_have_a_budget():
    crash = (on.StartFailed(ERROR, may_retry=True), on.AgentGone(ERROR))
    assert after(prompt("a"), *crash * (START_ATTEMPTS - 1))[0].phase == "starting"
    state, _ = after(prompt("a"), *crash * START_ATTEMPTS)
    assert (state.phase, state.status, len(state.queue)) == ("off", "failed", 1)


RESTING = (*RUNNING, on.TurnAnswered("end_turn", at=100))


def test_output_is_work_only_when_it_is_no_greeting_and_no_tail_of_a_turn():
    assert after(on.WakeAsked(), on.AgentReady(), on.OutputSeen("o", 500))[1] == []
    assert after(*RESTING, on.OutputSeen("o", 100.5))[1] == []
    assert after(*RESTING, on.RestReported(100), on.OutputSeen("o", 500))[1] == []
    assert after(*RESTING, on.OutputSeen("o", 100 + STRAY_SECONDS))[1] == [on.BeginOwnTurn("o")]


def test_an_agent_that_still_works_when_it_answers_goes_on_at_once_unless_it_was_cancelled():
    working = (*RUNNING, on.WorkReported("x"))
    assert after(*working, on.TurnAnswered("end_turn"), on.OutputSeen("o", 0))[1] == [on.BeginOwnTurn("o")]
    assert after(*working, on.CancelAsked(), on.TurnAnswered("cancelled"), on.OutputSeen("o", 0))[1] == []


def test_a_prompt_waits_for_the_agents_own_turn():
    waiting = (*RESTING, on.WorkReported("o"), on.OutputSeen("x", 0), prompt("b"))
    assert after(*waiting)[1] == []
    assert after(*waiting, on.RestReported(0))[1] == [on.EndTurn("o", "completed", "end_turn", None), on.BeginTurn("b")]


def test_a_timer_is_over_once_it_has_fired_or_is_long_overdue():
    timer = (*RESTING, on.BackgroundBegun(Background("timer", "t", "a timer", due=200, until=300)))
    assert after(*timer, on.WorkReported("o"), on.RestReported(199))[0].background
    assert not after(*timer, on.WorkReported("o"), on.RestReported(201))[0].background
    assert after(*timer, on.BackgroundChecked((), 299))[0].background
    assert not after(*timer, on.BackgroundChecked((), 301))[0].background


def test_a_timer_that_the_agent_sets_again_outlasts_its_process_and_not_its_memory():
    timer = Background("timer", "t", "a timer", until=300, returns=True)
    waking = (*RESTING, on.BackgroundBegun(timer), on.StopAsked(), on.AgentGone(ERROR), prompt("b"))
    assert after(*waking, on.AgentReady())[0].background == (timer,)
    assert after(*waking, on.AgentReady(remembers=False))[0].background == ()


class Turns(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.state = State()
        self.ids = itertools.count(1)
        self.accepted, self.begun, self.ended, self.dropped = [], [], [], []
        self.opened, self.closed = [], []

    def feed(self, event):
        before = self.state
        state, effects = step(before, event)
        # Through the store's encoding, as if the daemon restarted after every event.
        self.state = msgspec.convert(framing.load(pack(state)), State)
        assert self.state == state
        for effect in effects:
            match effect:
                case on.BeginTurn(prompt_id, send):
                    assert (state.phase == "ready" or not send) and not state.paused and not state.frozen
                    assert self.begun == self.ended
                    self.begun.append(prompt_id)
                case on.BeginOwnTurn(turn_id):
                    assert state.phase == "ready" and self.begun == self.ended
                    self.accepted.append(turn_id)
                    self.begun.append(turn_id)
                case on.EndTurn(prompt_id):
                    self.ended.append(prompt_id)
                case on.DropPrompt(prompt_id):
                    self.dropped.append(prompt_id)
                case on.CloseRequest(request):
                    self.closed.append(request)

    @rule(by_person=st.booleans())
    def accept(self, by_person):
        self.accepted.append(f"p{next(self.ids)}")
        self.feed(prompt(self.accepted[-1], by_person))

    @rule(data=st.data(), index=st.none() | st.integers(0, 5))
    def edit_queue(self, data, index):
        chosen = data.draw(st.sampled_from([*self.accepted, "unknown"]))
        self.feed(on.Dequeued(chosen) if index is None else on.Reordered(chosen, index))

    @rule(kind=st.sampled_from(["permission", "question"]))
    def ask(self, kind):
        self.opened.append(on.Request(next(self.ids), kind, 0))
        self.feed(on.RequestOpened(self.opened[-1]))

    @rule(data=st.data())
    def decide(self, data):
        if self.opened:
            self.feed(on.RequestDecided(data.draw(st.sampled_from(self.opened)), {}, "person"))

    @rule(data=st.data(), at=st.integers(0, 2 * STRAY_SECONDS))
    def act_by_itself(self, data, at):
        turn_id, timer = f"o{next(self.ids)}", Background("timer", "t", "a timer", at, at + 1)
        begins = [on.WorkReported(turn_id), on.OutputSeen(turn_id, at), on.BackgroundBegun(timer)]
        ends = [on.RestReported(at), on.SilenceExpired(at), on.BackgroundEnded("t"), on.BackgroundChecked((), at)]
        self.feed(data.draw(st.sampled_from([*begins, *ends, on.TurnSpoiled(ERROR), on.TurnGivenUp(ERROR)])))

    @rule(event=st.sampled_from([on.AgentReady(), on.TurnAnswered("end_turn"), on.Resumed(), on.AgentGone(ERROR)]))
    def make_progress(self, event):
        self.feed(event)

    @rule(
        event=st.sampled_from(
            [
                *(each() for each in (on.WakeAsked, on.CancelAsked, on.StopAsked, on.GraceExpired, on.IdleExpired)),
                *(each() for each in (on.StartAbandoned, on.RestartAsked, on.AgentExited, on.ErrorFlagged)),
                *(each() for each in (on.Frozen, on.Vacated, on.Thawed)),
                on.StartFailed(ERROR, True),
                on.StartFailed(ERROR, False),
                on.TurnAnswered(None, ERROR),
            ]
        )
    )
    def disturb(self, event):
        self.feed(event)

    @invariant()
    def each_prompt_is_in_exactly_one_place(self):
        waiting = [each.prompt_id for each in self.state.queue]
        assert sorted(waiting + self.begun + self.dropped) == sorted(self.accepted)
        assert self.begun == self.ended + ([self.state.turn.prompt_id] if self.state.turn else [])

    @invariant()
    def each_request_is_open_or_closed_once(self):
        assert sorted(each.seq for each in (*self.state.requests, *self.closed)) == [each.seq for each in self.opened]
        assert self.state.phase != "off" or not (self.state.requests or self.state.turn)

    @invariant()
    def silence_ends_an_own_turn_and_no_other(self):
        if turn := self.state.turn:
            assert (step(self.state, on.SilenceExpired(0))[0].turn != turn) == turn.own

    @invariant()
    def nothing_goes_on_in_an_agent_that_is_gone(self):
        assert self.state.phase != "off" or (self.state.background, self.state.activity) == ((), "unknown")

    @invariant()
    def waiting_work_is_under_way_or_shown_as_paused(self):
        if self.state.queue or self.state.turn or self.state.requests or self.state.failure:
            assert self.state.status not in ("idle", "asleep")
        if self.state.status == "running":
            assert self.state.turn or self.state.phase in ("starting", "stopping")


TestInvariants = Turns.TestCase
TestInvariants.settings = settings(max_examples=150, stateful_step_count=40)
