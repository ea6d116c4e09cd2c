"""What a new command does about a chat's unfinished move."""

import pytest

from acpmux.moves.state import State, Wish, answers_command, decide

CUT = {"reason": "machine.disconnected", "message": "cut", "retryable": True}
SAME = Wish(to_destination=True, to_source=False, dry_run=False)
BACK = Wish(to_destination=False, to_source=True, dry_run=False)
THIRD = Wish(to_destination=False, to_source=False, dry_run=False)
DRY = Wish(to_destination=True, to_source=False, dry_run=True)

ARRIVED = State((), adopted=True)
TAKEN_BACK = State((), stop=CUT)
RELEASING = State(("release",), adopted=True)
DISCARDING = State(("discard",), stop=CUT)
THAWING = State(("thaw", "discard"), stop=CUT)
UNRESOLVED = State(("verdict",), stop=CUT)


@pytest.mark.parametrize(
    ("state", "is_running", "for_same_back_third_and_dry"),
    [
        (ARRIVED, False, "ignore ignore ignore ignore"),
        (TAKEN_BACK, False, "ignore ignore ignore ignore"),
        (State(("check",)), True, "join call_off refuse refuse"),
        (State(("precopy",)), True, "join call_off refuse refuse"),
        (State(("freeze",)), True, "join call_off refuse refuse"),
        (State(("stage",)), True, "join call_off refuse refuse"),
        (State(("adopt",)), True, "join refuse refuse refuse"),
        (RELEASING, True, "join refuse refuse refuse"),
        (RELEASING, False, "retry retry retry ignore"),
        (UNRESOLVED, False, "retry retry retry report"),
        (UNRESOLVED, True, "retry retry retry report"),
        (THAWING, False, "retry retry retry report"),
        (DISCARDING, False, "retry ignore ignore ignore"),
        (DISCARDING, True, "retry ignore ignore ignore"),
    ],
)
def test_a_command_joins_calls_off_or_retries(state, is_running, for_same_back_third_and_dry):
    decisions = [decide(state, wish, is_running=is_running) for wish in (SAME, BACK, THIRD, DRY)]
    assert decisions == for_same_back_third_and_dry.split()


@pytest.mark.parametrize(
    ("state", "answered"),
    [
        (UNRESOLVED, [SAME, BACK, THIRD]),
        (THAWING, [SAME, BACK, THIRD]),
        (RELEASING, [SAME, BACK]),
        (ARRIVED, [SAME]),
        (DISCARDING, []),
        (TAKEN_BACK, []),
    ],
)
def test_after_a_retry_the_command_goes_on_unless_the_earlier_move_is_its_answer(state, answered):
    assert [wish for wish in (SAME, BACK, THIRD) if answers_command(state, wish)] == answered
